"""Which columns of a table of points hold x, y and z, and in what units."""

import re
from typing import NamedTuple

from terrain_pipeline.grid.units import metres_in
from terrain_pipeline.validation import unknown

# The header and the first rows lie within so many characters of the start.
_START = 2**12
# For x, y and z: the usual names, and those that count only if there is none of them.
_NAMES = (
    (r"(point_)?x|lon|lng|east", r"e$"),
    (r"(point_)?y(?!ear)|lat|north", r"n$"),
    (r"(point_)?z(?!one)|alt|height|elev", r"h$"),
)
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?")
_NOTE = re.compile(r"\s*[(\[](.*?)[)\]]")


class Columns(NamedTuple):
    separator: str
    titles: list[str]
    """In lower case, each with any unit."""
    wanted: list[int]
    """The places of x, y and z."""
    start: int
    """The character at which the rows begin."""

    @property
    def units(self) -> list[str | None]:
        """Those of x, y and z, as in ``z (ft)`` or ``z_ft``."""
        return [_unit(self.titles[place]) for place in self.wanted]

    @property
    def degrees(self) -> bool:
        return self.titles[self.wanted[0]].startswith(("lon", "lng"))


def _unit(title: str) -> str | None:
    if note := _NOTE.search(title):
        return note[1]
    endings = (title[gap.end() :] for gap in re.finditer(r"[\W_]+", title))
    return next(filter(metres_in, endings), None)


def fields(line: str, separator: str) -> list[str]:
    """In lower case, without quotes. A note in brackets stays with the word before it."""
    bare = _NOTE.sub(lambda note: f"({re.sub(r'[ ,;]+', '_', note[1])})", line.lower())
    words = bare.replace('"', "").split(None if separator == " " else separator)
    return [word.strip() for word in words]


def _row_separator(row: str) -> str:
    # Between numbers that are set apart by spaces, a comma is a decimal mark.
    return ";" if ";" in row else " " if "," not in row or re.search(r"\d\s+[-+\w]", row) else ","


def _is_row(line: str) -> bool:
    numbers = filter(_NUMBER.fullmatch, fields(line, _row_separator(line)))
    return not line.startswith("#") and len(list(numbers)) >= 2


def find_columns(text: str, name: str, layer: str | int | None) -> Columns:
    """From the start of a file. With no header, they are the first three. `layer` names z."""
    lines = list(re.finditer(r".*\S.*", text[:_START]))
    first = next((i for i, line in enumerate(lines) if _is_row(line[0])), len(lines))
    rows = [line[0] for line in lines[first:] if not line[0].startswith("#")]
    row = rows[0] if rows else ""
    # Tabs that are as many in each row hold blank cells, and others only align the numbers.
    tabs = {each.count("\t") for each in rows[:-1] or rows}
    separator = "\t" if len(tabs) == 1 and min(tabs) >= 2 else _row_separator(row)
    count = len(fields(row, separator))

    for line in reversed(lines[:first]):
        names = re.sub(r"^[#/%]+([^:]*:)?", "", line[0])
        mark = next((each for each in ";\t," if each in _NOTE.sub("", names)), " ")
        titles = fields(names, mark)
        x, y, z = (_named(titles, *patterns) for patterns in _NAMES)
        if x and y and len(titles) >= 3 and (len(titles) == count or line[0][0] != "#"):
            depths = _named(titles, "depth")  # whose sign is anyone's guess
            others = [i for i, title in enumerate(titles) if title and i not in x + y + depths]
            heights = _heights(titles, z or others, name, layer)
            return Columns(separator if rows else mark, titles, [x[0], y[0], heights], line.end())
    if layer is not None:
        raise ValueError(f"{name} has no header that names its columns: leave out layer")
    if "" in fields(row, separator)[:2] and separator == "\t":  # no coordinate is blank
        separator, count = " ", len(row.split())
    return Columns(separator, ["x", "y", "z", *[""] * (count - 3)], [0, 1, 2], 0)


def _named(titles: list[str], *patterns: str) -> list[int]:
    bare = [_NOTE.sub("", title) for title in titles]
    found = ([i for i, title in enumerate(bare) if re.match(each, title)] for each in patterns)
    return next(filter(None, found), [])


def _heights(titles: list[str], likely: list[int], name: str, layer: str | int | None) -> int:
    bare = [_NOTE.sub("", title) for title in titles]
    if layer is None:
        if len(likely) != 1:
            raise ValueError(f"{name} has the columns {bare}: choose the heights with layer")
        return likely[0]
    if (asked := _NOTE.sub("", str(layer).lower())) not in bare:
        raise unknown("layer", layer, bare)
    return bare.index(asked)
