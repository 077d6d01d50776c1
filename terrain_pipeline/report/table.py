"""``statistics.csv``: a line for each tile."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from terrain_pipeline.dataset.draws import SPLITS, Splits
from terrain_pipeline.dataset.layout import Series, slices
from terrain_pipeline.dataset.store import Store

_LINES_AT_ONCE = 16_384
# Nine digits are all that float32 heights support. A spreadsheet would round a decimal checksum.
_FORMATS = {"f": "%.9g", "u": "0x%016x"}


def text_cell(text: str) -> str:
    """`text` as a cell that a spreadsheet shows, and does not evaluate."""
    if text.lstrip().startswith(("=", "+", "-", "@")):
        text = "'" + text
    # Some spreadsheets split on semicolons, so those are quoted too.
    return '"' + text.replace('"', '""') + '"' if set(text) & set(',;"') else text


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


def _lines(named: Mapping[str, NDArray[Any]]) -> str:
    formats = [
        "%s" if name in ("hurst", "relief") else _FORMATS.get(column.dtype.kind, "%s")
        for name, column in named.items()
    ]
    columns = named.values()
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
                file.write(_lines(columns))
