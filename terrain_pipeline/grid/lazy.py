"""Dask arrays over windows."""

from collections.abc import Callable
from typing import Any

import dask.array
import numpy as np
from dask.base import tokenize

from terrain_pipeline.grid.window import Window

Chunk = Callable[[int, int], int]
"""A chunk's points along a dimension of the source, given its number and the step along it."""


class _LazyHeights(dask.array.Array):
    """A dask array whose slices are smaller windows, which read the source for themselves.

    dask itself passes only one slice down to the source. After two, as in
    ``.sel(seed=0).isel(x=...)``, it would make whole chunks and throw most of them away. And given
    overlapping slices, as statistics take them, it keeps most of the chunks they share in memory.
    """

    origin: tuple[str, Window]
    recipe: tuple[str, Chunk, int]

    def __getitem__(self, index: Any) -> Any:
        key, (source, chunk, shared) = index if isinstance(index, tuple) else (index,), self.recipe
        if key and key[0] is Ellipsis:
            key = (slice(None),) * (self.ndim - len(key) + 1) + key[1:]
        basic = len(key) <= self.ndim and all(type(pick) in (int, slice) for pick in key)
        if basic and self.size > shared and (window := window_behind(self)):
            return as_dask(window.narrowed(key), source, chunk, shared)
        return super().__getitem__(index)  # type: ignore[no-untyped-call]


def as_dask(window: Window, source: str, chunk: Chunk, shared: int = 0) -> Any:
    """`window` of the uniquely named `source`. Up to `shared` cells, its slices share chunks."""
    axes = [(dim, axis) for dim, axis in enumerate(window.axes) if isinstance(axis, range)]
    plain = dask.array.from_array(
        window,
        tuple(chunk(dim, abs(axis.step)) for dim, axis in axes),
        name=f"{source}-{tokenize(repr(window.axes))}",
        fancy=False,
        inline_array=True,  # otherwise dask lists every chunk of a world to compute any one
        meta=np.empty((0,) * window.ndim, np.float32),
    )
    lazy = _LazyHeights(plain.dask, plain.name, plain.chunks, meta=plain._meta)  # type: ignore[no-untyped-call]
    lazy.origin, lazy.recipe = (lazy.name, window), (source, chunk, shared)
    return lazy


def window_behind(array: Any) -> Window | None:
    """The window that this dask array shows, unless an assignment has renamed it since."""
    name, window = getattr(array, "origin", (None, None))
    return window if name == array.name else None
