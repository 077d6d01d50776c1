"""The live 3-D view in the browser."""
