"""Shuffled batches of tiles from the usual stores, each set up and read in its fastest way."""

from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
import tensorstore
import zarr

Read = Callable[[np.ndarray], np.ndarray]
"""From the numbers of some tiles to their heights."""


def hdf5(path: Path, tiles: np.ndarray, checksums: bool) -> Read:
    """A chunk for each tile with Fletcher-32, or else one contiguous array."""
    layout = {"chunks": (1, *tiles.shape[1:]), "fletcher32": True} if checksums else {}
    with h5py.File(path, "w") as file:
        file.create_dataset("elevation", data=tiles, **layout)
    # The chunk cache only costs a copy when no tile is read twice.
    stored = h5py.File(path, rdcc_nbytes=0)["elevation"]

    def read(numbers: np.ndarray) -> np.ndarray:
        out = np.empty((len(numbers), *tiles.shape[1:]), np.float32)
        for i, number in enumerate(numbers.tolist()):
            out[i] = stored[number]
        return out

    return read


def tensorstore_zarr(array: Path) -> Read:
    """The dataset's own shards, with their indexes cached and every CRC-32C checked."""
    spec = {
        "driver": "zarr3",
        "kvstore": {"driver": "file", "path": str(array)},
        "recheck_cached_data": False,
        "context": {
            "cache_pool": {"total_bytes_limit": 2**23},
            "data_copy_concurrency": {"limit": 1},
            "file_io_concurrency": {"limit": 1},
        },
    }
    stored = tensorstore.open(spec, read=True).result()[0]
    return lambda numbers: stored[numbers].read().result()


def zarr_python(array: Path) -> Read:
    stored = zarr.open_array(array, mode="r")
    return lambda numbers: stored.oindex[0, numbers]


def memmap(path: Path, tiles: np.ndarray) -> Read:
    np.save(path, tiles)
    stored = np.asarray(np.load(path, mmap_mode="r"))
    return lambda numbers: stored[numbers]
