"""A published dataset in xarray."""

import os
from typing import Any

import dask.array
import numpy as np
import xarray as xr
from dask.base import tokenize
from numpy.typing import NDArray
from zarr.core.buffer import Buffer
from zarr.storage import LocalStore

from terrain_pipeline.dataset.store import Tables, is_dataset

__all__ = ["is_dataset", "open_dataset"]


class _WholeStore(LocalStore):
    """Every chunk of a dataset is written, so one that is missing is damage, and not NaN."""

    async def get(self, key: str, *args: Any, **kwargs: Any) -> Buffer | None:
        data = await super().get(key, *args, **kwargs)
        if data is None and key.partition("/")[2].startswith("c"):
            raise OSError(f"{key} is missing from {self.root}: see terrain verify")
        return data


class _Checked:
    """A lazy variable whose failed checksum is an `OSError` that says where."""

    def __init__(self, variable: xr.Variable, where: str) -> None:
        self._variable, self._where = variable, where
        self.shape, self.ndim, self.dtype = variable.shape, variable.ndim, variable.dtype

    def __getitem__(self, key: Any) -> NDArray[Any]:
        try:
            return self._variable[key].values
        except ValueError as error:
            if "checksum" not in str(error):
                raise
            raise OSError(f"{self._where} is damaged: see terrain verify") from None


def open_dataset(path: str | os.PathLike[str]) -> xr.Dataset:
    """The dataset in a run's folder, or at a ``terrain.zarr`` or ``real.zarr``, read lazily.

    Reading from a missing file, which plain Zarr would fill with NaN, is an `OSError`. So is
    reading a flipped bit.
    """
    tables = Tables(path)
    dataset: xr.Dataset = xr.open_zarr(
        _WholeStore(tables.path.resolve(), read_only=True), chunks=None, zarr_format=3
    )
    token = tables.path.resolve(), tables.provenance["checksum"]
    for name, array in list(dataset.data_vars.items()):
        lazy = dask.array.from_array(
            _Checked(array.variable, f"{name} in {tables.path}"),
            # A dask chunk is a file. Zarr's own, within a shard, would make a task of each tile.
            chunks=tuple(max(1, n) for n in tables.chunk_shape(str(name))),
            name=f"{name}-{tokenize(token)}",
            fancy=False,
            meta=np.empty((0,) * array.ndim, array.dtype),
        )
        dataset[name] = array.variable.copy(deep=False, data=lazy)
    return dataset
