"""Terrain larger than memory, made a window at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import dask.array
import numpy as np
import xarray as xr
from dask.base import tokenize
from numpy.typing import ArrayLike

from terrain_pipeline.generators.base import Batch, Heights
from terrain_pipeline.generators.request import Request, parse_request

# 16 MB. dask's bookkeeping grows with the number of chunks, and the largest world has 2^18.
_CHUNK = 2048
# Points that are at least this far apart cost less one by one than with all those between.
_SPARSE = 128


def world(
    generator: str,
    *,
    size: int | Sequence[int] = 257,
    hurst: ArrayLike = 0.7,
    seed: ArrayLike = 0,
    spacing: float | Sequence[float] = 30,
    relief: ArrayLike = 500,
    relief_length: float | None = None,
    **options: Any,
) -> xr.DataArray:
    """The heights of `generate`, lazily, as a dask DataArray of up to 2^20 + 1 points a side.

    A window costs only its own size, and equals the same cells of the whole, bit for bit. It
    serves `fbm`, `diamond_square`, `midpoint`, `control_grid`, `perlin` and `simplex`, without
    `erosion`.
    """
    grid = {"size": size, "spacing": spacing, "relief_length": relief_length}
    request = parse_request(generator, options, grid, hurst, seed, relief)
    if not request.generator.windowed:
        what = "erosion" if getattr(request.generator, "erosion", None) else request.generator.name
        raise ValueError(
            f"{what} cannot make a window without the whole: use tp.generate, "
            "or a generator that can, such as fbm, diamond_square, perlin or simplex"
        )
    batch = request.batch
    parameters = request.generator.model_dump_json(), batch.geometry.model_dump_json()
    algorithm = request.generator.name, request.generator.version
    token = tokenize(algorithm, parameters, request.shape, batch.hurst, batch.seed, batch.relief)
    axes = tuple(range(size) for size in request.shape)
    return request.label(_LazyHeights.of(_Window(request, token, axes)))


@dataclass(frozen=True)
class _Window:
    """Part of a world: for each dimension, the points that it takes. Indexing makes the heights."""

    request: Request
    token: str
    axes: tuple[range | int, ...]
    dtype = np.dtype(np.float32)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis) for axis in self.axes if isinstance(axis, range))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def narrowed(self, key: tuple[Any, ...]) -> "_Window":
        picks = iter(key)
        axes = (
            axis[next(picks, slice(None))] if isinstance(axis, range) else axis
            for axis in self.axes
        )
        return _Window(self.request, self.token, tuple(axes))

    def __getitem__(self, key: tuple[int | slice, ...]) -> Heights:
        part = self.narrowed(key)
        if 0 in part.shape:
            return np.empty(part.shape, np.float32)
        *leading, rows, columns = (
            axis if isinstance(axis, range) else range(axis, axis + 1) for axis in part.axes
        )
        tiles = np.ravel_multi_index(np.ix_(*leading), self.request.shape[:-2])
        batch = self.request.batch[np.ravel(tiles)]
        runs = [[self._make(batch, y, x) for x in _runs(columns)] for y in _runs(rows)]
        heights = runs[0][0] if len(runs) == len(runs[0]) == 1 else np.block(runs)
        return heights.reshape(part.shape)

    def _make(self, batch: Batch, rows: range, columns: range) -> Heights:
        (top, bottom), (left, right) = (sorted((axis[0], axis[-1])) for axis in (rows, columns))
        span = np.empty((len(batch), bottom - top + 1, right - left + 1), np.float32)
        self.request.generator.fill(span, batch, (top, left))
        # A strided view would keep the whole span in memory.
        return np.ascontiguousarray(span[:, :: rows.step, :: columns.step])


def _runs(axis: range) -> list[range]:
    return [axis] if abs(axis.step) < _SPARSE else [range(point, point + 1) for point in axis]


class _LazyHeights(dask.array.Array):
    """A dask array whose slices are smaller windows.

    dask itself passes only one slice down to the source. After two, as in
    ``.sel(seed=0).isel(x=...)``, it would make whole chunks and throw most of them away.
    """

    _window: _Window
    _made_as: str

    @classmethod
    def of(cls, window: _Window) -> Self:
        *leading, rows, columns = window.axes
        chunks = [1 for axis in leading if isinstance(axis, range)] + [
            _CHUNK // min(abs(axis.step), _SPARSE)
            for axis in (rows, columns)
            if isinstance(axis, range)
        ]
        plain = dask.array.from_array(
            window,
            tuple(chunks),
            name=f"world-{tokenize(window.token, repr(window.axes))}",
            inline_array=True,  # otherwise dask lists every chunk of the world to compute any one
            meta=np.empty((0,) * window.ndim, np.float32),
        )
        lazy = cls(plain.dask, plain.name, plain.chunks, meta=plain._meta)
        lazy._window, lazy._made_as = window, lazy.name
        return lazy

    def __getitem__(self, index: Any) -> Any:
        key = index if isinstance(index, tuple) else (index,)
        basic = len(key) <= self.ndim and all(type(pick) in (int, slice) for pick in key)
        # Assigning to a dask array renames it, and it is then no longer the world.
        if basic and self.name == self._made_as:
            return self.of(self._window.narrowed(key))
        return super().__getitem__(index)  # type: ignore[no-untyped-call]
