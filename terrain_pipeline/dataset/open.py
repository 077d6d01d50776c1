"""A published dataset in xarray."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import xarray as xr
from dask.base import tokenize
from zarr.buffer.cpu import Buffer
from zarr.storage import MemoryStore

from terrain_pipeline.dataset.lazy import lazy_heights
from terrain_pipeline.dataset.store import METADATA, Tables, locate

# The files of a statistic in one dask chunk: a million tiles.
_FILES_A_TASK = 64


class _CheckedFiles(Mapping[str, Buffer]):
    """All but the shards. Zarr would read a missing file as NaN, and here it is an error."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables

    def __iter__(self) -> Iterator[str]:
        return iter([METADATA, *self._tables.files])

    def __len__(self) -> int:
        return 1 + len(self._tables.files)

    def __getitem__(self, key: str) -> Buffer:
        if key == METADATA:
            return Buffer.from_bytes(self._tables.metadata)
        if key not in self._tables.files:
            raise KeyError(key)
        with self._tables.unless_rebuilt():
            return Buffer.from_bytes(self._tables.file(key))


def open_dataset(path: str | os.PathLike[str]) -> xr.Dataset:
    """The dataset in a run's folder, or at a ``terrain.zarr`` or ``real.zarr``, read lazily.

    A selection of tiles reads those alone. Reading from a missing file, which plain Zarr would
    fill with NaN, is an `OSError`. So is a flipped bit, or a value that a later run has changed.
    """
    tables = Tables(locate(path).resolve())
    files: Any = _CheckedFiles(tables)
    dataset: xr.Dataset = xr.open_zarr(
        MemoryStore(files, read_only=True), chunks=None, zarr_format=3
    )
    return dataset.assign(
        {name: _lazy(tables, str(name), each.variable) for name, each in dataset.data_vars.items()}
    )


def _lazy(tables: Tables, name: str, variable: xr.Variable) -> xr.Variable:
    if name == "elevation":
        return variable.copy(deep=False, data=lazy_heights(tables))
    chunks = tables.chunk_shape(name)
    chunks[len(tables.arrays["checksum"]["shape"]) - 1] *= _FILES_A_TASK
    token = tokenize(str(tables), tables.provenance["checksum"])
    return variable.chunk(dict(zip(variable.dims, chunks, strict=True)), f"{name}-{token}")
