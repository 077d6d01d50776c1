"""Parameters and a seed to heights."""
