"""What water does to a lattice between one octave and the next."""

import math

import numpy as np
from numpy import float32

from terrain_pipeline.generators.base import Heights
from terrain_pipeline.generators.erosion.stream_power import Rates, advance
from terrain_pipeline.generators.landforms.fields import softened
from terrain_pipeline.generators.landforms.surroundings import DAMMING, FLOODED, LARGEST_AREA, water
from terrain_pipeline.generators.noise import subkey

_EROSION_STEPS = 3
_CONCAVITY = 0.3


def incised(z: Heights, aspect: float, amount: float, radius: int, key: int) -> Heights:
    """`z` cut by rivers, and raised again by what it lost within `radius`, as by isostasy."""
    if not amount:
        return z
    cut = z.astype(np.float64)
    rates = Rates(amount / _EROSION_STEPS, _CONCAVITY, largest_area=LARGEST_AREA)
    side = math.sqrt(aspect)
    for step in range(_EROSION_STEPS):
        advance(cut, (side, 1 / side), rates, subkey(key, step))
    lost = z - cut.astype(float32)
    return z - lost + softened(lost, radius)


def drained(z: Heights, aspect: float, filling: float, breaching: float) -> Heights:
    """`z` with a share of each depression's depth filled, and then of each dam's height cut."""
    for share, plane in ((filling, FLOODED), (-breaching, DAMMING)):
        if share:
            z = z + float32(share) * water(z, aspect)[:, plane].reshape(z.shape)
    return z
