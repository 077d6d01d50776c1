"""The `terrain` command."""
