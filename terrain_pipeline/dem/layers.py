"""Choose the variable and the band that hold the heights, in a file that GDAL has opened."""

from typing import Any

from rasterio.enums import ColorInterp

from terrain_pipeline.validation import unknown

_HEIGHT_NAMES = {"elevation", "z", "height", "dem", "topo", "altitude"}


def variable_address(dataset: Any, name: str, layer: str | int | None) -> str:
    """GDAL's own name for the variable, which keeps the quotes that a path with a colon needs."""
    tags = dataset.tags(ns="SUBDATASETS")
    addresses = [address for key, address in tags.items() if key.endswith("_NAME")]
    variables = {address.rpartition(":")[2].strip("/"): str(address) for address in addresses}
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


def band_number(dataset: Any, name: str, encoding: str | None, layer: str | int | None) -> int:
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
