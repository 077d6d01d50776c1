"""A module for each area. Its `rows()` yields a `Row` for each comparison."""
