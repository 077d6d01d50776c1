"""Erode a finished tile."""

import math

import numpy as np
from numpy.typing import NDArray

from terrain_pipeline.generators.erosion.options import Erosion
from terrain_pipeline.generators.erosion.stream_power import Rates, advance
from terrain_pipeline.generators.noise import subkey
from terrain_pipeline.generators.portable import cos_and_sin, power

_REFERENCE_AREA = 1e6
_MARGIN = 8
# Apart from the levels that generators number from 0.
_NOISE_LEVEL = 2**48


def rates(erosion: Erosion, spacing: tuple[float, float]) -> Rates:
    """What one of the option's steps does on cells of that size."""
    cos, sin = cos_and_sin(erosion.talus)
    return Rates(
        incision=erosion.amount * power(_REFERENCE_AREA, 0.5 - erosion.concavity) / erosion.steps,
        concavity=erosion.concavity,
        diffusion=erosion.diffusion * min(spacing) * min(spacing) / erosion.steps,
        talus=sin / cos if erosion.talus < 90 else math.inf,
    )


def erode(
    tile: NDArray[np.float32], spacing: tuple[float, float], erosion: Erosion, seed: int
) -> None:
    """Erode `tile` in place.

    The surface is first continued beyond each edge, by reflection through the edge's points. So
    rivers enter and leave the tile freely, and its edges wear down like the rest.
    """
    down, across = (max(2, side // _MARGIN) for side in tile.shape)
    margins = ((down, down), (across, across))
    z = np.ascontiguousarray(
        np.pad(tile.astype(np.float64), margins, "reflect", reflect_type="odd")
    )
    each, key = rates(erosion, spacing), subkey(seed, _NOISE_LEVEL)
    advance(z, spacing, each, [subkey(key, step) for step in range(erosion.steps)])
    tile[:] = z[down:-down, across:-across]
