"""Rasters in any format that GDAL reads."""

import codecs
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.session import DummySession

from terrain_pipeline.dem.locations import is_url, short_name
from terrain_pipeline.dem.options import DemOptions
from terrain_pipeline.dem.raster import Axis, Heights, Raster, as_heights
from terrain_pipeline.grid.crs import LONGITUDE_LATITUDE
from terrain_pipeline.grid.units import metres_in
from terrain_pipeline.validation import unknown

_SETTINGS = {
    # A VRT may point into a cloud store. Unsigned requests look for no credentials, whether on
    # this machine or at a metadata address. Settings do not reach threads of GDAL's own.
    "AWS_NO_SIGN_REQUEST": "YES",
    "GS_NO_SIGN_REQUEST": "YES",
    "AZURE_NO_SIGN_REQUEST": "YES",
    "VRT_NUM_THREADS": "1",
    "GDAL_HTTP_MAX_RETRY": "3",
    "GDAL_HTTP_RETRY_DELAY": "0.5",
    "GDAL_HTTP_CONNECTTIMEOUT": "30",
    "GDAL_HTTP_LOW_SPEED_TIME": "60",
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
    "GTIFF_REPORT_COMPD_CS": "YES",  # the vertical CRS gives the unit of the heights
    "AAIGRID_DATATYPE": "Float64",  # as integers, a grid with no decimal point reads nan as 0
    "GDAL_ONE_BIG_READ": "NO",  # otherwise the missing end of a raw file reads as zeros
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",  # and so does that of a PNG
    "CPL_VSIL_GZIP_WRITE_PROPERTIES": "NO",
}
# The metres in a step of red, green and blue, and the height of black.
_ENCODINGS = {
    "terrarium": ((256, 1, 1 / 256), -32768),
    "terrain-rgb": ((6553.6, 25.6, 0.1), -10000),
}
# To reach a row of these, GDAL reads all the rows before it.
_SEQUENTIAL = {"AAIGrid", "GRASSASCIIGrid", "GSAG", "PNG", "USGSDEM", "XYZ"}
_SEQUENTIAL_CELLS = 2**25
_HEIGHT_NAMES = {"elevation", "z", "height", "dem", "topo", "altitude"}


def environment(**settings: str) -> Any:
    """The context for every use of GDAL."""
    return rasterio.Env(session=DummySession(), **_SETTINGS, **settings)


@contextmanager
def _opened(address: str, name: str) -> Iterator[Any]:
    # A missing spacing gets an error of our own. `catch_warnings` would not be safe in threads.
    warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module="rasterio")
    remote = "/vsicurl/" in address
    try:
        with (
            environment(**{"GDAL_DISABLE_READDIR_ON_OPEN": "TRUE"} if remote else {}),
            rasterio.open(address) as dataset,
        ):
            yield dataset
    except RasterioError as error:
        cause = str(error.__cause__ or error).replace(address, name).rstrip(".")
        raise OSError(
            f"{name} is cut short, damaged{', unreachable' * remote} or not a raster ({cause}): "
            "give as source a whole elevation grid, such as a GeoTIFF"
        ) from None


def _address(location: str) -> str:
    """GDAL's name for the bytes of a file or URL."""
    name = short_name(location).lower()
    address = f"/vsicurl/{location}" if is_url(location) else location
    if name.endswith((".gz", ".zip")) and ".hgt." not in name:
        return f"/vsi{'gzip' if name.endswith('.gz') else 'zip'}/{address}"
    return f"/vsisubfile/3,{address}" if _start(location).startswith(codecs.BOM_UTF8) else address


def _start(location: str) -> bytes:
    if is_url(location) or Path(location).is_dir():
        return b""
    with Path(location).open("rb") as file:
        return file.read(4)


