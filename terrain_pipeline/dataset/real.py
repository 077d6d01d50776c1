"""``real.zarr``: the windows of real landscapes, measured as a sweep's tiles are."""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import xarray as xr
import xxhash
from numpy.typing import NDArray

from terrain_pipeline.comparison.windows import measure_windows, scan_windows, window_spacing
from terrain_pipeline.dataset.arrays import CHECKSUM_ATTRIBUTES, Arrays
from terrain_pipeline.dataset.config import Config
from terrain_pipeline.dataset.draws import SPLITS
from terrain_pipeline.dataset.layout import chunk_key, slices
from terrain_pipeline.dataset.plan import Records
from terrain_pipeline.dataset.provenance import digest
from terrain_pipeline.dataset.shards import tile_checksums, write_shard
from terrain_pipeline.dataset.store import FORMAT_VERSION
from terrain_pipeline.dem.flats import mask_flats
from terrain_pipeline.dem.options import DemOptions
from terrain_pipeline.dem.read import read_dem
from terrain_pipeline.generators.base import Heights
from terrain_pipeline.grid.coordinates import ATTRIBUTES
from terrain_pipeline.grid.crs import crs_of, horizontal_crs, longitude_latitude
from terrain_pipeline.grid.spacing import axis_step, ground_spacing
from terrain_pipeline.statistics.tiles import describe, select

_SHARD_PIXELS, _CHUNK_TILES = 2**23, 16_384
_BLOCK_WINDOWS = 4
_PLACE = {
    "row": (np.int64, "row of the north-west cell in its source", "1"),
    "column": (np.int64, "column of the north-west cell in its source", "1"),
    "longitude": (np.float64, "longitude of the centre", "degrees_east"),
    "latitude": (np.float64, "latitude of the centre", "degrees_north"),
    "dy": (np.float64, "ground spacing between rows", "m"),
    "dx": (np.float64, "ground spacing between columns", "m"),
    "block": (np.int64, "spatial block, which decides the split", "1"),
}


