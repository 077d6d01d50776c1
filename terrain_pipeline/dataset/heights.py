"""Where a store's heights lie, and reading scattered tiles, each checked against its checksum.

A tile's number is its place in the C order of the variable ``checksum``. No file stays open from
one read to the next, so there is nothing to go wrong in a fork.
"""

import math
import os
from abc import ABC, abstractmethod
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from terrain_pipeline.dataset.layout import Series, chunk_key
from terrain_pipeline.dataset.shards import CRC_BYTES, Shard, decode_index, index_bytes

if TYPE_CHECKING:
    from terrain_pipeline.dataset.store import Tables

Indices = NDArray[np.int64]
Wanted = list[tuple[int, int, int]]
"""Tiles of one shard: each one's place in the batch, its slot in the shard, and its checksum."""


class Unreadable(OSError):
    """The tile of that number cannot be read."""

    def __init__(self, tile: int, cause: object) -> None:
        super().__init__(str(cause))
        self.tile = int(tile)


class Shards(ABC):
    """The shards of a store that holds heights, numbered in C order."""

    def __init__(self, tables: "Tables") -> None:
        self.compression: str = tables.config["compression"]
        *series, self._length = tables.arrays["checksum"]["shape"]
        self.capacity, *self.size = tables.chunk_shape("elevation")[len(series) :]
        self._grid = (*series, -(-self._length // self.capacity))
        self.numbers = range(math.prod(self._grid))

    @abstractmethod
    def read(self, tiles: Indices, checksums: NDArray[np.uint64]) -> NDArray[np.float32]:
        """The heights of `tiles`, which have these `checksums`, or `Unreadable`."""

    def _index(self, shard: int) -> list[int]:
        index: list[int] = []
        for count in reversed(self._grid):
            shard, place = divmod(shard, count)
            index.insert(0, place)
        return index

    def key(self, shard: int) -> str:
        return chunk_key("elevation", (*self._index(shard), *[0] * len(self.size)))

    def held(self, shard: int) -> tuple[Series, Indices]:
        """The series of a shard's tiles, and their places along it."""
        *series, along = self._index(shard)
        start = along * self.capacity
        return tuple(series), np.arange(start, min(start + self.capacity, self._length))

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
    def __init__(self, tables: "Tables") -> None:
        super().__init__(tables)
        self._folder = str(tables.path)
        self._tile_bytes = 4 * math.prod(self.size)
        self._sound: dict[int, str] = {}
        """The paths of the shards whose index has been checked."""

    def read(self, tiles: Indices, checksums: NDArray[np.uint64]) -> NDArray[np.float32]:
        out = np.empty((len(tiles), *self.size), np.float32)
        raw, plain = out.data.cast("B"), self.compression == "none"
        for shard, wanted in self.group(tiles, checksums).items():
            with suppress(OSError):
                if plain and self._read_in_place(raw, shard, wanted):
                    continue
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

    def _decode(self, out: NDArray[np.float32], tiles: Indices, path: Path, wanted: Wanted) -> None:
        i = wanted[0][0]
        try:
            with Shard(path, self.capacity, self.compression) as shard:
                for i, slot, checksum in wanted:
                    out[i] = shard.tile(slot, checksum).reshape(self.size)
        except OSError as error:
            raise Unreadable(tiles[i], error) from None
