"""Statistics on one core, through `tp.measure`."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import terrain_pipeline as tp
from benchmarks.baselines import numpy_hurst, stock_sweep
from benchmarks.timing import Row, race

JOBS = {"64 tiles of 257": (257, 64), "512 tiles of 65": (65, 512), "one tile of 4097": (4097, 1)}


def each_hurst(tiles: np.ndarray) -> list[float]:
    return [numpy_hurst.hurst_estimate(tile) for tile in tiles]


def rows() -> Iterator[Row]:
    # A pool of BLAS threads that is pinned to one core would slow the baselines unfairly.
    with threadpool_limits(1):
        for job, (size, count) in JOBS.items():
            tiles = tp.generate("fbm", size=size, hurst=0.7, seed=range(count))
            ours, theirs = race(
                partial(tp.measure, tiles, "hurst_estimate"),
                partial(each_hurst, tiles.values),
                repeats=3,
            )
            yield Row(f"hurst_estimate, {job}", ours, "the same estimator in NumPy", theirs, 4)
            if size >= 129:  # the least that the baseline takes
                stock = partial(stock_sweep.measure_block, tiles.values[None])
                ours, theirs = race(partial(tp.measure, tiles), stock, repeats=3)
                yield Row(f"standard statistics, {job}", ours, "stock_sweep.py", theirs, 3)
