"""A published dataset in xarray."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr
from dask.base import tokenize
from xarray.backends import BackendArray
from xarray.core import indexing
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


class _Objects(BackendArray):
    """Text as Python's strings, read lazily. xarray cannot fill a gap in NumPy's own."""

    def __init__(self, text: xr.Variable) -> None:
        self._text, self.shape, self.dtype = text, text.shape, np.dtype(object)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> Any:
        return np.asarray(self._text[key].values).astype(object)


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
    values = {name: _lazy(tables, str(name), each.variable) for name, each in dataset.items()}
    coords = dataset.coords.variables
    texts = {name: _as_objects(each) for name, each in coords.items() if each.dtype.kind == "T"}
    # The encoding is of the store's own chunks, and would stop a selection from being saved.
    return dataset.assign(values).assign_coords(texts).drop_encoding()


def _as_objects(text: xr.Variable) -> xr.Variable:
    return xr.Variable(text.dims, indexing.LazilyIndexedArray(_Objects(text)), text.attrs)


def _lazy(tables: Tables, name: str, variable: xr.Variable) -> xr.Variable:
    if name == "elevation":
        return variable.copy(deep=False, data=lazy_heights(tables))
    chunks = tables.chunk_shape(name)
    chunks[len(tables.arrays["checksum"]["shape"]) - 1] *= _FILES_A_TASK
    token = tokenize(str(tables), tables.provenance["checksum"])
    return variable.chunk(dict(zip(variable.dims, chunks, strict=True)), f"{name}-{token}")
