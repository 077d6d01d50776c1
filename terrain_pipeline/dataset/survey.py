"""Compare a plan with what is on disk, and refuse it or list the work. Nothing is written."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from terrain_pipeline.dataset.folder import Folder, check_store_is_ours
from terrain_pipeline.dataset.plan import Block, Plan
from terrain_pipeline.dataset.reuse import Reuse, check_nothing_is_lost
from terrain_pipeline.dataset.store import METADATA, Store


@dataclass(frozen=True)
class Survey:
    pending: dict[tuple[str, str, str], Block]
    """The jobs with parts to build, or to check."""
    missing: int
    """The tiles that are neither published nor staged."""
    to_write: int
    """The bytes that those, and any published tiles that move to another shard, will take."""
    current: bool
    """Whether the published dataset is already the plan's."""


def size_text(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.0f} PB"


def survey(plan: Plan, folder: Folder, store: Store | None) -> Survey:
    if store is not None and not plan.config.replace:
        check_nothing_is_lost(plan, store)
    reuse, layout = Reuse(plan, store), plan.layout
    staged = {path.name for path in folder.parts.glob("*")}
    pending, missing, written = {}, 0, 0
    for name, block in plan.blocks.items():
        if not staged and not reuse.has(block.series):
            first, last = (layout.shard_places(block.shards[end]) for end in (0, -1))
            pending[name] = block
            missing += last.stop - first.start
            written += last.stop - first.start
            continue
        for part in block.parts():
            if staged and plan.part_name(part) in staged:
                pending[name] = block
            elif not reuse.whole(part):
                pending[name] = block
                places = reuse.places(part)
                missing += int((places < 0).sum())
                written += 0 if reuse.shard(part) else len(places)

    current = (
        store is not None
        and not pending
        and all(store.provenance[key] == value for key, value in plan.definition.items())
        and not store.damaged_files()
    )
    if store is not None and not current:
        check_store_is_ours(store.path, {METADATA, *store.files, *store.shard_keys()})
    return Survey(pending, missing, written * plan.tile_bytes, current)


def check_space(needed: int, folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if needed > (free := shutil.disk_usage(nearest).free):
        raise ValueError(
            f"seeds: the missing tiles need {size_text(needed)}, and {folder} has "
            f"{size_text(free)} free: ask for fewer or smaller tiles, choose another output, "
            "or set store_elevation: false"
        )
