"""Stream heights to a Zarr store, a chunk at a time."""

import os
import shutil
import tempfile
import warnings
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import xarray as xr
import zarr
from numpy.typing import ArrayLike

from terrain_pipeline.grid.labelled import as_elevation
from terrain_pipeline.threads import usable_cores

# A chunk is 4 MB, and a task holds four of them.
_CHUNK, _TASK = 1024, 2048
# More would gain nothing on any disk, and each holds a task and a copy or two of it.
_MAX_WORKERS = 12


def write_zarr(elevation: xr.DataArray | ArrayLike, path: str | os.PathLike[str]) -> None:
    """Write `elevation` to a new Zarr v3 store, which plain `xarray.open_zarr` reads.

    Lazy heights are computed on all cores and never held whole. The store is built aside and
    renamed, so it is whole or absent. Whatever is at `path` already is refused.
    """
    heights, target = as_elevation(elevation), Path(path).expanduser()
    if os.path.lexists(target):
        raise FileExistsError(f"{target} exists already: remove it, or choose another path")
    target.parent.mkdir(parents=True, exist_ok=True)
    if heights.nbytes > (free := shutil.disk_usage(target.parent).free):
        raise ValueError(
            f"heights of shape {heights.shape} need {heights.nbytes / 1e9:,.1f} GB, and "
            f"{free / 1e9:,.1f} GB of disk is free at {target.parent}: write a smaller window"
        )
    with tempfile.TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as aside:
        store = Path(aside) / target.name
        _stream(heights, store)
        store.rename(target)


def _stream(heights: xr.DataArray, store: Path) -> None:
    chunks = _chunks(heights, _CHUNK)
    tasks = {
        dim: size * (_TASK // _CHUNK if dim in ("y", "x") else 1) for dim, size in chunks.items()
    }
    dataset = heights.to_dataset(name="elevation").drop_encoding()
    # The encoding of a file that was read says nothing of these heights, except where their CRS is.
    if "grid_mapping" in heights.encoding:
        dataset["elevation"].attrs["grid_mapping"] = heights.encoding["grid_mapping"]
    dataset["elevation"] = dataset["elevation"].variable.chunk(tasks)
    dataset["elevation"].encoding |= {"chunks": tuple(chunks.values()), "compressors": None}
    if heights.dtype.kind == "f":  # a chunk that goes missing then reads as a void, not as 0 m
        dataset["elevation"].encoding["fill_value"] = float("nan")
    # Zarr v3 specifies only text of variable length.
    text = [name for name, values in dataset.coords.items() if values.dtype.kind == "U"]
    dataset = dataset.assign_coords({name: dataset[name].variable.astype(object) for name in text})
    with warnings.catch_warnings():
        # Without consolidated metadata, which Zarr v3 has yet to specify, xarray warns on opening.
        warnings.filterwarnings("ignore", "Consolidated metadata", zarr.errors.ZarrUserWarning)
        job = dataset.to_zarr(
            store, zarr_format=3, consolidated=True, compute=False, write_empty_chunks=True
        )
    workers = min(usable_cores(), _MAX_WORKERS)
    # A pool of this call's own, so that no thread still writes once it has failed or returned.
    with ThreadPoolExecutor(workers) as pool:
        job.compute(scheduler="threads", pool=pool)


def _chunks(heights: xr.DataArray, side: int) -> dict[Hashable, int]:
    """Squares of a surface, or runs of a profile, from one tile each."""
    limits = {"y": side, "x": side} if "y" in heights.dims else {"x": side * side}
    return {dim: max(1, min(size, limits.get(str(dim), 1))) for dim, size in heights.sizes.items()}
