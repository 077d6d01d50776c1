"""Batches for training, from a dataset or from an endless stream."""
