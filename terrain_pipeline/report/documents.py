"""The documents that stand beside a published dataset."""

from terrain_pipeline.dataset.run import Run
from terrain_pipeline.dataset.store import Store
from terrain_pipeline.report.card import write_card
from terrain_pipeline.report.page import write_page
from terrain_pipeline.report.table import write_table


def write_document(run: Run, name: str) -> None:
    store = Store(run.folder.store)
    with run.folder.document(name) as path:
        if name == "report.html":
            write_page(store, run.config.real, path)
        else:
            {"statistics.csv": write_table, "README.md": write_card}[name](store, path)
