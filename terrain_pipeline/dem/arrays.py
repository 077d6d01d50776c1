"""Rasters that are bare arrays: .npy, .r16, and the sample."""

import math
from dataclasses import dataclass, replace
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from terrain_pipeline.dem.raster import Axis, Heights, Raster, as_heights
from terrain_pipeline.grid.crs import LONGITUDE_LATITUDE
from terrain_pipeline.validation import unknown

SAMPLE = "sample:"
_JACKSBORO = "matplotlib/mpl-data/sample_data/jacksboro_fault_dem.npz"


@dataclass(frozen=True)
class _ArrayCells:
    """Maps the file for each window, so that its pages do not pile up in memory."""

    path: Path
    voids: tuple[float, ...]
    raw_shape: tuple[int, ...] | None = None

    def array(self) -> NDArray[Any]:
        if self.raw_shape is not None:
            return np.memmap(self.path, "<u2", "r", shape=self.raw_shape)
        if self.path.suffix == ".npz":
            with np.load(self.path) as archive:
                return np.asarray(archive["elevation"])
        try:
            array: NDArray[Any] = np.lib.format.open_memmap(self.path, "r")
        except ValueError as error:
            raise OSError(
                f"{self.path.name} is cut short, damaged or not an array of numbers ({error}): "
                "give as source a file written by numpy.save"
            ) from None
        return array

    def read(self, rows: slice, columns: slice) -> Heights:
        array = self.array()
        return as_heights(np.array(array.reshape(array.shape[-2:])[rows, columns]), self.voids)


def _raster(cells: _ArrayCells, **known: Any) -> Raster:
    array, name = cells.array(), cells.path.name
    if array.ndim < 2 or array.size != math.prod(array.shape[-2:]) or not array.size:
        raise ValueError(f"{name} has the shape {array.shape}: give one 2-D grid as source")
    if array.dtype.kind not in "fiu":
        raise ValueError(f"{name} holds {array.dtype}: heights must be real numbers")
    rows, columns = array.shape[-2:]
    return Raster(name, cells, (rows, columns), block=(1, columns), **known)


def open_npy(path: Path, voids: tuple[float, ...]) -> Raster:
    return _raster(_ArrayCells(path, voids))


def open_r16(path: Path, voids: tuple[float, ...], shape: tuple[int, ...] | None) -> Raster:
    """Little-endian unsigned 16-bit cells. With no `shape` it is square, as game engines' are."""
    size = path.stat().st_size
    shape = shape or (math.isqrt(size // 2),) * 2
    if size != 2 * math.prod(shape):
        raise OSError(
            f"{path.name} has {size:,} bytes, which is not {shape[0]} x {shape[-1]} cells of 16 "
            f"bits: give a whole copy as source, with {path.name}.json if it is not square"
        )
    return _raster(_ArrayCells(path, voids, shape), sentinels=False)


def sample_path(source: str) -> Path:
    """The file behind ``sample:NAME``, found without the cost of importing matplotlib."""
    if source.lower() != f"{SAMPLE}jacksboro":
        raise unknown("sample", source, [f"{SAMPLE}jacksboro"])
    return Path(str(distribution("matplotlib").locate_file(_JACKSBORO)))


def open_sample(source: str, voids: tuple[float, ...]) -> Raster:
    path = sample_path(source)
    with np.load(path) as archive:
        # The file's ymin is the edge of its first row, which is the northern one.
        dy, dx, north, west = (float(archive[key]) for key in ("dy", "dx", "ymin", "xmin"))
        rows, columns = archive["elevation"].shape
    axes = Axis(north - dy / 2, -dy, rows), Axis(west + dx / 2, dx, columns)
    raster = _raster(_ArrayCells(path, voids), axes=axes, crs=LONGITUDE_LATITUDE)
    return replace(raster, name=source.lower())
