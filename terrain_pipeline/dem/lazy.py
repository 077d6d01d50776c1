"""Dask arrays over rasters."""

import uuid
from functools import partial
from typing import Any

from terrain_pipeline.grid.lazy import as_dask
from terrain_pipeline.grid.window import Window

# Up to this size, windows may share chunks: even all of them held at once are only 512 MB.
SHARED_CELLS = 2**27


def _chunk(chunks: tuple[int, ...], dim: int, step: int) -> int:
    return -(-chunks[dim] // step)


def lazily(window: Window, chunks: tuple[int, ...]) -> Any:
    return as_dask(window, f"dem-{uuid.uuid4().hex}", partial(_chunk, chunks), SHARED_CELLS)
