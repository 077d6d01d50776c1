"""H against scale: the parts of `scaling`."""
