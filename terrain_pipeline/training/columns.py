"""The stored values of scattered tiles, from a cache of checked chunks."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from terrain_pipeline.dataset.store import Tables
from terrain_pipeline.training.items import Arrays
from terrain_pipeline.training.shuffle import Indices

CACHE_BYTES = 2**28


class Unreadable(OSError):
    """The tile of that number cannot be read."""

    def __init__(self, tile: int, cause: object) -> None:
        super().__init__(str(cause))
        self.tile = int(tile)


class Cache(dict[Any, NDArray[Any]]):
    """Arrays up to a limit in bytes. A copy for another process starts empty."""

    _bytes = 0

    def keep(self, key: object, array: NDArray[Any]) -> NDArray[Any]:
        # Shuffled reads favour no entry, so starting afresh does about as well as any eviction.
        if self._bytes + array.nbytes > CACHE_BYTES:
            self.clear()
            self._bytes = 0
        self[key] = array
        self._bytes += array.nbytes
        return array

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, ()


class Columns:
    """Variables with a value for each tile. A tile's number is its place in their C order."""

    def __init__(self, tables: Tables) -> None:
        self._tables, self._cache = tables, Cache()
        self._shape: list[int] = tables.arrays["checksum"]["shape"]

    def take(self, names: Sequence[str], tiles: Indices) -> Arrays:
        axes = np.unravel_index(tiles, self._shape)
        located: dict[tuple[int, ...], list[tuple[tuple[int, ...], int]]] = {}
        values = {}
        for name in names:
            shape = tuple(self._tables.chunk_shape(name)[: len(axes)])
            if shape not in located:
                chunks, within = zip(*map(np.divmod, axes, shape), strict=True)
                indices = zip(*(each.tolist() for each in chunks), strict=True)
                rows = np.ravel_multi_index(within, shape).tolist()
                located[shape] = list(zip(indices, rows, strict=True))
            found = []
            try:
                for index, row in located[shape]:
                    chunk = self._cache.get((name, index))
                    found.append((self._load(name, index) if chunk is None else chunk)[row])
            except OSError as error:
                raise Unreadable(tiles[len(found)], error) from None
            values[name] = np.array(found)
        return values

    def _load(self, name: str, index: tuple[int, ...]) -> NDArray[Any]:
        shape = self._tables.chunk_shape(name)
        rows, extra = math.prod(shape[: len(index)]), shape[len(index) :]
        chunk = self._tables.read_chunk(name, (*index, *(0 for _ in extra)))
        return self._cache.keep((name, index), chunk.reshape(rows, *extra))
