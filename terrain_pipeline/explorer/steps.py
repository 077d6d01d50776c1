"""Subdivision that was stopped early, in a form that can be drawn."""

from bisect import bisect_left
from functools import lru_cache
from typing import Any

import numpy as np

from terrain_pipeline.explorer.packets import Tile
from terrain_pipeline.generators.base import Batch, Generator, Heights
from terrain_pipeline.generators.catalogue import make_generator
from terrain_pipeline.generators.geometry import Geometry


def synthetic_tile(generator: Generator, batch: Batch, facts: dict[str, Any]) -> Tile:
    """The tile of `batch`, or the lattice of those of its points that are set so far."""
    heights, geometry = generator.heights(batch)[0], batch.geometry
    if getattr(generator, "erosion", None):
        facts = facts | {"eroded": True}
    if "steps" not in type(generator).model_fields:
        return Tile(heights, geometry.spacing, facts)
    points = getattr(generator, "control_points", None)
    total = total_steps(generator.name, geometry, points and (len(points), len(points[0])))
    facts = facts | {"total_steps": total}
    steps = getattr(generator, "steps", None)
    if steps is None or steps >= total:
        return Tile(heights, geometry.spacing, facts)

    lattice, strides = _lattice(heights)
    if min(lattice.shape) < 2:
        raise ValueError(
            f"after {steps} steps, too few points of this tile are set to draw it: "
            "take more steps, or use a size of 2^n + 1, such as 257"
        )
    unset = np.isnan(lattice)
    facts |= {"points": int(lattice.size - unset.sum()), "centres": bool(unset.any())}
    spacing = tuple(step * each for step, each in zip(geometry.spacing, strides, strict=True))
    return Tile(_with_edges(lattice) if unset.any() else lattice, spacing, facts, finished=False)


@lru_cache(maxsize=64)
def total_steps(name: str, geometry: Geometry, control_shape: tuple[int, int] | None) -> int:
    """The fewest `steps` that set every point, found by trial so that any generator will do."""
    options = {} if control_shape is None else {"control_points": np.zeros(control_shape)}
    batch = Batch(geometry, np.array([0.5]), np.zeros(1, np.int64), np.ones(1))

    def whole(steps: int) -> bool:
        tile = make_generator(name, options | {"steps": steps}).heights(batch)
        return not np.isnan(tile).any()

    return bisect_left(range(4 * geometry.levels + 16), True, key=whole)


def _lattice(heights: Heights) -> tuple[Heights, list[int]]:
    """The coarsest regular grid that holds every set point, and its strides."""
    places = zip(np.nonzero(~np.isnan(heights)), heights.shape, strict=True)
    strides = [int(np.gcd.reduce(along)) or side for along, side in places]
    return heights[*(slice(None, None, each) for each in strides)], strides


def _with_edges(lattice: Heights) -> Heights:
    """After a diamond step, put each unset midpoint on the straight edge between its corners."""
    filled, corners = lattice.copy(), np.pad(lattice[::2, ::2], (0, 1), "edge")
    across, down = filled[::2, 1::2], filled[1::2, ::2]
    across[:] = ((corners[:-1, :-1] + corners[:-1, 1:]) / 2)[:, : across.shape[1]]
    down[:] = ((corners[:-1, :-1] + corners[1:, :-1]) / 2)[: len(down)]
    return filled
