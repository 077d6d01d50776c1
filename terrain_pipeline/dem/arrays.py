"""Rasters that are bare arrays: .npy, .r16, and the sample."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any, Literal

import numpy as np

from terrain_pipeline.dem.raster import Axis, Heights, Raster, damaged
from terrain_pipeline.grid.crs import LONGITUDE_LATITUDE
from terrain_pipeline.validation import unknown

SAMPLE = "sample:"
_JACKSBORO = "matplotlib/mpl-data/sample_data/jacksboro_fault_dem.npz"


@dataclass(frozen=True)
class ArrayCells:
    """The cells of anything that slices as an array does."""

    array: Any

    def read(self, rows: slice, columns: slice, out: Heights) -> None:
        out[...] = self.array[..., rows, columns]


@dataclass(frozen=True)
class Mapped:
    """An array that lies in a file as in memory. Each window maps it anew, so no pages pile up."""

    path: Path
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    offset: int = 0
    order: Literal["C", "F"] = "C"

    def read(self, rows: slice, columns: slice, out: Heights) -> None:
        as_stored = (self.dtype, self.order, self.shape[-1]) == (out.dtype, "C", out.shape[1])
        end = self.offset + math.prod(self.shape) * self.dtype.itemsize
        with self.path.open("rb") as file:
            if file.seek(0, os.SEEK_END) < end:
                raise damaged(self.path.name)
            if as_stored and out.flags.c_contiguous:
                file.seek(self.offset + rows.start * out[0].nbytes)
                file.readinto(out.data)
            else:
                array = np.memmap(file, self.dtype, "r", self.offset, self.shape, self.order)
                out[...] = array[..., rows, columns]


def _raster(name: str, array: Mapped, **known: Any) -> Raster:
    shape = array.shape[-2:]
    if len(shape) < 2 or math.prod(array.shape) != math.prod(shape) or 0 in shape:
        raise ValueError(f"{name} has the shape {array.shape}: give one 2-D grid as source")
    if array.dtype.kind not in "fiu":
        raise ValueError(f"{name} holds {array.dtype}: heights must be real numbers")
    return Raster(name, array, (shape[0], shape[1]), block=(1, shape[1]), **known)


def open_npy(path: Path) -> Raster:
    try:
        array = np.lib.format.open_memmap(path, "r")
    except (ValueError, SyntaxError, TokenError) as error:
        raise OSError(
            f"{path.name} is cut short, damaged or not an array of numbers ({error}): "
            "give as source a file written by numpy.save"
        ) from None
    order: Literal["C", "F"] = "C" if array.flags.c_contiguous else "F"
    return _raster(path.name, Mapped(path, array.dtype, array.shape, array.offset, order))


def open_r16(path: Path, shape: tuple[int, ...] | None) -> Raster:
    """Little-endian unsigned 16-bit cells. With no `shape` it is square, as game engines' are."""
    size = path.stat().st_size
    shape = shape or (math.isqrt(size // 2),) * 2
    if size != 2 * math.prod(shape):
        raise OSError(
            f"{path.name} is not the size of {shape[0]} x {shape[-1]} cells of 16 bits: give a "
            f"whole copy as source, with {path.name}.json if it is not square"
        )
    return _raster(path.name, Mapped(path, np.dtype("<u2"), shape), sentinels=False)


def sample_path(source: str) -> Path:
    """The file behind ``sample:NAME``, found without the cost of importing matplotlib."""
    from importlib.metadata import distribution

    if source.lower() != f"{SAMPLE}jacksboro":
        raise unknown("sample", source, [f"{SAMPLE}jacksboro"])
    return Path(str(distribution("matplotlib").locate_file(_JACKSBORO)))


def open_sample(source: str) -> Raster:
    with np.load(sample_path(source)) as archive:
        # The file's ymin is the edge of its first row, which is the northern one.
        dy, dx, north, west = (float(archive[key]) for key in ("dy", "dx", "ymin", "xmin"))
        heights = archive["elevation"]
    axes = Axis(north - dy / 2, -dy, len(heights)), Axis(west + dx / 2, dx, heights.shape[1])
    return Raster(source.lower(), ArrayCells(heights), heights.shape, axes, LONGITUDE_LATITUDE)
