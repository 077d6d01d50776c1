"""The pages and tables that describe a dataset or a comparison."""
