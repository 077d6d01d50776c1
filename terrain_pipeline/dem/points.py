"""Grids that are listed as points: XYZ and CSV.

GDAL refuses quoted numbers, rounded degrees and most orders of the rows.
"""

import re
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd  # type: ignore[import-untyped, unused-ignore]
from numpy.typing import NDArray

from terrain_pipeline.dem.arrays import ArrayCells
from terrain_pipeline.dem.columns import Columns, fields, find_columns
from terrain_pipeline.dem.locations import short_name
from terrain_pipeline.dem.raster import Axis, Raster, damaged
from terrain_pipeline.dem.text import blocks, parse
from terrain_pipeline.grid.crs import LONGITUDE_LATITUDE
from terrain_pipeline.grid.units import metres_in

# The last row lies within so many characters of the end.
_END = 2**12
# A spreadsheet's error, such as #N/A or #DIV/0!, starts a row and not a comment.
_COMMENT = re.compile(r"(?m)^#(?![A-Z/0]+[!?]?[,;\t][-+\d]).*")
# A point may be this fraction of a cell off the grid, since coordinates are rounded.
_ALIGNED = 0.25
# Coordinates that differ by less than this fraction of the widest gap are the same line.
_JITTER = 1e-4
# Scattered points fit some fine grid too, but fill next to none of it.
_LEAST_FILLED = 0.01


def is_points(name: str) -> bool:
    return re.search(r"\.(xyz|csv|tsv)(\.gz|\.zip)?$", name.lower()) is not None


def open_points(location: str, layer: str | int | None) -> Raster:
    """Only its points say where such a grid lies, so it is read at once."""
    name, texts = short_name(location), blocks(location)
    first = next(texts, "")
    found = find_columns(first, name, layer)
    x, y, z = _points(chain([first[found.start :]], texts), found, name)
    (down, rows), (across, columns) = _places(-y, name), _places(x, name)
    # A column in which no value repeats is not a coordinate of a grid, but perhaps a row number.
    repeats = all(np.bincount(places).max() > 1 for places in (rows, columns))
    if len(z) < _LEAST_FILLED * down.size * across.size or not repeats:
        raise _scattered(name)
    grid = np.full((down.size, across.size), np.nan, np.float32)
    with np.errstate(over="ignore"):
        grid[rows, columns] = heights = z.astype(np.float32)
    if not np.array_equal(grid[rows, columns], heights, equal_nan=True):
        raise ValueError(f"{name} gives one cell two heights: keep one evenly spaced grid in it")
    axes = Axis(-down.first, -down.step, down.size), across
    x_unit, y_unit, unit = (each and each.replace("_", " ") for each in found.units)
    x_metres, y_metres = (metres_in(each or "") for each in (x_unit, y_unit))
    if x_metres and y_metres and x_metres != y_metres:
        raise ValueError(f"{name} has x in {x_unit} and y in {y_unit}: give both in one unit")
    crs, metres = LONGITUDE_LATITUDE if found.degrees else None, x_metres or y_metres
    return Raster(name, ArrayCells(grid), grid.shape, axes, crs, unit, axis_metres=metres)


def _points(texts: Iterable[str], columns: Columns, name: str) -> NDArray[Any]:
    """x, y and z, each as a row."""
    separator, titles, wanted, _ = columns
    parts, last = [], ""
    for block in texts:
        text = _COMMENT.sub("", block) if "#" in block else block
        dotted = text if separator == "," else text.replace(",", ".")
        x, y, z = part = parse(dotted, name, separator, len(titles), wanted)
        if separator == " " and len(titles) > 3 and len(text.split()) < len(titles) * len(z):
            raise OSError(
                f"{name} has a row that lacks a column, and spaces do not say which: put NaN in it"
            )
        last = text[-_END:].rstrip("\n").rpartition("\n")[2]
        if np.isfinite(z[unplaced := ~np.isfinite(x + y)]).any():
            raise OSError(f"{name} has a height with no coordinates: mend or remove its row")
        parts.append(part[:, ~unplaced] if unplaced.any() else part)
    if last.strip() and len(fields(last, separator)) <= max(wanted):
        raise damaged(name, f"its last row, {last!r:.40}, lacks a column")
    points = np.hstack(parts)
    if points.size and np.isnan(points[2]).all():
        raise OSError(f"{name} has no number in column {wanted[2] + 1}: put the heights there")
    return points


def _places(coordinates: NDArray[np.float64], name: str) -> tuple[Axis, NDArray[np.int64]]:
    """The ascending axis that holds all `coordinates`, and the place of each on it."""
    which, distinct = pd.factorize(coordinates, sort=True)
    if len(distinct) < 2:
        raise _scattered(name)
    gaps = np.diff(distinct)
    usual = np.quantile(gaps[gaps > _JITTER * gaps.max()], 0.5, method="lower")
    # One step is as rounded as its coordinates, and their mean is not.
    usual = gaps[np.rint(gaps / usual) == 1].mean()
    places = np.append(0, np.cumsum(np.rint(gaps / usual)))
    step = (distinct[-1] - distinct[0]) / places[-1]
    if np.abs(distinct[0] + places * step - distinct).max() > _ALIGNED * step:
        raise _scattered(name)
    return Axis(distinct[0], step, int(places[-1]) + 1), places.astype(np.int64)[which]


def _scattered(name: str) -> OSError:
    return OSError(
        f"{name} is not a grid: give as source rows of numbers x, y and z that are evenly spaced"
    )
