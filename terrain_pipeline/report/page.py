"""``report.html``: the report of a sweep."""

from collections.abc import Mapping
from pathlib import Path

from terrain_pipeline.dataset.store import Store
from terrain_pipeline.dem.options import DemOptions
from terrain_pipeline.report.document import Section, write_html
from terrain_pipeline.report.sweep import sweep_provenance, sweep_section


def write_page(store: Store, real: Mapping[str, DemOptions], path: Path) -> None:
    """Write the report of the sweep in `store`, compared with each `real` landscape."""
    sections = [sweep_section(store), Section("Provenance", panels=[sweep_provenance(store)])]
    write_html(path, store.config["name"], "A sweep of synthetic terrain", sections)
