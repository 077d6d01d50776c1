"""Rasters in any format that GDAL reads."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.enums import MaskFlags

from terrain_pipeline.dem import netcdf
from terrain_pipeline.dem.access import first_bytes, gdal_address, opened
from terrain_pipeline.dem.gdal_cells import GdalCells
from terrain_pipeline.dem.layers import band_number, variable_address
from terrain_pipeline.dem.locations import projection_file, short_name
from terrain_pipeline.dem.options import DemOptions
from terrain_pipeline.dem.points import open_points
from terrain_pipeline.dem.raster import Axis, Cells, Raster, damaged
from terrain_pipeline.dem.text import AsciiCells, voids

# To reach a row of these, all the rows before it are read.
_SEQUENTIAL = {"AAIGrid", "GRASSASCIIGrid", "GSAG", "PNG", "USGSDEM"}
_SEQUENTIAL_CELLS = 2**25


def open_raster(location: str, options: DemOptions) -> Raster:
    """Read the header of the file or URL."""
    name, layer = short_name(location), options.layer
    variables = netcdf.read_header(Path(location), first_bytes(location))
    with ExitStack() as stack:
        dataset = stack.enter_context(opened(gdal_address(location), name))
        if dataset.driver == "XYZ":  # under another ending
            return open_points(location, layer)
        if not dataset.count:
            address, layer = variable_address(dataset, name, layer), None
            dataset = stack.enter_context(opened(address, name))
        band = band_number(dataset, name, options.encoding, layer)
        if "complex" in dataset.dtypes[band - 1]:
            raise ValueError(f"{name} holds complex numbers: give an elevation grid as source")
        if dataset.driver == "ENVI" and dataset.name == location:
            _check_envi(dataset, Path(location))
        header = netcdf.header_of(variables, dataset.name, dataset.tags(band).get("NETCDF_VARNAME"))
        masked = MaskFlags.per_dataset in dataset.mask_flag_enums[band - 1]
        cells: Cells = GdalCells(
            dataset.name, name, dataset.driver, band, options.encoding, masked, header is not None
        )
        raster = _describe(dataset, name, band, cells, options)
        if dataset.driver in ("AAIGrid", "GRASSASCIIGrid"):
            return replace(raster, cells=AsciiCells(location, raster.shape), voids=voids(location))
    if header is None:
        return raster
    raster = replace(raster, voids=raster.voids + netcdf.missing_values(header))
    return netcdf.locate(raster, header, options.spacing is not None)


def _check_envi(dataset: Any, path: Path) -> None:
    """GDAL takes a short ENVI file for sparse, and would fill it up with zeros."""
    header, cells = dataset.tags(ns="ENVI"), dataset.count * dataset.height * dataset.width
    end = int(header.get("header_offset", 0)) + cells * np.dtype(dataset.dtypes[0]).itemsize
    if path.stat().st_size < end and header.get("file_compression", "0") == "0":
        raise damaged(path.name)


def companions(location: str) -> list[Path]:
    """The local files that GDAL reads for this one: headers, projections, a VRT's tiles."""
    netcdf.read_header(Path(location), first_bytes(location))
    with opened(gdal_address(location), short_name(location)) as dataset:
        names, nested = dataset.files, dataset.driver == "VRT"
    files = [path for path in map(Path, names) if path.is_file() and path != Path(location)]
    if nested:
        files += [
            inner for path in files if path.suffix != ".ovr" for inner in companions(str(path))
        ]
    return files + ([projection] if (projection := projection_file(location)) else [])


def _describe(dataset: Any, name: str, band: int, cells: Cells, options: DemOptions) -> Raster:
    rows, columns = dataset.block_shapes[band - 1]
    if dataset.driver in _SEQUENTIAL or name.lower().endswith((".gz", ".zip")):
        rows, columns = max(1, _SEQUENTIAL_CELLS // dataset.width), dataset.width
    sign = -1 if dataset.tags(band).get("positive", "").lower() == "down" else 1
    declared = None if options.encoding else dataset.nodatavals[band - 1]
    return Raster(
        name,
        cells,
        dataset.shape,
        axes=_axes(dataset, name, options),
        crs=dataset.crs.to_wkt() if dataset.crs else None,
        unit="m" if options.encoding else dataset.units[band - 1],
        scale=sign * dataset.scales[band - 1],
        offset=sign * dataset.offsets[band - 1],
        block=(rows, columns),
        voids=() if declared is None else (declared,),
        sentinels=dataset.driver != "PNG" or bool(options.encoding),
    )


def _axes(dataset: Any, name: str, options: DemOptions) -> tuple[Axis, Axis] | None:
    dx, x_skew, left, y_skew, dy, top = tuple(dataset.transform)[:6]
    if dataset.transform.is_identity or not (dx or x_skew) or not (dy or y_skew):
        return None
    # Skew that moves no corner by a hundredth of a cell is rounding.
    if abs(x_skew) * dataset.height > abs(dx) / 100 or abs(y_skew) * dataset.width > abs(dy) / 100:
        if options.spacing is not None:
            return None
        raise ValueError(
            f"{name} is rotated, and turning it north-up would resample it: to read it along its "
            f"own axes, give spacing in metres (its cells are {np.hypot(x_skew, dy):g} by "
            f"{np.hypot(dx, y_skew):g} in its own unit)"
        )
    return Axis(top + dy / 2, dy, dataset.height), Axis(left + dx / 2, dx, dataset.width)
