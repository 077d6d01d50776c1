"""Real against synthetic terrain, and fitting one to the other."""
