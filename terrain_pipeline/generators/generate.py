"""Terrain in memory."""

from collections.abc import Sequence
from typing import Any

import xarray as xr
from numpy.typing import ArrayLike

from terrain_pipeline.generators.base import memory_short_of
from terrain_pipeline.generators.request import parse_request


def generate(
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
    """Heights in float32 metres on ``(..., y, x)``, with row 0 north.

    `size` is points a side or ``(rows, columns)``, and `spacing` is metres or ``(dy, dx)``.
    The amplitude is `relief` at the distance `relief_length`, by default the tile's width, and
    scales as distance^H from there. `options` are the generator's own.

    A list for `hurst` or `seed` adds that dimension, in that order. A `DataArray` along ``seed``,
    for `hurst` or `relief`, gives each seed its own value. A tile depends on its own parameters
    and seed alone.
    """
    grid = {"size": size, "spacing": spacing, "relief_length": relief_length}
    request = parse_request(generator, options, grid, hurst, seed, relief)
    geometry = request.batch.geometry
    # A profile's float64 coordinates outweigh its heights.
    needed = 4 * len(request.batch) * geometry.pixels + 16 * sum(geometry.size)
    if (free := memory_short_of(needed)) is not None:
        way_out = "tp.world gives the same values lazily"
        if not request.generator.windowed:
            way_out = "ask for less at a time, or use tp.world with a generator such as fbm"
        raise ValueError(
            f"heights of shape {request.shape} need {needed / 1e9:,.1f} GB, and "
            f"{free / 1e9:,.1f} GB of memory is free: {way_out}"
        )
    return request.label(request.generator.heights(request.batch).reshape(request.shape))
