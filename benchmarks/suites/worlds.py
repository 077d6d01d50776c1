"""Lazy worlds: the cost of a window, the memory of a large write, and the use of all cores."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial

import terrain_pipeline as tp
from benchmarks.timing import Row, race
from terrain_pipeline.threads import usable_cores

GENERATORS = ("diamond_square", "fbm", "perlin", "simplex")
# The child reports its own peak: ru_maxrss would count that of the process it was forked from.
WRITE = """
import sys
from pathlib import Path
import terrain_pipeline as tp
from terrain_pipeline.export.zarr_store import write_zarr
write_zarr(tp.world(sys.argv[1], size=32_769), Path(sys.argv[2], "world.zarr"))
print(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
"""


def read_window(name: str) -> object:
    """The window lies across four of the world's chunks."""
    cells = slice(2**19 - 100, 2**19 + 157)
    return tp.world(name, size=2**20 + 1).isel(y=cells, x=cells).values


def rows() -> Iterator[Row]:
    for name in GENERATORS:
        # Taking turns would time the tile on cold caches, at three times its best.
        (mine,) = race(partial(read_window, name), repeats=20)
        (tile,) = race(partial(tp.generate, name), repeats=100)
        yield Row(
            f"{name}: open a 2^20 world, read 257 x 257", mine, "a tile of 257", tile, 1 / 100
        )
    with tempfile.TemporaryDirectory() as folder:
        peak = int(subprocess.check_output([sys.executable, "-c", WRITE, "fbm", folder]))
    job = "fbm: peak memory, writing a world of 32,769"
    yield Row(job, peak * 1024 / 1e6, "the limit", 1000, 1, "MB")
    cores = min(usable_cores(), 2)
    for name in GENERATORS[:2]:
        large = partial(tp.generate, name, size=8193)
        (many,), (one,) = race(large, repeats=2, cores=cores), race(large, repeats=2)
        yield Row(f"{name}: one tile of 8193 on {cores} cores", many, "one core", one)
