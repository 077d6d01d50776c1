"""The parts of `landscape`: broad fractal forms, and a fitted texture below them."""
