"""Baseline: diamond-square in well-vectorised NumPy, in float32 with uniform noise."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]


def diamond_square(out: Array, hurst: float, seed: int, relief: float = 500.0) -> None:
    """Fill a grid of 2^n + 1 points a side, a step at a time and in place where it can be."""
    rng = np.random.Generator(np.random.SFC64(seed))

    def displace(total: Array, weight: float, r: float, target: Array) -> None:
        offsets = rng.random(total.shape, np.float32)
        offsets *= 2 * r
        offsets -= r
        total *= weight
        total += offsets
        target[...] = total

    step, r = len(out) - 1, relief
    displace(np.zeros((2, 2), np.float32), 0, r, out[::step, ::step])
    while step > 1:
        half, corners = step // 2, np.ascontiguousarray(out[::step, ::step])
        across, down = corners[:, :-1] + corners[:, 1:], corners[:-1] + corners[1:]
        centres = across[:-1] + across[1:]
        displace(centres, 0.25, r, out[half::step, half::step])
        for edges, beside in ((across, centres), (down.T, centres.T)):
            edges[1:] += beside
            edges[:-1] += beside
            edges[:: len(edges) - 1] *= 4 / 3  # border points have three neighbours
        displace(across, 0.25, r, out[::step, half::step])
        displace(down, 0.25, r, out[half::step, ::step])
        step, r = half, r * 2**-hurst


def tiles(size: int, hurst: float, seeds: range) -> Array:
    out = np.empty((len(seeds), size, size), np.float32)
    for tile, seed in zip(out, seeds, strict=True):
        diamond_square(tile, hurst, seed)
    return out
