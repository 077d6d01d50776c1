"""Dask arrays over surfaces."""

import uuid
from dataclasses import dataclass
from typing import Any

import dask.array
import numpy as np

from terrain_pipeline.dem.raster import Heights
from terrain_pipeline.dem.surface import Surface

# Up to this size, windows may share chunks: even all of them held at once are only 512 MB.
SHARED_CELLS = 2**27


@dataclass(frozen=True)
class _Window(Surface):
    surface: Surface
    rows: range
    columns: range

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    def read(self, rows: range, columns: range) -> Heights:
        return self.surface.read(_compose(self.rows, rows), _compose(self.columns, columns))


def _compose(outer: range, inner: range) -> range:
    step = outer.step * inner.step
    return range(outer[inner[0]], outer[inner[-1]] + step, step)


class _SurfaceArray(dask.array.Array):
    """Each window of it reads the file for itself.

    Given overlapping windows of one array, as statistics take them, dask's scheduler keeps most
    of the chunks that they share in memory.
    """

    origin: tuple[str, Surface]

    def __getitem__(self, index: Any) -> Any:
        sliced = super().__getitem__(index)  # type: ignore[no-untyped-call]
        surface = surface_behind(self)
        keys = index if isinstance(index, tuple) else (index,)
        keys = tuple(key for key in keys if key is not Ellipsis)
        plain = len(keys) == 2 and all(isinstance(key, slice) for key in keys)
        if surface is None or not plain or self.size <= SHARED_CELLS or not sliced.size:
            return sliced
        rows, columns = (range(size)[key] for size, key in zip(self.shape, keys, strict=True))
        down, across = (max(chunks) for chunks in self.chunks)
        chunks = -(-down // abs(rows.step)), -(-across // abs(columns.step))
        return as_dask(_Window(surface, rows, columns), chunks)


def as_dask(surface: Surface, chunks: Any) -> Any:
    name, meta = f"dem-{uuid.uuid4().hex}", np.empty((0, 0), np.float32)
    plain = dask.array.from_array(surface, chunks, name, fancy=False, meta=meta)
    array = _SurfaceArray(plain.dask, plain.name, plain.chunks, meta=meta)  # type: ignore[no-untyped-call]
    array.origin = array.name, surface
    return array


def surface_behind(array: Any) -> Surface | None:
    """The surface that this dask array shows, unless it has been assigned to since."""
    name, surface = getattr(array, "origin", (None, None))
    return surface if name == array.name else None
