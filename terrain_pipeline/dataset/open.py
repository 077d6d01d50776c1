"""A published dataset in xarray."""

import os
from typing import Any

import xarray as xr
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


def open_dataset(path: str | os.PathLike[str]) -> xr.Dataset:
    """The dataset in a run's folder, or at a ``terrain.zarr`` or ``real.zarr``, read lazily.

    Reading from a missing file, which plain Zarr would fill with NaN, is an error. So is reading
    a flipped bit.
    """
    tables = Tables(path)
    dataset: xr.Dataset = xr.open_zarr(
        _WholeStore(tables.path.resolve(), read_only=True), chunks=None, zarr_format=3
    )
    for name in list(dataset.data_vars):
        # A dask chunk is a file. Zarr's own chunks, within a shard, would make a task of each tile.
        shape = tables.chunk_shape(str(name))
        dataset[name] = dataset[name].chunk(dict(zip(dataset[name].dims, shape, strict=True)))
    return dataset
