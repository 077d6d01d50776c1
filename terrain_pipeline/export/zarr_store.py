"""A Zarr v3 store that plain ``xarray.open_zarr`` reads, for any number of tiles or profiles.

With no compression, a chunk is its bytes in a file. zarr-python takes three to eight times as long
to put them there.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from terrain_pipeline.export.cf import describe
from terrain_pipeline.export.publish import STORE_MARK
from terrain_pipeline.export.style import Style
from terrain_pipeline.threads import usable_cores

# A chunk is 4 MB, and a task holds four of them.
_CHUNK, _TASK = 1024, 2048
# More would gain nothing on any disk, and each holds a task and a copy or two of it.
_MAX_WORKERS = 12
_LITTLE_ENDIAN = {"name": "bytes", "configuration": {"endian": "little"}}


def write_zarr(elevation: xr.DataArray, path: Path, style: Style) -> None:
    attrs, coords = describe(elevation)
    arrays = {}
    for name, (dims, values, about) in coords.items():
        arrays[name] = _create(path / name, dims, values.shape, values.shape, values.dtype, about)
        _write_chunk(path / name, [0] * values.ndim, values)
    limits = {"y": _CHUNK, "x": _CHUNK} if "y" in elevation.dims else {"x": _CHUNK**2}
    sizes = {str(dim): size for dim, size in elevation.sizes.items()}
    chunks = _Chunks(path / "elevation", [min(sizes[dim], limits.get(dim, 1)) for dim in sizes])
    arrays["elevation"] = _create(
        chunks.folder, sizes, elevation.shape, chunks.shape, np.dtype("f4"), attrs | STORE_MARK
    )
    # xarray warns on opening a store without consolidated metadata.
    consolidated = {"kind": "inline", "must_understand": False, "metadata": arrays}
    _write_node(path, "group", attributes={}, consolidated_metadata=consolidated)
    if elevation.chunks is None:
        chunks[tuple(slice(0, size) for size in elevation.shape)] = elevation.values
        return
    wider = [_TASK // _CHUNK if dim in limits else 1 for dim in sizes]
    tasks = tuple(np.multiply(chunks.shape, wider).tolist())
    # A pool of this call's own, so that no thread still writes once it has failed or returned.
    with ThreadPoolExecutor(min(usable_cores(), _MAX_WORKERS)) as pool:
        elevation.data.rechunk(tasks).store(chunks, lock=False, scheduler="threads", pool=pool)


@dataclass(frozen=True)
class _Chunks:
    """Takes heights in blocks that start where a chunk does."""

    folder: Path
    shape: list[int]

    def __setitem__(self, where: tuple[slice, ...], block: NDArray[Any]) -> None:
        for corner in product(*map(range, [0] * block.ndim, block.shape, self.shape)):
            part = block[*map(slice, corner, np.add(corner, self.shape))]
            if list(part.shape) != self.shape:
                edges = [(0, missing) for missing in np.subtract(self.shape, part.shape)]
                part = np.pad(part, edges)
            start = np.add(corner, [span.start for span in where])
            _write_chunk(self.folder, start // self.shape, part.astype("<f4", "C", copy=False))


def _write_chunk(folder: Path, index: Any, values: NDArray[Any]) -> None:
    path = folder.joinpath("c", *map(str, index))
    path.parent.mkdir(parents=True, exist_ok=True)
    if values.dtype.kind == "U":
        from numcodecs import VLenUTF8

        path.write_bytes(VLenUTF8().encode(values.astype(object).ravel()))
    else:
        path.write_bytes(values.astype(values.dtype.newbyteorder("<"), "C", copy=False).data)


def _create(
    folder: Path,
    dims: Iterable[str],
    shape: Sequence[int],
    chunk: Sequence[int],
    dtype: np.dtype[Any],
    attrs: Mapping[str, Any],
) -> dict[str, Any]:
    text = dtype.kind == "U"
    return _write_node(
        folder,
        "array",
        shape=shape,
        data_type="string" if text else dtype.name,
        chunk_grid={"name": "regular", "configuration": {"chunk_shape": chunk}},
        chunk_key_encoding={"name": "default", "configuration": {"separator": "/"}},
        # A chunk of heights that goes missing reads as a void, not as 0 m.
        fill_value={"U": "", "f": "NaN"}.get(dtype.kind, 0),
        codecs=[{"name": "vlen-utf8", "configuration": {}} if text else _LITTLE_ENDIAN],
        attributes=attrs,
        dimension_names=list(dims),
    )


def _write_node(folder: Path, kind: str, **fields: Any) -> dict[str, Any]:
    node = {"zarr_format": 3, "node_type": kind, **fields}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "zarr.json").write_text(json.dumps(node))
    return node
