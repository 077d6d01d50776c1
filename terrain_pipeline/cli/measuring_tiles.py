"""What ``terrain measure`` computes and prints for many tiles: their means, by group."""

import math
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import xarray as xr

from terrain_pipeline.cli.measuring import Request, values_of
from terrain_pipeline.cli.output import show
from terrain_pipeline.statistics.measure import measure

_DRAWN_GROUPS = 10
_TABLE_WIDTH = 100


def measure_stack(dataset: xr.Dataset, request: Request) -> None:
    if request.scales is not None:
        raise ValueError("--scales is for one surface: use tp.scaling on a dataset's tiles")
    ndim = 2 if "y" in dataset.dims or "x" not in dataset.dims else 1
    shown, needed = request.names(ndim)
    if missing := [name for name in needed if name not in dataset]:
        if "elevation" in dataset:
            dataset = dataset.merge(measure(dataset, missing), compat="override")
        elif absent := [name for name in missing if name in shown]:
            raise ValueError(
                f"the dataset holds neither heights nor {absent[0]}: run it again with that "
                "statistic, or name others with --statistics"
            )
    table = dataset[[name for name in needed if name in dataset]].compute()
    tile_dims = dataset["checksum" if "checksum" in dataset else "elevation"].dims
    tile_dims = tuple(dim for dim in tile_dims if dim not in ("y", "x"))
    groups = list(_groups(dataset, table, tile_dims))
    if request.plot:
        from terrain_pipeline.report.loglog import plot_groups

        plot_groups(groups, request.plot, request.force)
    columns: dict[str, Any] = {key: [labels[key] for labels, _ in groups] for key in groups[0][0]}
    means = xr.concat([mean[shown] for _, mean in groups], "group", coords="minimal")
    if request.as_json:
        show(columns | {k: v for k, v in values_of(means).items() if k != "group"}, True)
    else:
        single = means[[name for name in shown if means[name].ndim == 1]]
        _print_table(columns, {str(name): column.values for name, column in single.items()})
        if curves := [name for name in shown if name not in single]:
            print(f"--json adds {', '.join(curves)}.")


def _groups(
    dataset: xr.Dataset, table: xr.Dataset, dims: tuple[Hashable, ...]
) -> Iterator[tuple[dict[str, Any], xr.Dataset]]:
    """The labels and the mean statistics of each group of tiles."""
    pooled = [dim for dim in dims if dim not in ("generator", "hurst")]
    kept = [dim for dim in dims if dim not in pooled]
    parts: list[tuple[dict[str, Any], Any]] = [({}, {})]
    if "source" in dataset.variables:
        sources = dataset["source"].values
        parts = [
            ({"source": s}, {pooled[0]: sources == s}) for s in dict.fromkeys(sources.tolist())
        ]
    elif "hurst" in dataset.coords and dataset["hurst"].dims == ("seed",):
        drawn = dataset["hurst"].values
        bins = np.minimum(drawn * _DRAWN_GROUPS, _DRAWN_GROUPS - 1).astype(int)
        parts = [({"hurst": drawn[bins == k].mean()}, {"seed": bins == k}) for k in np.unique(bins)]
    for index in np.ndindex(*(table.sizes[dim] for dim in kept)):
        series = table.isel(dict(zip(kept, index, strict=True)))
        for labels, chosen in parts:
            some = series.isel(chosen)
            tiles = math.prod(some.sizes[dim] for dim in pooled)
            labels = {str(dim): series[dim].item() for dim in kept} | labels | {"tiles": tiles}
            yield labels, some.mean(pooled, keep_attrs=True).reset_coords(drop=True)


def _print_table(labels: dict[str, Any], columns: dict[str, Any]) -> None:
    """A row for each group, in as many blocks as the width needs, each with the labels."""

    def text(name: str, values: Any) -> list[str]:
        cells = [name, *(f"{v:.4g}" if isinstance(v, float) else str(v) for v in values)]
        return [cell.rjust(max(map(len, cells))) for cell in cells]

    lead = [text(*column) for column in labels.items()]
    blocks = [list(lead)]
    for column in (text(*column) for column in columns.items()):
        if sum(len(each[0]) + 2 for each in (*blocks[-1], column)) > _TABLE_WIDTH:
            blocks.append(list(lead))
        blocks[-1].append(column)
    for block in blocks:
        print(*("  ".join(row) for row in zip(*block, strict=True)), sep="\n", end="\n\n")
