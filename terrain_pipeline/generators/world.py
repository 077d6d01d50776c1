"""Terrain larger than memory, made a window at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import dask.array
import numpy as np
import xarray as xr
from dask.base import tokenize
from numpy.typing import ArrayLike

from terrain_pipeline.generators.base import Batch, Heights
from terrain_pipeline.generators.request import Request, parse_request

# 16 MB. dask's bookkeeping grows with the number of chunks, and the largest world has 2^18.
CHUNK = 2048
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
    serves `fbm`, `diamond_square`, `midpoint`, `control_grid`, `perlin` and `simplex`.
    """
    grid = {"size": size, "spacing": spacing, "relief_length": relief_length}
    request = parse_request(generator, options, grid, hurst, seed, relief)
    if not request.generator.windowed:
        raise ValueError(
            f"{request.generator.name} cannot make a window without the whole: use tp.generate, "
            "or a generator that can, such as fbm, diamond_square, perlin or simplex"
        )
    batch = request.batch
    parameters = request.generator.model_dump_json(), batch.geometry.model_dump_json()
    algorithm = request.generator.name, request.generator.version
    token = tokenize(algorithm, parameters, request.shape, batch.hurst, batch.seed, batch.relief)
    heights = dask.array.from_array(
        _Windows(request),
        chunks=(*[1] * len(request.sizes), CHUNK, CHUNK),
        name=f"world-{token}",
        fancy=False,
        meta=np.empty((0,) * len(request.shape), np.float32),
    )
    return request.label(heights)


@dataclass(frozen=True)
class _Windows:
    """An array that makes whatever is sliced from it. dask fuses later slices into that one."""

    request: Request
    dtype = np.dtype(np.float32)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.request.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, key: tuple[int | slice, ...]) -> Heights:
        key = (*key, *[slice(None)] * (self.ndim - len(key)))
        tiles = np.arange(len(self.request.batch)).reshape(self.shape[:-2])[key[:-2]]
        batch = self.request.batch[tiles.ravel()]
        picks = [range(size)[pick] for size, pick in zip(self.shape[-2:], key[-2:], strict=True)]
        axes = [pick if isinstance(pick, range) else range(pick, pick + 1) for pick in picks]
        shape = (*tiles.shape, *(len(pick) for pick in picks if isinstance(pick, range)))
        if 0 in shape:
            return np.empty(shape, np.float32)
        parts = [
            [self._window(batch, rows, columns) for columns in _runs(axes[1])]
            for rows in _runs(axes[0])
        ]
        heights = parts[0][0] if len(parts) == len(parts[0]) == 1 else np.block(parts)
        return heights.reshape(shape)

    def _window(self, batch: Batch, rows: range, columns: range) -> Heights:
        (top, bottom), (left, right) = (sorted((axis[0], axis[-1])) for axis in (rows, columns))
        span = np.empty((len(batch), bottom - top + 1, right - left + 1), np.float32)
        self.request.generator.fill(span, batch, (top, left))
        # A strided view would keep the whole span in memory.
        return np.ascontiguousarray(span[:, :: rows.step, :: columns.step])


def _runs(axis: range) -> list[range]:
    return [axis] if abs(axis.step) < _SPARSE else [range(point, point + 1) for point in axis]
