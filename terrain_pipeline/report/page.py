"""``report.html``: the report of a sweep."""

from collections.abc import Mapping
from pathlib import Path

from terrain_pipeline.dataset.store import Store
from terrain_pipeline.dem.options import DemOptions
from terrain_pipeline.report.document import Section, write_html
from terrain_pipeline.report.sweep import sweep_provenance, sweep_section


def write_page(store: Store, real: Mapping[str, DemOptions], path: Path) -> None:
    """Write the report of the sweep in `store`, compared with each `real` landscape."""
    sections, provenance = [sweep_section(store)], [sweep_provenance(store)]
    subtitle = "A sweep of synthetic terrain"
    if real:
        # Its libraries take longer to load than a small sweep takes to run.
        from terrain_pipeline.report.comparison import real_sections

        landscapes, sources = real_sections(store, real)
        sections, provenance = sections + landscapes, [*provenance, sources]
        subtitle += ", compared with real terrain"
    sections.append(Section("Provenance", panels=provenance))
    write_html(path, store.config["name"], subtitle, sections)
