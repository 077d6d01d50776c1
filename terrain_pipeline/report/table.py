"""``statistics.csv``: a line for each tile."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from terrain_pipeline.dataset.draws import SPLITS, Splits
from terrain_pipeline.dataset.layout import Series, slices
from terrain_pipeline.dataset.store import Store

_LINES_AT_ONCE = 16_384
# Nine digits give a float32 back exactly. A checksum in hexadecimal is not taken for a number.
_FORMATS = {"float32": "%.9g", "float64": "%r", "uint64": "0x%016x"}


def text_cell(text: str) -> str:
    """`text` as a cell that a spreadsheet shows, and does not evaluate."""
    line = io.StringIO()
    formula = text.lstrip().startswith(("=", "+", "-", "@"))
    # Some spreadsheets split on semicolons, so those are quoted too.
    quoting = csv.QUOTE_ALL if ";" in text else csv.QUOTE_MINIMAL
    csv.writer(line, lineterminator="", quoting=quoting).writerow(["'" * formula + text])
    return line.getvalue()


def _columns(store: Store, series: Series, some: slice) -> dict[str, NDArray[Any]]:
    layout = store.layout
    places, seeds = np.arange(some.start, some.stop), layout.seeds[some]
    columns: dict[str, NDArray[Any]] = {"generator": np.array(text_cell(layout.labels[series[0]]))}
    hurst = layout.hurst(series)
    columns["hurst"] = store.take("hurst", (), places) if hurst is None else np.array(hurst)
    columns["seed"] = seeds
    drawn = store.arrays["relief"]["shape"]
    columns["relief"] = store.take("relief", (), places) if drawn else store.read("relief")
    columns["split"] = np.array(SPLITS)[Splits.parse(store.config["splits"]).assign(seeds)]
    for name in store.variables:
        values = store.take(name, series, places)
        if values.ndim == 1:
            columns[name] = values
    return columns


def _lines(columns: Sequence[NDArray[Any]]) -> str:
    formats = [_FORMATS.get(column.dtype.name, "%s") for column in columns]
    line = ",".join(
        form if column.ndim else (form % column.item()).replace("%", "%%")
        for form, column in zip(formats, columns, strict=True)
    )
    rows = zip(*(column.tolist() for column in columns if column.ndim), strict=True)
    return "".join(map((line + "\n").__mod__, rows))


def write_table(store: Store, path: Path) -> None:
    """Write each tile's labels and its statistics that are single numbers."""
    with path.open("w", encoding="utf-8", newline="") as file:
        for series in store.layout.series():
            for some in slices(len(store.layout.seeds), _LINES_AT_ONCE):
                columns = _columns(store, series, some)
                if not file.tell():
                    file.write(",".join(columns) + "\n")
                file.write(_lines(list(columns.values())))
