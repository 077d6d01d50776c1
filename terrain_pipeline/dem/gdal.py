"""Rasters in any format that GDAL reads."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags

from terrain_pipeline.dem import netcdf, text
from terrain_pipeline.dem.access import first_bytes, gdal_address, is_points, opened
from terrain_pipeline.dem.locations import is_url, short_name
from terrain_pipeline.dem.options import DemOptions
from terrain_pipeline.dem.raster import Axis, Heights, Raster, as_heights
from terrain_pipeline.grid.crs import LONGITUDE_LATITUDE
from terrain_pipeline.validation import unknown

# The metres in a step of red, green and blue, and the height of black.
_ENCODINGS = {
    "terrarium": ((256, 1, 1 / 256), -32768),
    "terrain-rgb": ((6553.6, 25.6, 0.1), -10000),
}
# To reach a row of these, GDAL reads all the rows before it.
_SEQUENTIAL = {"AAIGrid", "GRASSASCIIGrid", "GSAG", "PNG", "USGSDEM", "XYZ"}
_SEQUENTIAL_CELLS = 2**25
_HEIGHT_NAMES = {"elevation", "z", "height", "dem", "topo", "altitude"}


@dataclass(frozen=True)
class _GdalCells:
    """Opens the file for each window, so threads and processes share nothing, not even a cache."""

    address: str
    name: str
    band: int
    encoding: str | None
    voids: tuple[float, ...]
    opening: dict[str, Any]

    def read(self, rows: slice, columns: slice) -> Heights:
        window = (rows.start, rows.stop), (columns.start, columns.stop)
        with opened(self.address, self.name, **self.opening) as dataset:
            if self.encoding:
                stored = _decode(dataset, window, self.encoding)
            else:
                stored = dataset.read(self.band, window=window)
            heights = as_heights(stored, self.voids)
            if MaskFlags.per_dataset in dataset.mask_flag_enums[self.band - 1]:
                heights[dataset.read_masks(self.band, window=window) == 0] = np.nan
        return heights


def _decode(dataset: Any, window: Any, encoding: str) -> Any:
    weights, black = _ENCODINGS[encoding]
    if dataset.count == 1:
        palette = np.array(list(dataset.colormap(1).values()))
        table = np.where(palette[:, 3] > 0, (palette[:, :3] * weights).sum(axis=1) + black, np.nan)
        return table[dataset.read(1, window=window)]
    red, green, blue = dataset.read((1, 2, 3), window=window)
    return red * float(weights[0]) + green * float(weights[1]) + blue * weights[2] + black


def open_raster(location: str, options: DemOptions, voids: tuple[float, ...]) -> Raster:
    """Read the header of the file or URL."""
    name, address = short_name(location), gdal_address(location)
    plain = address.endswith(location) and not address.startswith(
        ("/vsicurl", "/vsizip", "/vsigzip")
    )
    columns = text.column_names(Path(location)) if plain and is_points(name) else []
    north_first = bool(columns) and columns[0].startswith(("y", "lat", "north"))
    opening: dict[str, Any] = {"COLUMN_ORDER": "YXZ"} if north_first else {}
    with ExitStack() as stack:
        dataset = stack.enter_context(opened(address, name, **opening))
        if not dataset.count:
            address = _variable(_subdatasets(dataset), name, options.layer)
            dataset = stack.enter_context(opened(address, name))
            options = options.model_copy(update={"layer": None})
        band, header = _band(dataset, name, options.encoding, options.layer), None
        if dataset.driver == "netCDF" and (engine := netcdf.ENGINES.get(first_bytes(location))):
            header = netcdf.read_header(
                Path(location), engine, dataset.tags(band)["NETCDF_VARNAME"]
            )
            opening["stored_order"] = header is not None
        if not options.encoding and (declared := dataset.nodatavals[band - 1]) is not None:
            voids += (declared,)
        cells = _GdalCells(address, name, band, options.encoding, voids, opening)
        raster = _describe(dataset, cells, options)
        if plain and dataset.driver in ("AAIGrid", "XYZ"):
            text.check_numbers(Path(location))
    if header is not None:
        raster = netcdf.locate(raster, header, options.spacing is not None)
    if raster.crs is None and any(column.startswith("lon") for column in columns):
        raster = replace(raster, crs=LONGITUDE_LATITUDE)
    if raster.crs is None and (projection := _projection_file(location)):
        return replace(raster, crs=projection.read_text("utf-8-sig", "replace").strip() or None)
    return raster


def companions(location: str) -> list[Path]:
    """The local files that GDAL reads for this one: headers, projections, a VRT's tiles."""
    with opened(gdal_address(location), short_name(location)) as dataset:
        names, nested = dataset.files, dataset.driver == "VRT"
    files = [path for path in map(Path, names) if path.is_file() and path != Path(location)]
    if nested:
        files += [
            inner for path in files if path.suffix != ".ovr" for inner in companions(str(path))
        ]
    return files + ([projection] if (projection := _projection_file(location)) else [])


