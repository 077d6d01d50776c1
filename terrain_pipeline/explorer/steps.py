"""Subdivision that was stopped early, in a form that can be drawn."""

from bisect import bisect_left
from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from terrain_pipeline.explorer.packets import Tile
from terrain_pipeline.explorer.recipe import Recipe
from terrain_pipeline.generators.base import Batch, Heights
from terrain_pipeline.generators.catalogue import make_generator
from terrain_pipeline.generators.geometry import Geometry


def synthetic_tile(recipe: Recipe) -> Tile:
    """The tile of `recipe`, with the end of the level slider if its generator takes steps."""
    generator, batch = recipe.prepare()
    heights, geometry, facts = generator.heights(batch)[0], batch.geometry, recipe.facts
    if "steps" in type(generator).model_fields:
        points = getattr(generator, "control_points", None)
        shape = points and (len(points), len(points[0]))
        facts["total_steps"] = total_steps(generator.name, geometry, shape)
    return drawable(heights, geometry.spacing, facts)


def drawable(heights: Heights, spacing: tuple[float, ...], facts: dict[str, Any]) -> Tile:
    """Generated `heights`, or the lattice of those that are set so far."""
    unset = np.isnan(heights)
    if not unset.any():
        return Tile(heights, spacing, facts)
    key = _lattice(unset)
    facts = facts | {"points": int(unset.size - unset.sum()), "centres": bool(unset[key].any())}
    spacing = tuple(step * each.step for step, each in zip(spacing, key, strict=True))
    return Tile(_with_edges(heights[key]), spacing, facts, finished=False)


def as_drawn(elevation: xr.DataArray) -> xr.DataArray:
    """The heights that `drawable` gives, with their coordinates."""
    unset = np.isnan(elevation.values)
    if not unset.any():
        return elevation
    lattice = elevation[_lattice(unset)]
    return lattice.copy(data=_with_edges(lattice.values))


@lru_cache(maxsize=64)
def total_steps(name: str, geometry: Geometry, control_shape: tuple[int, int] | None) -> int:
    """The fewest `steps` that set every point, found by trial so that any generator will do."""
    options = {} if control_shape is None else {"control_points": np.zeros(control_shape)}
    batch = Batch(geometry, np.array([0.5]), np.zeros(1, np.int64), np.ones(1))

    def whole(steps: int) -> bool:
        tile = make_generator(name, options | {"steps": steps}).heights(batch)
        return not np.isnan(tile).any()

    return bisect_left(range(4 * geometry.levels + 16), True, key=whole)


def _lattice(unset: NDArray[np.bool_]) -> tuple[slice, ...]:
    """The coarsest regular grid that holds every set point."""
    strides = [int(np.gcd.reduce(along)) for along in np.nonzero(~unset)]
    if not all(strides):
        raise ValueError(
            "too few points of this tile are set to draw it: "
            "take more steps, or use a size of 2^n + 1, such as 257"
        )
    return tuple(slice(None, None, each) for each in strides)


def _with_edges(lattice: Heights) -> Heights:
    """After a diamond step, put each unset midpoint on the straight edge between its corners."""
    if not np.isnan(lattice).any():
        return lattice
    filled, corners = lattice.copy(), np.pad(lattice[::2, ::2], (0, 1), "edge")
    across, down = filled[::2, 1::2], filled[1::2, ::2]
    across[:] = ((corners[:-1, :-1] + corners[:-1, 1:]) / 2)[:, : across.shape[1]]
    down[:] = ((corners[:-1, :-1] + corners[1:, :-1]) / 2)[: len(down)]
    return filled
