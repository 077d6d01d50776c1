"""Heights to other tools' files."""
