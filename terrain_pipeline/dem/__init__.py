"""Real elevation files to heights."""
