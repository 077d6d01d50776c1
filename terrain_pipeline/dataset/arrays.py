"""Write Zarr v3 arrays that plain xarray reads, with a checksum on every chunk."""

import json
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import DTypeLike, NDArray
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.core.buffer import Buffer
from zarr.storage import LocalStore

from terrain_pipeline.dataset.provenance import sealed
from terrain_pipeline.dataset.shards import blosc_settings
from terrain_pipeline.dataset.store import file_checksum

CHECKSUM_ATTRIBUTES = {"long_name": "XXH3-64 hash of the tile's little-endian float32 bytes"}


class _PrivateStore(LocalStore):
    """A folder that nobody else reads yet, so plain writes will do.

    Zarr's own atomic writes need hard links, which some file systems lack.
    """

    async def set(self, key: str, value: Buffer) -> None:
        path = self.root / key
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(value.as_numpy_array().data)

    async def set_if_not_exists(self, key: str, value: Buffer) -> None:
        if not (self.root / key).exists():
            await self.set(key, value)


class Arrays:
    """A new group of arrays in the empty folder `path`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._group = zarr.create_group(_PrivateStore(path), zarr_format=3)

    def create(
        self,
        name: str,
        sizes: Mapping[str, int],
        chunks: Sequence[int],
        dtype: DTypeLike,
        attrs: Mapping[str, Any],
        shards: Sequence[int] | None = None,
        compression: str = "none",
    ) -> "zarr.Array[Any]":
        blosc = [] if compression == "none" else [BloscCodec(**blosc_settings(compression))]
        return self._group.create_array(
            name,
            shape=tuple(sizes.values()),
            dimension_names=tuple(sizes),
            chunks=tuple(chunks),
            shards=None if shards is None else tuple(shards),
            dtype=dtype,
            attributes=dict(attrs),
            fill_value=np.nan if np.dtype(dtype).kind == "f" else None,
            compressors=[*blosc, Crc32cCodec()],
            chunk_key_encoding={"name": "default", "separator": "."},
            config={"write_empty_chunks": True},
        )

    def add(
        self, name: str, dims: Sequence[str], values: NDArray[Any], attrs: Mapping[str, Any]
    ) -> None:
        """An array in one chunk."""
        dtype = str if values.dtype.kind in "UTO" else values.dtype
        sizes = dict(zip(dims, values.shape, strict=True))
        self.create(name, sizes, [max(1, n) for n in values.shape], dtype, attrs)[...] = values

    def checksums(self) -> dict[str, str]:
        """Those of every file so far, by key, but for the root's metadata and the shards."""
        keys = sorted(str(path.relative_to(self.path)) for path in self.path.glob("*/*"))
        small = [key for key in keys if not key.startswith("elevation/c")]
        return {key: file_checksum((self.path / key).read_bytes()) for key in small}

    def finish(self, title: str, provenance: Mapping[str, Any]) -> None:
        """Add the provenance, with the files' checksums, and gather all metadata in the root."""
        text = json.dumps(sealed({**provenance, "files": self.checksums()}))
        self._group.attrs.update({"Conventions": "CF-1.11", "title": title, "provenance": text})
        with warnings.catch_warnings():
            # xarray warns without consolidated metadata, and zarr with it.
            warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
            zarr.consolidate_metadata(self._group.store, zarr_format=3)
