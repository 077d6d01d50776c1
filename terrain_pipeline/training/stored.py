"""Read scattered tiles from shards, each checked against its checksum.

No file stays open from one batch to the next, so there is nothing to go wrong in a fork.
"""

import math
import os
from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from terrain_pipeline.dataset.layout import chunk_key
from terrain_pipeline.dataset.shards import CRC_BYTES, Shard
from terrain_pipeline.dataset.store import Tables
from terrain_pipeline.generators.base import Heights
from terrain_pipeline.training.columns import Unreadable
from terrain_pipeline.training.shuffle import Indices

Wanted = list[tuple[int, int, int]]
"""Tiles of one shard: each one's place in the batch, its slot in the shard, and its checksum."""


class Shards:
    """Where the heights of a store lie."""

    def __init__(self, tables: Tables) -> None:
        self.compression: str = tables.config["compression"]
        *series, self._length = tables.arrays["checksum"]["shape"]
        self.capacity, *self.size = tables.chunk_shape("elevation")[len(series) :]
        self._grid = (*series, -(-self._length // self.capacity))

    def key(self, shard: int) -> str:
        index = np.unravel_index(shard, self._grid)
        return chunk_key("elevation", (*map(int, index), *(0 for _ in self.size)))

    def group(self, tiles: Indices, checksums: NDArray[np.uint64]) -> dict[int, Wanted]:
        """The tiles of a batch by the number of their shard."""
        series, places = np.divmod(tiles, self._length)
        shards, slots = np.divmod(places, self.capacity)
        wanted = zip(range(len(tiles)), slots.tolist(), checksums.tolist(), strict=True)
        groups = defaultdict(list)
        for shard, each in zip((series * self._grid[-1] + shards).tolist(), wanted, strict=True):
            groups[shard].append(each)
        return groups


class LocalShards(Shards):
    def __init__(self, tables: Tables) -> None:
        super().__init__(tables)
        self._folder = tables.path
        self._tile_bytes = 4 * math.prod(self.size)
        self._plain: dict[int, bytes] = {}
        """The paths of the uncompressed shards whose index has been found sound."""

    def read(self, tiles: Indices, checksums: NDArray[np.uint64]) -> Heights:
        out = np.empty((len(tiles), *self.size), np.float32)
        raw = out.data.cast("B")
        for shard, wanted in self.group(tiles, checksums).items():
            try:
                if shard not in self._plain and self.compression == "none":
                    path = self._folder / self.key(shard)
                    with Shard(path, self.capacity, self.compression):
                        self._plain[shard] = bytes(path)
                if shard in self._plain and self._read_in_place(raw, self._plain[shard], wanted):
                    continue
            except OSError:
                pass
            # Decoding by the index serves compressed shards, and finds the cause of any damage.
            self._decode(out, tiles, self._folder / self.key(shard), wanted)
        return out

    def _read_in_place(self, raw: memoryview, path: bytes, wanted: Wanted) -> bool:
        """Copy tiles straight into the batch, and say whether all have their checksums."""
        length = self._tile_bytes
        descriptor = os.open(path, os.O_RDONLY)
        try:
            for i, slot, checksum in wanted:
                tile = raw[i * length : (i + 1) * length]
                count = os.preadv(descriptor, (tile,), slot * (length + CRC_BYTES))
                if count != length or xxh3_64_intdigest(tile) != checksum:
                    return False
        finally:
            os.close(descriptor)
        return True

    def _decode(self, out: Heights, tiles: Indices, path: Path, wanted: Wanted) -> None:
        i = wanted[0][0]
        try:
            with Shard(path, self.capacity, self.compression) as shard:
                for i, slot, checksum in wanted:
                    out[i] = shard.tile(slot, checksum).reshape(self.size)
        except OSError as error:
            raise Unreadable(tiles[i], error) from None