def _projection_file(location: str) -> Path | None:
    """GDAL passes over the .prj of an XYZ file, and any that follows a byte-order mark."""
    if is_url(location):
        return None
    beside = (Path(location).with_suffix(suffix) for suffix in (".prj", ".PRJ"))
    return next((path for path in beside if path.is_file()), None)


def _subdatasets(dataset: Any) -> list[str]:
    """GDAL's own names, which keep the quotes that a path with a colon needs."""
    return [name for key, name in dataset.tags(ns="SUBDATASETS").items() if key.endswith("_NAME")]


def _variable(subdatasets: list[str], name: str, layer: str | int | None) -> str:
    variables = {address.rpartition(":")[2].strip("/"): address for address in subdatasets}
    if not variables:
        raise OSError(f"{name} holds no raster: give an elevation grid as source")
    if layer is not None:
        if layer not in variables:
            raise unknown("layer", layer, variables)
        return variables[str(layer)]
    likely = [key for key in variables if key.lower() in _HEIGHT_NAMES]
    if len(likely) != 1:
        raise ValueError(f"{name} holds {', '.join(variables)}: choose one with layer")
    return variables[likely[0]]


def _band(dataset: Any, name: str, encoding: str | None, layer: str | int | None) -> int:
    colours = dataset.colorinterp
    eight_bits = dataset.dtypes[0] == "uint8"
    colour = eight_bits and (dataset.count >= 3 or colours[0] == ColorInterp.palette)
    if encoding and not colour:
        raise ValueError(f"{name} is not an 8-bit colour image: leave out encoding")
    if encoding:
        return 1
    bands = [band for band in dataset.indexes if colours[band - 1] != ColorInterp.alpha]
    if layer is not None:
        for band in bands:
            names = band, dataset.descriptions[band - 1], dataset.tags(band).get("NETCDF_VARNAME")
            if str(layer) in map(str, names):
                return int(band)
        raise ValueError(f"{name} has no layer {layer!r}: give a band from 1 to {len(bands)}")
    if colour:
        raise ValueError(
            f"{name} is a colour image: if its colours encode heights, "
            "give encoding as terrarium or terrain-rgb"
        )
    if len(bands) > 1:
        raise ValueError(
            f"{name} has {len(bands)} bands: choose one by its number with layer, or keep a stack "
            "of tiles in a .zarr"
        )
    return int(bands[0])


def _describe(dataset: Any, cells: _GdalCells, options: DemOptions) -> Raster:
    address, name, band = cells.address, cells.name, cells.band
    if "complex" in dataset.dtypes[band - 1]:
        raise ValueError(f"{name} holds complex numbers: give an elevation grid as source")
    rows, columns = dataset.block_shapes[band - 1]
    if dataset.driver in _SEQUENTIAL or address.lower().endswith((".gz", ".zip")):
        rows, columns = max(1, _SEQUENTIAL_CELLS // dataset.width), dataset.width
    sign = -1 if dataset.tags(band).get("positive", "").lower() == "down" else 1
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
