"""The generators with a true H, against NumPy and SciPy and against themselves."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

import terrain_pipeline as tp
from benchmarks.baselines.fourier_fields import Sampler, davies_harte, folded_synthesis, stein
from benchmarks.timing import Row, race
from terrain_pipeline.threads import usable_cores

HURST = 0.7


def _ours(name: str, size: int, count: int, hurst: Any = HURST) -> Callable[[], object]:
    return partial(tp.generate, name, size=size, hurst=hurst, seed=range(count))


def _theirs(sampler: Sampler, count: int) -> Callable[[], object]:
    return lambda: [sampler(seed) for seed in range(count)]


def _surfaces(size: int, count: int) -> Iterator[Row]:
    job = f"{count} x {size}²"
    drawn = xr.DataArray(np.random.default_rng(0).uniform(0.05, 0.95, count), dims="seed")
    fbm, varied, spectral, exact, folded, embedded = race(
        _ours("fbm", size, count),
        _ours("fbm", size, count, drawn),
        _ours("spectral", size, count),
        _ours("fbm_exact", size, count),
        _theirs(folded_synthesis(size, HURST), count),
        _theirs(stein(size, HURST), count),
    )
    targets = (10, 2) if size > 64 else (None, None)
    yield Row(f"fbm, {job}", fbm, "Stein in NumPy", embedded, targets[0])
    yield Row(f"fbm, {job}", fbm, "folded synthesis in SciPy", folded, targets[1])
    if count > 1:
        yield Row(f"fbm, {job}, an H for each", varied, "fbm at one H", fbm, 1 / 2)
    yield Row(f"spectral, {job}", spectral, "folded synthesis in SciPy", folded, targets[1])
    yield Row(f"fbm_exact, {job}", exact, "Stein in NumPy", embedded, targets[1])


def _profiles(size: int, count: int) -> Row:
    ours, theirs = race(_ours("fbm_1d", size, count), _theirs(davies_harte(size, HURST), count))
    return Row(f"fbm_1d, {count} x {size:,}", ours, "Davies-Harte in NumPy", theirs)


def _all_cores(name: str, size: int) -> Row:
    cores, make = usable_cores(), _ours(name, size, 1)
    (many,), (one,) = (race(make, repeats=5, cores=n) for n in (cores, 1))
    return Row(f"{name}, 1 x {size}² on {cores} cores", many, "on one core", one)


def _far_window() -> Row:
    def window() -> object:
        world = tp.world("fbm", size=2**20 + 1, hurst=HURST, seed=0)
        return world[700_000:700_257, 900_000:900_257].values

    ours, tile = race(window, partial(tp.generate, "fbm", size=257, hurst=HURST))
    return Row("fbm, open a 2^20 world and read 257²", ours, "generate 257²", tile, 1 / 100)


def rows() -> Iterator[Row]:
    for size, count in ((64, 512), (257, 64), (2049, 1)):
        yield from _surfaces(size, count)
    yield _profiles(1025, 1024)
    yield _profiles(2**20 + 1, 1)
    for name in ("fbm", "spectral", "fbm_exact"):
        yield _all_cores(name, 4097)
    yield _far_window()
