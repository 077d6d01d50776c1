"""The documents that stand beside a published dataset."""

from terrain_pipeline.dataset.folder import Folder
from terrain_pipeline.dataset.store import Store
from terrain_pipeline.report.card import write_card
from terrain_pipeline.report.table import write_table


def write_document(folder: Folder, name: str) -> None:
    writers = {"statistics.csv": write_table, "README.md": write_card, "report.html": write_card}
    with folder.document(name) as path:
        writers[name](Store(folder.store), path)
