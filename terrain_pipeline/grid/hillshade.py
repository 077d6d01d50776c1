"""Light on a surface."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray


def hillshade(
    heights: ArrayLike, spacing: Sequence[float], azimuth: float = 315, altitude: float = 45
) -> NDArray[np.float32]:
    """The cosine of the angle between the surface's normal and the sun, or 0 in shade.

    `spacing` is (dy, dx), and row 0 is north. `azimuth` is in degrees clockwise from north, and
    `altitude` in degrees above the horizon. Cells beside a void are NaN.
    """
    south, east = np.gradient(np.asarray(heights, np.float32), *spacing, axis=(-2, -1))
    bearing, rise = np.radians([azimuth, altitude], dtype=np.float32)
    facing = np.sin(rise) + np.cos(rise) * (south * np.cos(bearing) - east * np.sin(bearing))
    light: NDArray[np.float32] = np.maximum(facing / np.sqrt(1 + south**2 + east**2), 0)
    return light.astype(np.float32, copy=False)
