"""The statistics and the scaling of one raster, from a single pass over it."""

from collections.abc import Sequence

import xarray as xr

from terrain_pipeline.statistics.elevation import COUNT, MOMENTS
from terrain_pipeline.statistics.family import Family, Floats, Grid, Statistic, Values
from terrain_pipeline.statistics.labelled import evaluate, prepare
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

    def finish(grid: Grid, moments: Floats, *summaries: Floats) -> Values:
        found = {_PREFIX + name: value for name, value in scaling.finish(grid, *summaries).items()}
        return found | {"cells": moments[:, COUNT]}

    renamed = {_PREFIX + name: name for name in scaling.describe(grid)}
    more = dict(zip(renamed, scaling.describe(grid).values(), strict=True))
    more["cells"] = Statistic("cells that are not voids")
    extra = Family(lambda _: more, (MOMENTS, *scaling.summaries), finish)
    described = describe(names, elevation.shape[-grid.ndim :], (grid.dy, grid.dx)) | more
    plan = Plan(grid, [*plan_for(names, grid).families, extra])
    found = evaluate(elevation, plan, described).compute()
    return found[list(names)], found[list(renamed)].rename(renamed), int(found["cells"].sum())
