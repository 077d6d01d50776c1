"""The dimensions and coordinates of synthetic terrain."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

ATTRIBUTES = {
    "elevation": {"long_name": "elevation", "standard_name": "surface_altitude", "units": "m"},
    "y": {"long_name": "distance north", "axis": "Y", "units": "m"},
    "x": {"long_name": "distance east", "axis": "X", "units": "m"},
    "hurst": {"long_name": "requested Hurst exponent", "units": "1"},
    "relief": {"long_name": "amplitude at the distance relief_length", "units": "m"},
    "seed": {"long_name": "random seed"},
}


def spatial_dims(ndim: int) -> tuple[str, ...]:
    """``(y, x)`` for a surface, and ``(x,)`` for a profile."""
    return ("y", "x")[-ndim:]


def coordinates(shape: Sequence[int], spacing: Sequence[float]) -> dict[str, NDArray[np.float64]]:
    """Metres from the south-west point. Row 0 is north, so y descends."""
    x = np.arange(shape[-1], dtype=np.float64) * spacing[-1]
    if len(shape) == 1:
        return {"x": x}
    return {"y": np.arange(shape[0] - 1, -1, -1, dtype=np.float64) * spacing[0], "x": x}