@dataclass(frozen=True)
class _GdalCells:
    """Opens the file for each window, so threads and processes share nothing, not even a cache."""

    address: str
    name: str
    band: int
    encoding: str | None
    voids: tuple[float, ...]

    def read(self, rows: slice, columns: slice) -> Heights:
        window = (rows.start, rows.stop), (columns.start, columns.stop)
        with _opened(self.address, self.name) as dataset:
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
    name, address = short_name(location), _address(location)
    if _start(location) in (b"CDF\x01", b"CDF\x02"):
        _check_classic_netcdf(location)
    with _opened(address, name) as dataset:
        if dataset.count:
            raster = _describe(dataset, address, name, options, voids)
        else:
            address = _variable(_subdatasets(dataset), name, options.layer)
            with _opened(address, name) as variable:
                chosen = options.model_copy(update={"layer": None})
                raster = _describe(variable, address, name, chosen, voids)
    if raster.crs is None and (projection := _projection_file(location)):
        return replace(raster, crs=projection.read_text("utf-8-sig", "replace").strip() or None)
    return raster


def companions(location: str) -> list[Path]:
    """The local files that GDAL reads for this one: headers, projections, a VRT's tiles."""
    with _opened(_address(location), short_name(location)) as dataset:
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


def _check_classic_netcdf(location: str) -> None:
    """The netCDF library reads the missing end of a classic file as zeros. SciPy's does not."""
    from scipy.io import netcdf_file

    with Path(location).open("rb") as file:
        try:
            netcdf_file(file, mmap=True).close()
        except (ValueError, TypeError, IndexError):
            raise OSError(
                f"{short_name(location)} is cut short or damaged: give a whole copy as source"
            ) from None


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
        raise ValueError(f"{name} has {len(bands)} bands: choose one by its number with layer")
    return int(bands[0])


def _describe(
    dataset: Any, address: str, name: str, options: DemOptions, voids: tuple[float, ...]
) -> Raster:
    band = _band(dataset, name, options.encoding, options.layer)
    if "complex" in dataset.dtypes[band - 1]:
        raise ValueError(f"{name} holds complex numbers: give an elevation grid as source")
    if not options.encoding and (declared := dataset.nodatavals[band - 1]) is not None:
        voids += (declared,)
    rows, columns = dataset.block_shapes[band - 1]
    if dataset.driver in _SEQUENTIAL or address.lower().endswith((".gz", ".zip")):
        rows, columns = max(1, _SEQUENTIAL_CELLS // dataset.width), dataset.width
    sign = -1 if dataset.tags(band).get("positive", "").lower() == "down" else 1
    crs, metres = (dataset.crs.to_wkt() if dataset.crs else None), None
    if crs is None and dataset.driver == "netCDF":
        crs, metres = _netcdf_axes(dataset.tags())
    return Raster(
        name,
        _GdalCells(address, name, band, options.encoding, voids),
        dataset.shape,
        axes=_axes(dataset, name, options, metres or 1),
        crs=crs,
        unit="m" if options.encoding else dataset.units[band - 1],
        scale=sign * dataset.scales[band - 1],
        offset=sign * dataset.offsets[band - 1],
        block=(rows, columns),
        in_metres=metres is not None,
        sentinels=dataset.driver != "PNG" or bool(options.encoding),
    )


def _netcdf_axes(tags: dict[str, str]) -> tuple[str | None, float | None]:
    """The CRS, or else the metres in a unit, that the coordinates' attributes imply."""
    tags = {key.lower(): value.lower() for key, value in tags.items()}
    units = [tags.get(f"{axis}#units", "") for axis in ("x", "lon", "longitude", "easting")]
    if any(unit.startswith("degree") for unit in units):
        return LONGITUDE_LATITUDE, None
    return None, next(filter(None, map(metres_in, units)), None)


def _axes(dataset: Any, name: str, options: DemOptions, unit: float) -> tuple[Axis, Axis] | None:
    dx, x_skew, left, y_skew, dy, top = (unit * term for term in tuple(dataset.transform)[:6])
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
