"""PNG for terrain, whose low bits are noise.

Pillow tries four filters on each row and searches for repeats. That takes five times as long as
storing each row's difference from the one above, for a file that is up to a tenth smaller.
"""

import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_COLOUR_TYPES = {1: 0, 3: 2, 4: 6}  # by the number of channels
_FILTER_UP = 2


def write_png(pixels: NDArray[Any], path: Path) -> None:
    """Write grey rows, or RGB or RGBA on a last axis, of 8 or 16 bits."""
    height, width, channels = np.atleast_3d(pixels).shape
    header = struct.pack(">IIBB3x", width, height, 8 * pixels.itemsize, _COLOUR_TYPES[channels])
    rows = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">")).view(np.uint8)
    rows = rows.reshape(height, -1)
    lines = np.full((height, 1 + rows.shape[1]), _FILTER_UP, np.uint8)
    lines[0, 1:] = rows[0]
    np.subtract(rows[1:], rows[:-1], out=lines[1:, 1:])
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    with path.open("wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n" + _chunk(b"IHDR", header))
        file.write(_chunk(b"IDAT", packer.compress(lines.data) + packer.flush()))
        file.write(_chunk(b"IEND", b""))


def _chunk(kind: bytes, content: bytes) -> bytes:
    checksum = zlib.crc32(content, zlib.crc32(kind))
    return b"".join([len(content).to_bytes(4), kind, content, checksum.to_bytes(4)])
