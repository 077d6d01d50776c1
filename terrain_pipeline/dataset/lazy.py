"""A store's heights as a dask array."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import dask.array
import numpy as np
from dask.base import tokenize
from numpy.typing import NDArray

from terrain_pipeline.dataset.heights import Indices
from terrain_pipeline.dataset.store import Tables
from terrain_pipeline.grid.lazy import Sourced

_ALL = slice(None)


@dataclass(frozen=True)
class _Tiles:
    """Some of a store's tiles, by their places along each of its axes. Indexing reads them."""

    store: Tables
    axes: tuple[range | Indices | int, ...]
    dtype = np.dtype(np.float32)

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(len(axis) for axis in self.axes if not isinstance(axis, int))

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.counts, *self.store.shards.size)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def narrowed(self, key: tuple[Any, ...]) -> "_Tiles":
        picks = iter(key)
        axes = (axis if isinstance(axis, int) else _picked(axis, next(picks)) for axis in self.axes)
        return replace(self, axes=tuple(axes))

    def __getitem__(self, key: tuple[int | slice, ...]) -> NDArray[np.float32]:
        some, within = self.narrowed(key), key[len(self.counts) :]
        *outer, places = (np.array(axis, np.int64, ndmin=1) for axis in some.axes)
        if 0 in some.counts:
            return np.empty(some.shape, np.float32)[..., *within]
        with self.store.unless_rebuilt():
            found = [self.store.tiles(series, places) for series in product(*map(list, outer))]
        tiles = found[0] if len(found) == 1 else np.stack(found)
        return tiles.reshape(some.shape)[..., *within]


def _picked(axis: range | Indices, pick: int | slice | Indices) -> range | Indices | int:
    if isinstance(pick, np.ndarray):
        return np.array([axis[i] for i in pick.tolist()], np.int64)
    return axis[pick] if isinstance(pick, slice) else int(axis[pick])


class _LazyTiles(Sourced[_Tiles]):
    """A selection of its tiles reads those alone, where dask would read each whole chunk."""

    def __getitem__(self, index: Any) -> Any:
        tiles, key = self.source, index if isinstance(index, tuple) else (index,)
        lists = [pick for pick in key if type(pick) not in (int, slice)]
        plain = len(lists) < 2 and all(map(_is_places, lists)) and len(key) <= self.ndim
        if tiles is None or not plain:
            return super().__getitem__(index)  # type: ignore[no-untyped-call]
        key += (_ALL,) * (self.ndim - len(key))
        some = tiles.narrowed(key)
        within = (_ALL,) * len(some.counts) + key[len(tiles.counts) :]
        return dask.array.Array.__getitem__(_as_dask(some), within)


def _is_places(pick: object) -> bool:
    return isinstance(pick, np.ndarray) and pick.ndim == 1 and pick.dtype.kind == "i"


def _as_dask(tiles: _Tiles) -> _LazyTiles:
    store = tiles.store
    lengths = [*[1] * (len(tiles.axes) - 1), store.shards.capacity]
    chunks = [n for n, axis in zip(lengths, tiles.axes, strict=True) if not isinstance(axis, int)]
    token = tokenize(str(store), store.provenance["checksum"], tiles.axes)
    return _LazyTiles.over(tiles, (*chunks, *store.shards.size), f"elevation-{token}")


def lazy_heights(store: Tables) -> Any:
    """All of them, with a shard in each chunk."""
    return _as_dask(_Tiles(store, tuple(map(range, store.arrays["checksum"]["shape"]))))
