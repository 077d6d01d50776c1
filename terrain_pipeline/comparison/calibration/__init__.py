"""Fit the `landscape` generator to real terrain."""