def write_real(
    path: Path, sources: Mapping[str, DemOptions], config: Config, provenance: Mapping[str, Any]
) -> None:
    """Write every window that is free of voids and constant areas into the new folder `path`."""
    side = config.window
    statistics = describe(select(config.statistics, 2), (side, side), (1.0, 1.0))
    fields = [(name, each.dtype, each.shape) for name, each in statistics.items()]
    place = [(name, dtype) for name, (dtype, *_) in _PLACE.items()]
    record = np.dtype([*fields, *place, ("checksum", np.uint64), ("source", np.int32)])
    found = {label: dict(provenance.get("sources", {}).get(label, {})) for label in sources}
    capacity = max(1, _SHARD_PIXELS // side**2)

    arrays = Arrays(path)
    # The count is known only at the end, so shards and records wait on disk for their metadata.
    with TemporaryDirectory(dir=path.parent, prefix=".real-") as folder:
        waiting = Path(folder)
        with (waiting / "records").open("wb") as file:

            def tiles() -> Iterator[Heights]:
                for index, (label, options) in enumerate(sources.items()):
                    for heights, records in _source(label, options, side, record, found[label]):
                        measured = measure_windows(
                            heights, np.stack([records["dy"], records["dx"]], 1), list(statistics)
                        )
                        for name, values in measured.items():
                            records[name] = values
                        records["source"] = index
                        file.write(records.tobytes())
                        yield from heights[:, None]

            stream = tiles()
            for number, first in enumerate(stream):
                shard = chain([first], islice(stream, capacity - 1))
                write_shard(waiting / str(number), shard, capacity, config.compression)

        total = sum(each["tiles"] for each in found.values())
        linked = {"coordinates": " ".join(["source", "split", *_PLACE])}
        sizes, chunk = {"tile": total}, max(1, min(total, _CHUNK_TILES))
        arrays.create(
            "elevation",
            sizes | {"y": side, "x": side},
            [1, side, side],
            np.float32,
            ATTRIBUTES["elevation"] | linked,
            shards=[capacity, side, side],
            compression=config.compression,
        )
        for number in range(math.ceil(total / capacity)):
            (waiting / str(number)).rename(path / chunk_key("elevation", (number, 0, 0)))

        columns = {
            name: arrays.create(name, sizes, [chunk], dtype, {"long_name": title, "units": units})
            for name, (dtype, title, units) in _PLACE.items()
        }
        columns["checksum"] = arrays.create(
            "checksum", sizes, [chunk], np.uint64, CHECKSUM_ATTRIBUTES | linked
        )
        for name, each in statistics.items():
            extra = dict(zip(each.dims, each.shape, strict=True))
            columns[name] = arrays.create(
                name, sizes | extra, [chunk, *each.shape], each.dtype, each.attrs | linked
            )
        for dim, (values, attrs) in {
            dim: axis for each in statistics.values() for dim, axis in each.coords.items()
        }.items():
            arrays.add(dim, [dim], values, attrs)
        source, split = (
            arrays.create(name, sizes, [chunk], str, {"long_name": name})
            for name in ("source", "split")
        )
        labels, splits = (np.array(x, np.dtypes.StringDType()) for x in (list(sources), SPLITS))

        settings = config.model_dump(
            mode="json", include={"name", "window", "splits", "compression"}
        )
        identity = hashlib.sha256(digest([list(sources), side, settings["splits"]]).encode())
        with (waiting / "records").open("rb") as table:
            for some in slices(total, chunk):
                records = np.fromfile(table, record, some.stop - some.start)
                identity.update(records["checksum"].tobytes())
                for name, column in columns.items():
                    column[some] = records[name]
                source[some] = labels[records["source"]]
                split[some] = splits[config.splits.assign(records["block"])]

    own = {
        "identity": identity.hexdigest(),
        "format_version": FORMAT_VERSION,
        "config": {**provenance.get("config", {}), **settings},
        "statistics": {name: each.version for name, each in statistics.items()},
        "sources": found,
    }
    arrays.finish(f"{config.name}: real terrain", {**provenance, **own})


def _source(
    label: str, options: DemOptions, side: int, record: np.dtype[Any], found: dict[str, Any]
) -> Iterator[tuple[Heights, Records]]:
    """The whole windows of one source, with their places. What it learns goes into `found`."""
    elevation = mask_flats(read_dem(**dict(options)))
    found |= {
        "tiles": 0,
        "shape": list(elevation.shape),
        "spacing": list(ground_spacing(elevation)),
    }
    found |= {"crs": crs_of(elevation), "credit": elevation.attrs.get("credit")}
    for heights, rows, columns in scan_windows(elevation, side):
        spacing = window_spacing(elevation, rows, columns, side)
        whole = np.isfinite(heights).all(axis=(1, 2)) & (spacing > 0).all(axis=1)
        if not whole.any():
            continue
        heights, records = heights[whole], np.zeros(whole.sum(), record)
        records["row"], records["column"] = rows[whole], columns[whole]
        records["dy"], records["dx"] = spacing[whole].T
        records["checksum"] = tile_checksums(heights)
        _locate(records, elevation, label, side)
        found["tiles"] += len(records)
        yield heights, records


def _locate(records: Records, elevation: xr.DataArray, label: str, side: int) -> None:
    """Fill in the position, and the block: a square of the CRS's own plane, whatever was read.

    So other bounds, another order or an adjoining source never move a place to another split.
    """
    (north, dy), (west, dx) = axis_step(elevation, "y"), axis_step(elevation, "x")
    y = north + (records["row"] + (side - 1) / 2) * dy
    x = west + (records["column"] + (side - 1) / 2) * dx
    crs = crs_of(elevation)
    placed = crs is not None and horizontal_crs(crs).get_geod() is not None
    position: tuple[Any, Any] = longitude_latitude(str(crs), x, y) if placed else (np.nan, np.nan)
    records["longitude"], records["latitude"] = position

    def along(values: NDArray[np.float64], step: float) -> list[int]:
        # The last bits of a step depend on how many cells were read.
        width = float(f"{abs(step) * side * _BLOCK_WINDOWS:.6g}")
        return list(np.floor(values / width).astype(np.int64).tolist())

    records["block"] = [
        xxhash.xxh3_64_intdigest(json.dumps([None if placed else label, *square]).encode()) >> 1
        for square in zip(along(y, dy), along(x, dx), strict=True)
    ]
