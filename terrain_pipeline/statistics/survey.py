"""The statistics and the scaling of one raster, from a single pass over it."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from terrain_pipeline.statistics.elevation import COUNT, MOMENTS
from terrain_pipeline.statistics.family import Family, Floats, Grid, Statistic, Values
from terrain_pipeline.statistics.labelled import as_dataset, computed, prepare, run
from terrain_pipeline.statistics.plan import Plan
from terrain_pipeline.statistics.scaling import scaling_family
from terrain_pipeline.statistics.tiles import describe, plan_for, select

# `measure` and `scaling` both have a `hurst_estimate`, and more.
_PREFIX = "scaling."


def survey(
    elevation: xr.DataArray, statistics: Sequence[str], scales: Sequence[float] | None
) -> tuple[xr.Dataset, xr.Dataset, int]:
    """What `measure` and `scaling` give, computed, and the number of cells that are not voids."""
    elevation, grid = prepare(elevation)
    names, scaling = select(statistics, grid.ndim), scaling_family(grid, scales)

    measured = describe(names, elevation.shape[-grid.ndim :], (grid.dy, grid.dx))
    scaled = scaling.describe(grid)
    more = {_PREFIX + name: each for name, each in scaled.items()} | {"cells": Statistic("cells")}

    def finish(grid: Grid, moments: Floats, *summaries: Floats) -> Values:
        found = {_PREFIX + name: value for name, value in scaling.finish(grid, *summaries).items()}
        return found | {"cells": moments[:, COUNT]}

    extra = Family(lambda _: more, (MOMENTS, *scaling.summaries), finish)
    lazy = run(elevation, Plan(grid, [*plan_for(names, grid).families, extra]), measured | more)
    values = dict(zip(lazy, map(np.asarray, computed(*lazy.values())), strict=True))
    return (
        as_dataset(elevation, values, measured),
        as_dataset(elevation, {name: values[_PREFIX + name] for name in scaled}, scaled),
        int(values["cells"].sum()),
    )
