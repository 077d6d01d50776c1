"""Dask arrays over windows."""

from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

import dask.array
import numpy as np
from dask.base import tokenize

from terrain_pipeline.grid.window import Window

Source = TypeVar("Source")
Chunk = Callable[[int, int], int]
"""A chunk's points along a dimension of the source, given its number and the step along it."""


class _EqualToDask(type):
    """xarray computes arrays together only if their types are equal, subclass or not."""

    def __eq__(cls, other: object) -> bool:
        return other is dask.array.Array or isinstance(other, _EqualToDask)

    def __hash__(cls) -> int:
        return hash(dask.array.Array)


class Sourced(dask.array.Array, Generic[Source], metaclass=_EqualToDask):
    """A dask array of heights that remembers the sliceable object behind it."""

    _origin: tuple[str, Source]

    @classmethod
    def over(cls, source: Source, chunks: tuple[int, ...], name: str) -> Self:
        plain = dask.array.from_array(
            source,
            chunks,
            name=name,
            fancy=False,
            inline_array=True,  # otherwise dask lists every chunk of a world to compute any one
            meta=np.empty((0,) * len(chunks), np.float32),
        )
        lazy = cls(plain.dask, plain.name, plain.chunks, meta=plain._meta)
        lazy._origin = lazy.name, source
        return lazy

    @property
    def source(self) -> Source | None:
        """That object, unless an assignment has renamed the array since."""
        name, source = getattr(self, "_origin", (None, None))
        return source if name == self.name else None


class _LazyHeights(Sourced[Window]):
    """A dask array whose slices are smaller windows, which read the source for themselves.

    dask itself passes only one slice down to the source. After two, as in
    ``.sel(seed=0).isel(x=...)``, it would make whole chunks and throw most of them away. And given
    overlapping slices, as statistics take them, it keeps most of the chunks they share in memory.
    """

    recipe: tuple[str, Chunk, int]

    def __getitem__(self, index: Any) -> Any:
        key, (source, chunk, shared) = index if isinstance(index, tuple) else (index,), self.recipe
        if key and key[0] is Ellipsis:
            key = (slice(None),) * (self.ndim - len(key) + 1) + key[1:]
        basic = len(key) <= self.ndim and all(type(pick) in (int, slice) for pick in key)
        if basic and self.size > shared and (window := self.source):
            return as_dask(window.narrowed(key), source, chunk, shared)
        return super().__getitem__(index)  # type: ignore[no-untyped-call]


def as_dask(window: Window, source: str, chunk: Chunk, shared: int = 0) -> Any:
    """`window` of the uniquely named `source`. Up to `shared` cells, its slices share chunks."""
    axes = [(dim, axis) for dim, axis in enumerate(window.axes) if isinstance(axis, range)]
    chunks = tuple(chunk(dim, abs(axis.step)) for dim, axis in axes)
    lazy = _LazyHeights.over(window, chunks, f"{source}-{tokenize(repr(window.axes))}")
    lazy.recipe = source, chunk, shared
    return lazy


def window_behind(array: Any) -> Window | None:
    """The window that this dask array shows, if it is known."""
    return array.source if isinstance(array, _LazyHeights) else None
