"""The steps by which kriged subdivision gets from a coarse lattice to a fine one.

Each step halves the spacing along the axis where it is longer on the ground, so that cells stay
as nearly square as they can.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from terrain_pipeline.generators.kriging import INTERVALS, stencil
from terrain_pipeline.generators.portable import Floats

Integers = NDArray[np.int64]
Pair = tuple[int, int]

# The columns of `Ladder.steps`: the axis halved, and where its neighbours and its filter's taps
# start and end in `Ladder.groups`.
AXIS, NEIGHBOURS, TAPS, END = range(4)


@dataclass(frozen=True, eq=False)
class Ladder:
    """The steps, with their stencils laid end to end for the kernels."""

    steps: Integers
    lengths: Floats
    """The spacing that each step halves, in steps of dx."""
    groups: Integers
    weights: Floats
    reaches: Integers
    """How far the groups with weight reach, on (interval of H, step, neighbours or taps, axis).
    The last interval holds for any H. Neighbours reach one further ahead on the axis halved."""
    margin: Pair
    """The rows and columns of the coarse lattice that are needed beyond each of its borders."""
    strides: tuple[Pair, ...]
    """The lattice's spacing in the tile's rows and columns, at first and after each step."""


@lru_cache(maxsize=64)
def ladder(strides: Pair, aspect: float, count: int | None = None) -> Ladder:
    """The way down from `strides`, which are powers of two, where dy is `aspect` times dx.

    It ends at every point of the tile, or after `count` steps.
    """
    steps, lengths, visited = [], [], [strides]
    groups, weights = [np.empty((0, 2), np.int64)], [np.empty((0, INTERVALS + 1))]
    reaches = [np.empty((INTERVALS + 1, 0, 2, 2), np.int64)]
    end = 0
    while strides != (1, 1) and len(visited) - 1 != count:
        ground = (strides[0] * aspect, float(strides[1]))
        axis = int(strides[0] == 1 or (strides[1] > 1 and ground[1] >= ground[0]))
        found = stencil(ground[1 - axis] / ground[axis])
        groups += [found.neighbours, found.taps]
        weights += [found.weights, found.gains]
        both = np.stack([_reach(groups[k], weights[k], axis) for k in (-2, -1)], axis=1)
        reaches.append(both[:, None])
        start, taps = end, end + len(found.neighbours)
        end = taps + len(found.taps)
        steps.append((axis, start, taps, end))
        lengths.append(ground[axis])
        strides = (strides[0], strides[1] // 2) if axis else (strides[0] // 2, strides[1])
        visited.append(strides)

    reach, margin = np.concatenate(reaches, axis=1), np.zeros(2, np.int64)
    for (axis, *_), widest in zip(reversed(steps), reach[-1, ::-1], strict=True):
        margin[axis] = (margin[axis] + 1) // 2 + 1
        margin += widest[0]
    return Ladder(
        np.array(steps, np.int64).reshape(-1, END + 1),
        np.array(lengths, np.float64),
        np.ascontiguousarray(np.concatenate(groups)),
        np.ascontiguousarray(np.concatenate(weights)),
        reach,
        (int(margin[0]), int(margin[1])),
        tuple(visited),
    )


def _reach(groups: Integers, weights: Floats, axis: int) -> Integers:
    """The rows and columns that the groups reach in each interval of H, and then in any."""
    used = (weights[:, :-1] != 0) | (weights[:, 1:] != 0)
    along_and_across = (used[..., None] * (groups // (2, 1))[:, None]).max(axis=0)
    return np.vstack([along_and_across, along_and_across.max(axis=0)])[:, :: -1 if axis else 1]
