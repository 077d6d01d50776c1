"""Bring Fortran-ordered or transposed tiles into C order."""

from typing import Any

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from terrain_pipeline.kernels import kernel

_STRIP, _BAND = 16, 16


def in_c_order(tiles: NDArray[Any]) -> NDArray[Any]:
    """A copy of (n, y, x), made in strips. NumPy's own loads a cache line for every point."""
    out = np.empty(tiles.shape, tiles.dtype)
    if len(tiles) > 1 and abs(tiles.strides[0]) < abs(tiles.strides[1]):
        _copy(out.swapaxes(0, 1), tiles.swapaxes(0, 1))
    else:
        _copy(out, tiles)
    return out


@kernel
def _copy(out: NDArray[Any], tiles: NDArray[Any]) -> None:
    for top in range(0, len(tiles), _BAND):
        for left in range(0, tiles.shape[2], _STRIP):
            for i in range(top, min(top + _BAND, len(tiles))):
                for j in range(tiles.shape[1]):
                    for k in range(left, min(left + _STRIP, tiles.shape[2])):
                        out[uint64(i), j, uint64(k)] = tiles[uint64(i), j, uint64(k)]
