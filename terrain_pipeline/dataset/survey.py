"""Compare a plan with what is on disk, and refuse it or list the work. Nothing is written."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from terrain_pipeline.dataset.folder import Folder, check_store_is_ours
from terrain_pipeline.dataset.loss import check_nothing_is_lost
from terrain_pipeline.dataset.plan import Block, BlockName, Plan
from terrain_pipeline.dataset.provenance import sealed
from terrain_pipeline.dataset.reuse import Reuse
from terrain_pipeline.dataset.store import Store, Tables
from terrain_pipeline.dataset.verify import verify


@dataclass(frozen=True)
class Survey:
    pending: dict[BlockName, Block]
    """The jobs with parts to build, or to check."""
    missing: int
    """The tiles that are neither published nor staged."""
    to_write: int
    """The bytes that those, and any published tiles that move to another shard, will take."""
    current: bool
    """Whether the published dataset is already the plan's."""
    real_current: bool
    abandoned: set[Path]
    """Staged files that this plan has no use for."""


def size_text(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.0f} PB"


def _is_defined_as(store: Tables, definition: Mapping[str, Any]) -> bool:
    stored = [store.provenance.get(key) for key in definition]
    # As text, since the order of labels counts.
    return json.dumps(stored) == json.dumps([*definition.values()])


def _is_current(plan: Plan, store: Store | None) -> bool:
    """Leaving aside its shards, which the survey checks part by part."""
    return (
        store is not None
        and _is_defined_as(store, plan.definition)
        and sealed(store.provenance) == store.provenance
        and not store.damaged_files()
    )


def _real_is_current(plan: Plan, real: Tables | None) -> bool:
    if real is None or not plan.config.real:
        return real is None and not plan.config.real
    return _is_defined_as(real, {"definition": plan.real_definition}) and not verify(real)


def survey(plan: Plan, folder: Folder, store: Store | None, real: Tables | None) -> Survey:
    if not plan.config.replace:
        check_nothing_is_lost(plan, store, real)
    reuse = Reuse(plan, store)
    staged = set(folder.parts.glob("*"))
    abandoned = staged | set(folder.next.glob("elevation/c*"))
    pending, missing, written = {}, 0, 0
    for name, block in plan.blocks.items():
        if not staged and not reuse.has(block.series):
            pending[name] = block
            missing += plan.tiles(block)
            written += plan.tiles(block)
            continue
        for part in block.parts():
            if staged and (table := folder.parts / plan.part_name(part)) in staged:
                pending[name] = block
                abandoned -= {table, folder.next / plan.layout.shard_key(*part)}
            elif not reuse.whole(part):
                pending[name] = block
                places = reuse.places(part)
                missing += int((places < 0).sum())
                written += 0 if reuse.shard(part) else len(places)

    current = not pending and _is_current(plan, store)
    real_current = _real_is_current(plan, real)
    for published, stays in ((store, current), (real, real_current)):
        if published is not None and not stays:
            check_store_is_ours(published)
    return Survey(pending, missing, written * plan.tile_bytes, current, real_current, abandoned)


def check_space(found: Survey, folder: Folder) -> None:
    nearest = next(path for path in (folder.path, *folder.path.parents) if path.exists())
    needed, free = found.to_write, shutil.disk_usage(nearest).free
    if needed > free:  # a run starts by deleting what an earlier one left in vain
        leftovers = [path.stat() for path in (*found.abandoned, *folder.runs.rglob("*.tmp"))]
        free += sum(each.st_size for each in leftovers if each.st_nlink == 1)
    if needed > free:
        raise ValueError(
            f"seeds: the missing tiles need {size_text(needed)}, and {folder.path} has "
            f"{size_text(free)} free: ask for fewer or smaller tiles, choose another output, "
            "or set store_elevation: false"
        )
