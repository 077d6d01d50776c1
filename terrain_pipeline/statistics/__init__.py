"""Heights to numbers."""
