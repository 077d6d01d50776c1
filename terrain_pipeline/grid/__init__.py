"""Coordinates, ground spacing and shading of regular grids."""
