"""The cells of an ESRI ASCII grid."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrain_pipeline.dem.locations import short_name
from terrain_pipeline.dem.raster import Heights, damaged
from terrain_pipeline.dem.text import parse_columns, unpacked

_KEY = rb"(ncols|nrows|[xy]ll|cellsize|d[xy]|nodata|byteorder)\w*"
_HEADER = re.compile(rb"\W*(" + _KEY + rb"\s+\S+\s+)+", re.IGNORECASE)
# Rows may be wrapped anywhere, so each number gets a line. Ctrl+Z ends files from DOS.
_ONE_A_LINE = bytes.maketrans(b" \t\r\x1a,", b"\n\n\n\n.")
_HEADER_BYTES, _BLOCK_BYTES = 2**12, 2**20


@dataclass(frozen=True)
class AsciiCells:
    location: str
    shape: tuple[int, int]

    def read(self, rows: slice, columns: slice, out: Heights) -> None:
        (height, width), top, left_over = self.shape, 0, np.empty(0)
        for block in self._blocks():
            values = np.concatenate([left_over, block]) if left_over.size else block
            count = len(values) // width
            whole, left_over = (
                values[: count * width].reshape(count, width),
                values[count * width :],
            )
            wanted = whole[max(rows.start - top, 0) : max(rows.stop - top, 0), columns]
            out[max(top - rows.start, 0) :][: len(wanted)] = wanted
            top += count
            if rows.stop <= top < height:
                return
        if (found := top * width + left_over.size) != height * width:
            cause = f"its header says {height} x {width} cells, and it holds {found:,}"
            raise damaged(short_name(self.location), cause)

    def _blocks(self) -> Iterator[NDArray[np.float64]]:
        name = short_name(self.location)
        with unpacked(self.location) as file:
            start = file.read(_HEADER_BYTES)
            text = _HEADER.sub(b"", start, count=1)
            while text := text + file.read(_BLOCK_BYTES) + file.readline():
                yield from parse_columns(text.translate(_ONE_A_LINE), name, [0])
                text = b""
