"""Heights a band of rows at a time, so that lazy ones are never held whole."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from numpy.typing import NDArray

_BAND_CELLS = 2**24


def bands(elevation: xr.DataArray) -> Iterator[NDArray[np.float32]]:
    """The float32 heights in C order, a few chunks at a time if they are lazy."""
    if elevation.chunks is None or elevation.size <= _BAND_CELLS:
        yield np.ascontiguousarray(elevation.values, np.float32)
        return
    if elevation.ndim > 2 and elevation[0].size > _BAND_CELLS:
        for part in elevation:
            yield from bands(part)
        return
    chunk = max(elevation.chunks[0])
    count = chunk * max(1, _BAND_CELLS // (chunk * elevation[0].size))
    for start in range(0, len(elevation), count):
        yield np.ascontiguousarray(elevation[start : start + count].values, np.float32)
