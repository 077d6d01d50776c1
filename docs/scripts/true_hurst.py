"""Does each generator's surface have the H that it was given? Prints the tables of true-hurst.md.

The measurements are plain NumPy and share no code with the package's statistics. The status is 1
if any figure is past its limit. It takes about two minutes.
"""

import sys

import numpy as np

import terrain_pipeline as tp
from terrain_pipeline.generators.base import Batch
from terrain_pipeline.generators.catalogue import make_generator
from terrain_pipeline.generators.geometry import Geometry

HURSTS = (0.05, 0.08, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.9, 0.95)
TILES = {(64, 64): 1000, (200, 300): 100, (1025, 1025): 8}
AXES = ((0, 1), (1, 0))
DIRECTIONS = (*AXES, (1, 1), (1, -1))
WORLD = (2**20 + 1, 2**20 + 1)


def mean_square(tiles, order, down, across, every=1):
    """Of the first or second differences over that offset, at one position in `every` each way."""
    if across < 0:
        tiles, across = tiles[..., ::-1], -across
    rows, columns = tiles.shape[-2] - order * down, tiles.shape[-1] - order * across
    points = [
        tiles[..., k * down :, k * across :][..., :rows:every, :columns:every]
        for k in range(order + 1)
    ]
    difference = points[1] - points[0]
    if order == 2:
        difference = (points[2] - points[1]) - difference
    return np.mean(difference**2, dtype=np.float64)


def measured_hurst(tiles, directions=AXES):
    """Half the slope of log mean squared second difference against log lag, at 1, 2, 4 and 8."""
    lags = (1, 2, 4, 8)
    power = [sum(mean_square(tiles, 2, lag * y, lag * x) for y, x in directions) for lag in lags]
    return np.polyfit(np.log(lags), np.log(power), 1)[0] / 2


def crease(tiles):
    """The largest over the smallest mean squared curvature among the positions modulo 16."""
    ratios = []
    for turned in (tiles, tiles.swapaxes(-1, -2)):
        by_column = np.mean(np.diff(turned, 2) ** 2, axis=(0, 1), dtype=np.float64)
        by_phase = [by_column[phase::16].mean() for phase in range(16)]
        ratios.append(max(by_phase) / min(by_phase))
    return max(ratios)


def against_theory(tiles, order, hurst, lags, spacing=(1, 1), every=1):
    """Mean squared differences over those of fBm of relief 1 at 1 m, by lag and direction."""
    factor = 4 - 4**hurst if order == 2 else 1
    return np.array(
        [
            mean_square(tiles, order, lag * y, lag * x, every)
            / (factor * (lag * np.hypot(y * spacing[0], x * spacing[1])) ** (2 * hurst))
            for lag in lags
            for y, x in DIRECTIONS
        ]
    )


def unit_tiles(name, size, hurst, count, spacing=(1, 1), **options):
    """Tiles of the first `count` seeds, with a relief of 1 at 1 m."""
    scale = {"spacing": spacing, "relief": 1, "relief_length": 1}
    return tp.generate(name, size=size, hurst=hurst, seed=range(count), **scale, **options).values


def unit_windows(size, hurst, count, side, spacing=(1, 1)):
    """The south-east corners of `fbm` tiles, which are the farthest from the origin."""
    geometry = Geometry(size=size, spacing=spacing, relief_length=1)
    batch = Batch(geometry, np.full(count, hurst), np.arange(count), np.ones(count))
    rows, columns = min(size[0], side), min(size[1], side)
    windows = np.empty((count, rows, columns), np.float32)
    make_generator("fbm", {}).fill(windows, batch, (size[0] - rows, size[1] - columns))
    return windows


def hurst_table():
    print("| Generator | Size | Tiles | H = 0.05 | 0.3 | 0.5 | 0.7 | 0.95 | Worst error | Crease |")
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    cases = [(name, size) for name in ("fbm", "spectral", "fbm_exact") for size in TILES]
    passed = True
    for name, size in [*cases, ("fbm", WORLD), ("diamond_square", (1025, 1025))]:
        count, found, creases = TILES.get(size, 100), {}, []
        for hurst in HURSTS:
            if size == WORLD:
                tiles = unit_windows(size, hurst, count, 257)
            else:
                tiles = unit_tiles(name, size, hurst, count)
            found[hurst] = measured_hurst(tiles)
            creases.append(crease(tiles))
        worst = max(abs(value - hurst) for hurst, value in found.items())
        shown = " | ".join(f"{found[hurst]:.3f}" for hurst in (0.05, 0.3, 0.5, 0.7, 0.95))
        where = "257 x 257 of 2^20 + 1" if size == WORLD else f"{size[0]} x {size[1]}"
        print(f"| `{name}` | {where} | {count:,} | {shown} | {worst:.4f} | {max(creases):.2f} |")
        passed &= name == "diamond_square" or (worst <= 0.01 and max(creases) <= 1.05)
    return passed


def difference_table(count=8000):
    print("| Size | dy : dx | First differences | Second differences | Worst error in H |")
    print("|---|---|---|---|--:|")
    cases = [(size, (1, 1)) for size in TILES] + [((200, 300), (1.4, 1)), ((200, 300), (1, 3))]
    passed = True
    for size, spacing in cases:
        lags = [lag for lag in (1, 2, 3, 5, 8, 16, 21, 32) if lag <= min(size) / 4]
        ratios, errors = {1: [], 2: []}, []
        for hurst in HURSTS:
            tiles = unit_windows(size, hurst, count, 97, spacing)
            errors += [measured_hurst(tiles[:1000], [axis]) - hurst for axis in AXES]
            for order, found in ratios.items():
                found += list(against_theory(tiles, order, hurst, lags, spacing, every=7))
        spans = " | ".join(f"{min(found):.3f} to {max(found):.3f}" for found in ratios.values())
        worst = np.abs(errors).max()
        print(f"| {size[0]} x {size[1]} | {spacing[0]} : {spacing[1]} | {spans} | {worst:.4f} |")
        passed &= np.abs(np.array(ratios[1] + ratios[2]) - 1).max() <= 0.05 and worst <= 0.01
    return passed


if __name__ == "__main__":
    first = hurst_table()
    print()
    sys.exit(0 if difference_table() and first else 1)
