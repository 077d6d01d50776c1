"""Comparing and fitting: growth, a whole one-arc-second tile, and a very large raster's memory."""

import sys
import time
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import rasterio
from rasterio.transform import Affine
from rasterio.windows import Window
from threadpoolctl import threadpool_limits

import terrain_pipeline as tp
from benchmarks.processes import cost, program, scratch
from benchmarks.timing import Row, race

TERRAIN = program("terrain")
READ = "import rasterio, sys; rasterio.open(sys.argv[1]).read(1)"
BAND = 256


def write_tile(path: Path, side: int) -> Path:
    """Whole metres at one arc-second, as SRTM is."""
    world = tp.world("fbm", size=side, hurst=0.7, seed=0, relief=8, relief_length=30)
    grid = {"crs": "EPSG:4326", "transform": Affine(1 / 3600, 0, 7, 0, -1 / 3600, 47)}
    with rasterio.open(
        path, "w", "GTiff", side, side, 1, dtype="int16", tiled=True, **grid
    ) as file:
        for top in range(0, side, BAND):
            band = np.rint(world[top : top + BAND].values).astype(np.int16)
            file.write(band, 1, window=Window(0, top, side, len(band)))
    return path


def _growth() -> Iterator[Row]:
    """Ten times the pixels, twice over, on one core."""
    sides = (405, 1280, 4050)
    pairs = [tp.generate("fbm", size=side, seed=range(2)) for side in sides]
    jobs = {
        "tp.compare": [partial(tp.compare, *pair) for pair in pairs],
        "tp.fit of fbm": [partial(tp.fit, pair[0], "fbm") for pair in pairs],
    }
    for name, each in jobs.items():
        with threadpool_limits(1):
            times = race(*each, repeats=3, clock=time.process_time)
        for (small, theirs), (large, ours) in pairwise(zip(sides, times, strict=True)):
            yield Row(f"{name}, {large}²", ours, f"{small}²", theirs, 1 / 12)


def rows() -> Iterator[Row]:
    yield from _growth()
    with scratch() as folder:
        for side, target in ((1201, None), (3601, 1 / 20)):
            tile = write_tile(folder / f"{side}.tif", side)
            lines = (TERRAIN, "compare", tile, "--force"), (sys.executable, "-c", READ, tile)
            turns = [[cost(*line, cwd=folder).seconds for line in lines] for _ in range(4)]
            ours, theirs = map(min, zip(*turns, strict=True))
            yield Row(f"terrain compare, {side}²", ours, "import rasterio and read", theirs, target)
        large = write_tile(folder / "large.tif", 20_000)
        for command in ("measure", "compare"):
            peak = cost(TERRAIN, command, large, "--force", cwd=folder).megabytes
            yield Row(f"terrain {command}, 20,000², peak memory", peak, "the limit", 1000, 1, "MB")
