"""Find where a local file keeps its cells, and whether it has them all.

GDAL checks each block on the way through its cache, which takes most of the time of reading a file
that is not compressed. With the check made here, such a file is mapped or read directly.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np

from terrain_pipeline.dem.access import first_bytes
from terrain_pipeline.dem.arrays import Mapped
from terrain_pipeline.dem.raster import damaged


def layout(dataset: Any, path: Path) -> Mapped | int | None:
    """The cells as an array in the file, or else the bytes that hold them all, if that is known."""
    dtype = np.dtype(dataset.dtypes[0])
    match dataset.driver:
        case "GTiff" if dataset.count == 1 and dataset.compression is None:
            return _tiff_layout(dataset, path, dtype)
        case "SRTMHGT" if path.suffix.lower() == ".hgt":
            return Mapped(path, dtype.newbyteorder(">"), dataset.shape)
        case "EHdr":
            last = (dataset.height - 1, dataset.height), (dataset.width - 1, dataset.width)
            dataset.read(window=last)
        case "ENVI":  # GDAL takes a short one for sparse, and would fill it up with zeros
            header, cells = dataset.tags(ns="ENVI"), dataset.count * math.prod(dataset.shape)
            end = int(header.get("header_offset", 0)) + cells * dtype.itemsize
            if path.stat().st_size < end and header.get("file_compression", "0") == "0":
                raise damaged(path.name)
        case "PNG" if dtype.itemsize == 1:
            _verify_png(path)
        case _:
            return None
    return path.stat().st_size


def _tiff_layout(dataset: Any, path: Path, dtype: np.dtype[Any]) -> Mapped | int | None:
    """Blocks may lie in any order, and a sparse file leaves some out."""
    (rows, columns), (height, width) = dataset.block_shapes[0], dataset.shape
    down, across = range(-(-height // rows)), range(-(-width // columns))
    blocks, item = [f"{x}_{y}" for y in down for x in across], dataset.get_tag_item
    starts = [int(item("BLOCK_OFFSET_" + block, "TIFF", 1) or 0) for block in blocks]
    if 0 in starts:
        return None
    end = max(starts) + int(item("BLOCK_SIZE_" + blocks[starts.index(max(starts))], "TIFF", 1))
    row_bytes = width * dtype.itemsize
    expected = range(starts[0], starts[0] + height * row_bytes, rows * row_bytes)
    if columns != width or starts != list(expected) or end < expected.stop:
        return end
    little = first_bytes(str(path)).startswith(b"II")
    return Mapped(path, dtype.newbyteorder("<" if little else ">"), dataset.shape, starts[0])


def _verify_png(path: Path) -> None:
    from PIL.PngImagePlugin import PngImageFile

    try:
        with PngImageFile(path) as image:
            image.verify()
    except (OSError, SyntaxError):
        raise damaged(path.name) from None
