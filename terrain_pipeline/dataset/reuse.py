"""What a plan can take from the dataset that is already published.

That dataset is the cache of parts, so nothing is on disk twice and nothing unused piles up.
"""

from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from terrain_pipeline.dataset.layout import Series
from terrain_pipeline.dataset.plan import Part, Plan, Records
from terrain_pipeline.dataset.shards import Shard
from terrain_pipeline.dataset.store import Store


class Reuse:
    def __init__(self, plan: Plan, store: Store | None) -> None:
        self.plan, self._store = plan, store
        self._series: dict[Series, Series] = {}
        if store is None:
            return
        recipes = [store.provenance["recipes"][label] for label in store.layout.labels]
        hursts = {hurst: index for index, hurst in enumerate(store.layout.hursts)}
        for series in plan.layout.series():
            hurst, recipe = plan.layout.hurst(series), plan.recipe(series)
            if recipe in recipes and (hurst is None or hurst in hursts):
                index = recipes.index(recipe)
                self._series[series] = (index,) if hurst is None else (index, hursts[hurst])

    def has(self, series: Series) -> bool:
        return series in self._series

    @property
    def store(self) -> Store:
        assert self._store is not None
        return self._store

    def places(self, part: Part) -> NDArray[np.int64]:
        """Where each tile of the part is along the published seed axis, or -1."""
        seeds = self.plan.seeds(part)
        if not self.has(part.series):
            return np.full(len(seeds), -1)
        return self.store.layout.seeds.positions(seeds)

    def records(self, part: Part) -> tuple[Records, NDArray[np.bool_]]:
        """The part's records, and which of them the published dataset could fill in."""
        places = self.places(part)
        records, found = np.zeros(len(places), self.plan.record), places >= 0
        if (
            found.any()
            and self.plan.versions.items() <= self.store.provenance["statistics"].items()
        ):
            with suppress(OSError):
                for name in (*self.plan.statistics, "checksum"):
                    values = self.store.take(name, self._series[part.series], places[found])
                    records[name][found] = values
                return records, found
        return records, np.zeros_like(found)

    def shard(self, part: Part) -> Path | None:
        """The published shard that holds exactly the part's tiles, if its index is sound."""
        places = self.places(part)
        if places[0] < 0 or not self.store.config["store_elevation"]:
            return None
        layout, series = self.store.layout, self._series[part.series]
        number = int(places[0]) // layout.shard_tiles
        held = layout.shard_places(number)
        if self.store.config["compression"] != self.plan.config.compression or not np.array_equal(
            places, np.arange(held.start, held.stop)
        ):
            return None
        path = self.store.path / layout.shard_key(series, number)
        with suppress(OSError), Shard(path, layout.shard_tiles, self.plan.config.compression):
            return path
        return None

    def whole(self, part: Part) -> bool:
        """Whether the part needs no work."""
        if self.plan.config.store_elevation and self.shard(part) is None:
            return False
        return bool(self.records(part)[1].all())

    def tiles(self, series: Series, places: NDArray[np.int64]) -> NDArray[np.float32] | None:
        """The published heights at `places`, unless they are not stored or are damaged."""
        with suppress(OSError):
            if self.store.config["store_elevation"]:
                return self.store.tiles(self._series[series], places)
        return None
