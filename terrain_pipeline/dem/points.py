"""Grids that are listed as points: XYZ and CSV."""

import re
from codecs import BOM_UTF8
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd  # type: ignore[import-untyped, unused-ignore]
from numpy.typing import NDArray

from terrain_pipeline.dem.locations import short_name
from terrain_pipeline.dem.raster import Axis, Heights, Raster, damaged
from terrain_pipeline.dem.text import parse_columns, unpacked
from terrain_pipeline.grid.crs import LONGITUDE_LATITUDE

_LINE = re.compile(rb"[^\r\n]+")
_NUMBER = re.compile(r"[-+]?(\d+[.,]\d+|\.\d+|\d+\.?)(e[-+]?\d+)?|nan?|null")
_NAMES = r"x|lon|lng|east", r"y|lat|north", r"z(?!one)|alt|height|elev"
# A point may be this fraction of a cell off the grid, since coordinates are rounded.
_ALIGNED = 0.25
# Coordinates that differ by less than this fraction of the widest gap are the same line.
_JITTER = 1e-4
# Scattered points fit some fine grid too, but fill next to none of it.
_LEAST_FILLED = 0.01


@dataclass(frozen=True)
class _PointCells:
    """The whole file is parsed to place it, and again for each window unless it is `kept`."""

    location: str
    kept: Heights | None = field(compare=False)

    def read(self, rows: slice, columns: slice, out: Heights) -> None:
        grid = _parse(self.location)[0] if self.kept is None else self.kept
        out[...] = grid[rows, columns]


def is_points(name: str) -> bool:
    return re.search(r"\.(xyz|csv)(\.gz|\.zip)?$", name.lower()) is not None


def open_points(location: str) -> Raster:
    grid, axes, crs = _parse(location)
    cells, shape = _PointCells(location, grid), (axes[0].size, axes[1].size)
    return Raster(short_name(location), cells, shape, axes, crs, block=(1, shape[1]))


def released(raster: Raster) -> Raster:
    """`raster` without any heights that were kept from opening it."""
    if not isinstance(raster.cells, _PointCells):
        return raster
    return replace(raster, cells=replace(raster.cells, kept=None), block=raster.shape)


def _parse(location: str) -> tuple[Heights, tuple[Axis, Axis], str | None]:
    name = short_name(location)
    with unpacked(location) as file:
        (x, y, z), crs = _columns(file.read(), name)
    if not (placed := np.isfinite(x + y)).all():
        if np.isfinite(z[~placed]).any():
            raise OSError(f"{name} has a height with no coordinates: mend or remove its row")
        x, y, z = x[placed], y[placed], z[placed]
    (down, rows), (across, columns) = _places(-y, name), _places(x, name)
    if len(z) < _LEAST_FILLED * down.size * across.size:
        raise _scattered(name)
    grid = np.full((down.size, across.size), np.nan, np.float32)
    places = rows * across.size + columns
    with np.errstate(over="ignore"):
        heights = z.astype(np.float32)
    grid.ravel()[places] = heights
    if not np.array_equal(grid.ravel()[places], heights, equal_nan=True):
        raise ValueError(f"{name} gives one cell two heights: keep one evenly spaced grid in it")
    return grid, (Axis(-down.first, -down.step, down.size), across), crs


def _is_number(field: str) -> bool:
    return _NUMBER.fullmatch(field) is not None


def _fields(line: bytes) -> tuple[list[str], str]:
    """The fields of a line in lower case, without quotes or units, and their separator."""
    text = re.sub(r'\(.*?\)|\[.*?\]|["#/]', "", line.decode(errors="replace").lower()).strip()
    # Between numbers that are set apart by spaces, a comma is a decimal mark.
    spaced = "," not in text or (len(words := text.split()) >= 3 and all(map(_is_number, words)))
    separator = ";" if ";" in text else r"\s+" if spaced else ","
    return [field.strip() for field in re.split(separator, text)], separator


def _first_row(content: bytes, name: str) -> tuple[re.Match[bytes], list[str]]:
    """The first line of numbers, and the fields of the header or title above it."""
    titles: list[str] = []
    for line in _LINE.finditer(content):
        fields = _fields(line[0])[0]
        numbers, comment = sum(map(_is_number, fields)), line[0].lstrip().startswith(b"#")
        # Two will do among three, so that a row with a slip in it is not taken for a title.
        if (numbers >= 3 or (numbers, len(fields)) == (2, 3)) and not comment:
            return line, titles
        titles = fields if any(fields) else titles
    raise _scattered(name)


def _columns(content: bytes, name: str) -> tuple[list[NDArray[np.float64]], str | None]:
    """x, y and z, in that order unless a header names them, and the CRS that their names imply."""
    content = content.removeprefix(BOM_UTF8).removesuffix(b"\x1a")
    line, titles = _first_row(content, name)
    row, separator = _fields(line[0])
    last = _LINE.findall(content[-1000:].rstrip(b"\r\n") or b" ")[-1]
    if _NUMBER.match(last.decode(errors="replace").strip()) and len(_fields(last)[0]) < len(row):
        raise damaged(name, f"it ends with {last.decode(errors='replace')!r:.40}")

    x, y, z = (next((i for i, t in enumerate(titles) if re.match(n, t)), None) for n in _NAMES)
    if x is None or y is None:
        x, y, z, titles = 0, 1, 2, []
    elif z is None:
        z = max(x, y) + 1 if max(x, y) + 1 < len(titles) else min({0, 1, 2} - {x, y})
    if max(x, y, z) >= len(row) or (titles and any(row[len(titles) :])):
        raise OSError(f"{name} names {len(titles)} columns and has {len(row)}: mend its header")
    body = content[line.start() :]
    layout = {"sep": separator, "comment": "#", "skipinitialspace": True}
    columns = parse_columns(
        body if separator == "," else body.replace(b",", b"."), name, [x, y, z], **layout
    )
    return columns, LONGITUDE_LATITUDE if titles and titles[x].startswith(("lon", "lng")) else None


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
