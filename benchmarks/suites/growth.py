"""Ten times the tiles, or the pixels, of every feature on one core.

A row is the feature of its group whose CPU time grows most. It may take twelve times as long.
A profile has as many points as the tile that its row names.
"""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import scipy.fft

from benchmarks import features
from benchmarks.features import Feature, Input, terrain
from benchmarks.processes import scratch
from benchmarks.timing import Row, race

TILE = (64, 64)
# Each has ten times the pixels at its second side. An FFT's cost depends on its length's factors,
# so those are small in both.
LARGE, MIDDLING, SMALL = (810, 2560), (162, 512), (128, 405)

_cpu = partial(race, repeats=3, clock=time.process_time)


def _rows(
    title: str, group: dict[str, Feature], tiles: int, sides: tuple[int, int]
) -> Iterator[Row]:
    side, wider = sides
    pairs = [
        (Input(10 * tiles, TILE), Input(tiles, TILE)),
        (Input(1, (wider, wider)), Input(1, (side, side))),
    ]
    for large, small in pairs:
        times = {name: _cpu(f(large), f(small)) for name, f in group.items()}
        name = max(times, key=lambda name: times[name][0] / times[name][1])
        which = f": steepest is {name}" * (len(group) > 1)
        yield Row(f"{title}, {large}{which}", times[name][0], str(small), times[name][1], 1 / 12)


def _long_transform() -> Row:
    """A profile is one FFT, which outgrows the caches: this is the limit for `fbm_1d`."""
    waves = (np.ones(side**2 + 1, np.complex64) for side in reversed(LARGE))
    long, short = _cpu(*(partial(scipy.fft.irfft, each) for each in waves))
    return Row(f"the FFT alone of fbm_1d, {LARGE[1]}²", long, f"{LARGE[0]}²", short)


def rows() -> Iterator[Row]:
    generators = features.generators()
    yield from _rows("fbm_1d", {"fbm_1d": generators.pop("fbm_1d")}, 128, LARGE)
    yield _long_transform()
    yield from _rows("other generators", generators, 128, LARGE)
    yield from _rows("worlds", features.worlds(), 128, LARGE)
    yield from _rows("statistics", features.statistics(), 128, LARGE)
    yield from _rows("tp.scaling", features.scaling(), 16, LARGE)
    yield from _rows("named estimators", features.estimators(), 128, LARGE)
    with scratch() as folder:
        yield from _rows("read binary grids", features.readers(folder, text=False), 2, LARGE)
        yield from _rows("read text and packed", features.readers(folder, text=True), 2, MIDDLING)
        yield from _rows("write grids", features.exports(folder, bulky=False), 2, LARGE)
        yield from _rows("write pictures, meshes", features.exports(folder, bulky=True), 2, SMALL)
        yield from _rows("datasets", features.datasets(folder), 512, LARGE)
        yield from _rows("loaders", features.loaders(folder), 512, LARGE)
    terrain.cache_clear()
