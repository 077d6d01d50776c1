"""The options of every command that reads an elevation model.

A command declares ``spacing: Spacing = None`` and so on, under the names of `read_dem`'s
arguments, and reads with ``read_dem(source, **dem_arguments(locals()))``.
"""

import re
from collections.abc import Mapping
from typing import Annotated, Any

import typer


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False)


Spacing = Annotated[
    str | None, _option("M|DY,DX", "Metres between the file's cells, in place of its coordinates.")
]
Crs = Annotated[str | None, _option("CODE", "The CRS of the file, such as EPSG:4326.")]
ZUnit = Annotated[
    str | None, _option("UNIT", "The heights' unit: m, ft, us-ft, dm, cm, mm, km or metres.")
]
Nodata = Annotated[float | None, _option("VALUE", "A stored value that marks voids.")]
Encoding = Annotated[
    str | None, _option("NAME", "How a colour image holds heights: terrarium or terrain-rgb.")
]
Bounds = Annotated[str | None, _option("W,S,E,N", "Read only this part, by default in degrees.")]
BoundsCrs = Annotated[
    str | None, _option("CODE", "The CRS of --bounds, or native for the file's own coordinates.")
]
Coarsen = Annotated[int | None, _option("N", "Take every N-th cell, with no averaging.")]
Layer = Annotated[
    str | None, _option("NAME", "The variable or band to read, in a file that has several.")
]

_LISTS = ("spacing", "bounds")
_NAMES = (*_LISTS, "crs", "z_unit", "nodata", "encoding", "bounds_crs", "coarsen", "layer")


def split_list(text: str) -> list[str]:
    """The items of ``1,2``, ``1 2`` or ``[1, 2]``."""
    return re.split(r"\s*,\s*|\s+", text.strip("[]() "))


def dem_arguments(given: Mapping[str, Any]) -> dict[str, Any]:
    """The keyword arguments for `read_dem` among a command's own, without those left unset."""
    return {
        name: split_list(given[name]) if name in _LISTS else given[name]
        for name in _NAMES
        if given.get(name) is not None
    }
