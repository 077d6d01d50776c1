"""The heights of a sweep that stored only their checksums."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from terrain_pipeline.dataset.heights import Indices, Unreadable
from terrain_pipeline.dataset.layout import Series
from terrain_pipeline.dataset.shards import tile_checksums
from terrain_pipeline.dataset.store import Store, Tables
from terrain_pipeline.generators.base import Batch, Generator, Heights
from terrain_pipeline.generators.catalogue import generator_class
from terrain_pipeline.generators.geometry import Geometry
from terrain_pipeline.training.contents import Sweep
from terrain_pipeline.training.workers import own_cores


def _generator(tables: Tables, number: int) -> Generator:
    options = dict(tables.config["generators"][number])
    name, label = options.pop("name"), options.pop("label")
    version = tables.provenance["recipes"][label]["version"]
    try:
        generator = generator_class(name).parse(options)
        if generator.full_version != version:
            raise ValueError(
                f"it was made by version {version} of {name}, and this is {generator.full_version}"
            )
        return generator
    except ValueError as error:
        raise ValueError(
            f"{tables} stores no heights, and this release cannot regenerate {label}: {error}. "
            f"Install terrain-pipeline {tables.provenance['package_version']}, or build it again"
        ) from None


class Regenerated:
    """Tiles of the generators with these `numbers`. Unless `exact`, an FFT's go unchecked."""

    def __init__(self, tables: Tables, sweep: Sweep, numbers: Iterable[int], exact: bool) -> None:
        self._sweep, self._exact = sweep, exact
        self._generators = {number: _generator(tables, number) for number in numbers}
        grid = {key: tables.config[key] for key in Geometry.model_fields if key in tables.config}
        self._geometry = Geometry.parse(grid)

    def read(self, tiles: Indices, checksums: NDArray[np.uint64]) -> Heights:
        labels = self._sweep.labels(tiles)
        batch = Batch(self._geometry, labels["hurst"], labels["seed"], labels["relief"])
        out = np.empty((len(tiles), *self._geometry.size), np.float32)
        for number, generator in self._generators.items():
            some = np.flatnonzero(labels["generator"] == number)
            with own_cores():
                if len(some) == len(tiles):
                    generator.heights(batch, out)
                elif len(some):
                    out[some] = generator.heights(batch[some])
        for i in np.flatnonzero(tile_checksums(out) != checksums):
            generator = self._generators[labels["generator"][i]]
            cause = "it was regenerated, and does not match its checksum"
            if not generator.tolerance:
                raise Unreadable(tiles[i], f"{cause}: build the dataset again")
            if self._exact:
                raise Unreadable(
                    tiles[i],
                    f"{cause}. {generator.name} uses an FFT, whose last bits differ between "
                    "machines and releases of SciPy: exact=False accepts its tiles unchecked",
                )
        return out


def stored_or_regenerated(store: Store, series: Series, places: Indices) -> Heights:
    """The heights at some `places` along the seed axis of one series, to be looked at."""
    if store.config["store_elevation"]:
        return store.tiles(series, places)
    source = Regenerated(store, Sweep(store), [series[0]], exact=False)
    return source.read(store.first_tile(series) + places, store.take("checksum", series, places))
