"""Build one part: generate, measure, hash and write its tiles while they are in cache."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import NDArray

from terrain_pipeline.dataset.folder import Folder, link, replacing
from terrain_pipeline.dataset.layout import slices
from terrain_pipeline.dataset.plan import Part, Plan, Records
from terrain_pipeline.dataset.reuse import Reuse
from terrain_pipeline.dataset.shards import damaged_slots, tile_checksums, write_shard
from terrain_pipeline.generators.base import Heights
from terrain_pipeline.statistics.tiles import measure_tiles

# Enough to hide Python's overhead, and few enough to stay in cache from one step to the next.
BATCH_PIXELS = 1_100_000


class Maker:
    """The tiles and records of a part, from the published dataset where it has them."""

    def __init__(self, reuse: Reuse, part: Part) -> None:
        self._plan, self._reuse, self._series = reuse.plan, reuse, part.series
        self._batch = reuse.plan.batch(part.series, reuse.plan.seeds(part))
        self._places = reuse.places(part)
        self.records, self._recorded = reuse.records(part)
        self.generated = 0

    def batches(self, needed: bool = True) -> Iterator[Heights]:
        """Complete `records`, and yield the heights in one reused buffer if they are `needed`."""
        geometry = self._plan.geometry
        count = min(len(self.records), max(1, BATCH_PIXELS // geometry.pixels))
        buffer = np.empty((count, *geometry.size), np.float32)
        for known in self._runs():
            for offsets in slices(known.stop - known.start, count):
                some = slice(known.start + offsets.start, known.start + offsets.stop)
                if needed or not self._recorded[some.start]:
                    yield self._make(some, buffer[: some.stop - some.start])

    def _runs(self) -> list[slice]:
        """Stretches of tiles that are all published, or all new."""
        edges = [0, *(np.flatnonzero(np.diff(self._places >= 0)) + 1).tolist(), len(self.records)]
        return list(map(slice, edges, edges[1:]))

    def _make(self, some: slice, buffer: Heights) -> Heights:
        plan, records, places = self._plan, self.records[some], self._places[some]
        tiles = self._reuse.tiles(self._series, places) if places[0] >= 0 else None
        if tiles is None:
            tiles = plan.generators[self._series[0]].heights(self._batch[some], buffer)
            self.generated += len(tiles)
        checksums = tile_checksums(tiles)
        # An FFT on another machine may give other last bits, which need their own statistics.
        if not (self._recorded[some.start] and np.array_equal(records["checksum"], checksums)):
            records["checksum"] = checksums
            measured = measure_tiles(tiles, plan.geometry.spacing, tuple(plan.statistics))
            for name, values in measured.items():
                records[name] = values
        return tiles

    def measure(self) -> Records:
        """The complete records, with no more heights made than they need."""
        for _ in self.batches(needed=False):
            pass
        return self.records

    def write(self, path: Path) -> None:
        plan = self._plan
        write_shard(path, self.batches(), plan.layout.shard_tiles, plan.config.compression)


def staged_records(plan: Plan, folder: Folder, part: Part) -> Records | None:
    """The records that a job has left for the part, if there are any and they are sound."""
    with suppress(FileNotFoundError):
        data = (folder.parts / plan.part_name(part)).read_bytes()
        if data[:8] == xxhash.xxh3_64_digest(data[8:]):
            return np.frombuffer(data, plan.record, offset=8)
    return None


def _sound(plan: Plan, shard: Path, checksums: NDArray[np.uint64]) -> bool:
    return not damaged_slots(shard, plan.layout.shard_tiles, plan.config.compression, checksums)


def build_part(reuse: Reuse, folder: Folder, scratch: Path, part: Part) -> int:
    """Stage the part, unless it is staged or published already. Returns the tiles generated.

    What an earlier run has staged may have met a power cut, and is checked first.
    """
    plan = reuse.plan
    table = folder.parts / plan.part_name(part)
    shard = folder.next / plan.layout.shard_key(part.series, part.shard)
    if table.exists():
        records = staged_records(plan, folder, part)
        if records is not None and (
            not plan.config.store_elevation or _sound(plan, shard, records["checksum"])
        ):
            return 0
    elif reuse.whole(part):
        return 0
    return stage_part(reuse, folder, scratch, part)


def stage_part(reuse: Reuse, folder: Folder, scratch: Path, part: Part) -> int:
    """Stage the part, with whatever is sound in the published dataset, and all else made anew."""
    plan, maker = reuse.plan, Maker(reuse, part)
    shard = folder.next / plan.layout.shard_key(part.series, part.shard)
    stored = plan.config.store_elevation
    kept = reuse.shard(part) if stored else None
    if not stored:
        maker.measure()
    elif kept and _sound(plan, kept, maker.measure()["checksum"]):
        link(kept, shard, scratch)
    else:
        with replacing(shard, scratch) as temporary:
            maker.write(temporary)
    # The records are renamed into place last, so they vouch for the shard.
    with replacing(folder.parts / plan.part_name(part), scratch) as temporary:
        data = maker.records.tobytes()
        temporary.write_bytes(xxhash.xxh3_64_digest(data) + data)
    return maker.generated
