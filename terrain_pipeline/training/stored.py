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
from terrain_pipeline.dataset.shards import CRC_BYTES, Shard, decode_index, index_bytes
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
        index: list[int] = []
        for count in reversed(self._grid):
            shard, place = divmod(shard, count)
            index.insert(0, place)
        return chunk_key("elevation", (*index, *[0] * len(self.size)))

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
        self._folder = str(tables.path)
        self._tile_bytes = 4 * math.prod(self.size)
        self._sound: dict[int, str] = {}
        """The paths of the shards whose index has been checked."""

    def read(self, tiles: Indices, checksums: NDArray[np.uint64]) -> Heights:
        out = np.empty((len(tiles), *self.size), np.float32)
        raw, plain = out.data.cast("B"), self.compression == "none"
        for shard, wanted in self.group(tiles, checksums).items():
            try:
                if plain and self._read_in_place(raw, shard, wanted):
                    continue
            except OSError:
                pass
            # Decoding by the index serves compressed shards, and finds the cause of any damage.
            self._decode(out, tiles, Path(self._folder, self.key(shard)), wanted)
        return out

    def _read_in_place(self, raw: memoryview, shard: int, wanted: Wanted) -> bool:
        """Copy uncompressed tiles straight into the batch, and say whether all are right."""
        length = self._tile_bytes
        path = self._sound.get(shard) or f"{self._folder}/{self.key(shard)}"
        descriptor = os.open(path, os.O_RDONLY)
        try:
            if shard not in self._sound:
                tail = index_bytes(self.capacity)
                start = os.lseek(descriptor, -tail, os.SEEK_END)
                decode_index(os.pread(descriptor, tail, start), self.capacity)
                self._sound[shard] = path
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
