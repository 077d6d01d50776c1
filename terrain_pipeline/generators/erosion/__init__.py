"""Flow routing, and the erosion that follows it."""
