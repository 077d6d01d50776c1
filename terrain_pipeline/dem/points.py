"""Grids that are listed as points: XYZ and CSV.

GDAL refuses quoted numbers, rounded degrees and most orders of the rows.
"""

import re
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd  # type: ignore[import-untyped, unused-ignore]
from numpy.typing import NDArray

from terrain_pipeline.dem.arrays import ArrayCells
from terrain_pipeline.dem.locations import short_name
from terrain_pipeline.dem.raster import Axis, Raster, damaged
from terrain_pipeline.dem.text import blocks, parse
from terrain_pipeline.grid.crs import LONGITUDE_LATITUDE

_NAMES = r"x|lon|lng|east", r"y(?!ear)|lat|north", r"z(?!one)|alt|height|elev"
# The header and the last row lie within so many characters of the ends.
_EDGE = 2**12
# A point may be this fraction of a cell off the grid, since coordinates are rounded.
_ALIGNED = 0.25
# Coordinates that differ by less than this fraction of the widest gap are the same line.
_JITTER = 1e-4
# Scattered points fit some fine grid too, but fill next to none of it.
_LEAST_FILLED = 0.01


def is_points(name: str) -> bool:
    return re.search(r"\.(xyz|csv)(\.gz|\.zip)?$", name.lower()) is not None


def open_points(location: str) -> Raster:
    """Only its points say where such a grid lies, so it is read at once."""
    name = short_name(location)
    (x, y, z), crs = _points(location, name)
    (down, rows), (across, columns) = _places(-y, name), _places(x, name)
    if len(z) < _LEAST_FILLED * down.size * across.size:
        raise _scattered(name)
    grid = np.full((down.size, across.size), np.nan, np.float32)
    with np.errstate(over="ignore"):
        grid[rows, columns] = heights = z.astype(np.float32)
    if not np.array_equal(grid[rows, columns], heights, equal_nan=True):
        raise ValueError(f"{name} gives one cell two heights: keep one evenly spaced grid in it")
    axes = Axis(-down.first, -down.step, down.size), across
    return Raster(name, ArrayCells(grid), (down.size, across.size), axes, crs)


def _fields(line: str, separator: str) -> list[str]:
    """In lower case, without quotes, units or the marks of a comment."""
    bare = re.sub(r'\(.*?\)|\[.*?\]|"|^[#/]+', "", line.lower())
    return bare.split() if separator == " " else [word.strip() for word in bare.split(separator)]


def _header(text: str, name: str) -> tuple[str, list[str], list[int], str]:
    """The separator, a header's or else a row's fields, the columns of x, y and z, and the rows."""
    for line in re.finditer(r".*[a-zA-Z].*", text[:_EDGE]):
        separator = next((mark for mark in ";\t," if mark in line[0]), " ")
        fields = _fields(line[0], separator)
        x, y, z = ([i for i, f in enumerate(fields) if re.match(n, f)] for n in _NAMES)
        if x and y and len(fields) >= 3:
            z = z or [i for i, field in enumerate(fields) if field and i not in x + y]
            if len(z) != 1:
                raise ValueError(f"{name} has the columns {fields}: name one z, for the heights")
            return separator, fields, [x[0], y[0], z[0]], text[line.end() :]
    row = next(iter(re.findall(r"(?m)^[^#\n]*\d.*", text[:_EDGE])), "")
    # Between numbers that are set apart by spaces, a comma is a decimal mark.
    separator = ";" if ";" in row else " " if re.search(r"\d\s+[-+\w]", row) else ","
    return separator, ["x", "y", "z", *_fields(row, separator)[3:]], [0, 1, 2], text


def _points(location: str, name: str) -> tuple[NDArray[Any], str | None]:
    """x, y and z, and the CRS that their names imply."""
    texts = blocks(location)
    separator, fields, wanted, first = _header(next(texts, ""), name)
    parts, last = [], ""
    for block in chain([first], texts):
        text = re.sub(r"(?m)^#.*", "", block) if "#" in block else block
        dotted = text if separator == "," else text.replace(",", ".")
        x, y, z = part = parse(dotted, name, separator, len(fields), wanted)
        last = text[-_EDGE:].rstrip("\n").rpartition("\n")[2]
        if np.isfinite(z[unplaced := ~np.isfinite(x + y)]).any():
            raise OSError(f"{name} has a height with no coordinates: mend or remove its row")
        parts.append(part[:, ~unplaced] if unplaced.any() else part)
    if last.strip() and len(_fields(last, separator)) <= max(wanted):
        raise damaged(name, f"its last row, {last!r:.40}, lacks a column")
    degrees = fields[wanted[0]].startswith(("lon", "lng"))
    return np.hstack(parts), LONGITUDE_LATITUDE if degrees else None


def _places(coordinates: NDArray[np.float64], name: str) -> tuple[Axis, NDArray[np.int64]]:
    """The ascending axis that holds all `coordinates`, and the place of each on it."""
    which, distinct = pd.factorize(coordinates, sort=True)
    if len(distinct) < 2:
        raise _scattered(name)
    gaps = np.diff(distinct)
    usual = np.quantile(gaps[gaps > _JITTER * gaps.max()], 0.5, method="lower")
    places = np.append(0, np.cumsum(np.rint(gaps / usual)))
    step = (distinct[-1] - distinct[0]) / places[-1]
    if np.abs(distinct[0] + places * step - distinct).max() > _ALIGNED * step:
        raise _scattered(name)
    return Axis(distinct[0], step, int(places[-1]) + 1), places.astype(np.int64)[which]


def _scattered(name: str) -> OSError:
    return OSError(
        f"{name} is not a grid: give as source rows of numbers x, y and z that are evenly spaced"
    )
