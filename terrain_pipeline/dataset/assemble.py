"""Finish the staged dataset, so that one rename can publish it."""

import shutil
from pathlib import Path

from terrain_pipeline.dataset.folder import Folder
from terrain_pipeline.dataset.parts import stage_part, staged_records
from terrain_pipeline.dataset.plan import Part, Records
from terrain_pipeline.dataset.provenance import circumstances
from terrain_pipeline.dataset.reuse import Reuse
from terrain_pipeline.dataset.store import METADATA
from terrain_pipeline.dataset.tables import write_tables
from terrain_pipeline.threads import spread


def assemble(reuse: Reuse, folder: Folder, scratch: Path) -> None:
    """Make a whole dataset of `folder.next`, from the staged parts and the published ones."""
    plan = reuse.plan
    parts = plan.parts()
    shards = {plan.layout.shard_key(*part) for part in parts if plan.config.store_elevation}

    def keep(part: Part) -> None:
        """Carry a published part over. Its tiles are checked, so that no damage comes along."""
        if not (folder.parts / plan.part_name(part)).exists():
            stage_part(reuse, folder, scratch, part)

    spread(keep, parts)

    def records(part: Part) -> Records:
        table = staged_records(plan, folder, part)
        if table is None:
            raise OSError(f"the part for {plan.layout.shard_key(*part)} is damaged: run again")
        return table

    tables = scratch / "tables"
    write_tables(tables, plan, records, circumstances())

    # An interrupted run, perhaps of another config, may have left anything here.
    (folder.next / METADATA).unlink(missing_ok=True)
    for path in folder.next.iterdir():
        if path.name != "elevation" or not shards:
            shutil.rmtree(path)
    found = {f"elevation/{path.name}" for path in folder.next.glob("elevation/*")}
    for key in found - shards:
        (folder.next / key).unlink()
    if lost := shards - found:
        raise OSError(f"the part for {min(lost)} was lost since it was built: run again")

    # The root's metadata comes last: until then, this is no dataset.
    for path in (*tables.glob("*/*"), tables / METADATA):
        target = folder.next / path.relative_to(tables)
        target.parent.mkdir(exist_ok=True)
        path.rename(target)
