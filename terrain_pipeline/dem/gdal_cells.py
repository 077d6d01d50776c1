"""Windows of a raster through GDAL."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from terrain_pipeline.dem.access import opened
from terrain_pipeline.dem.raster import Heights

# A colour is a number of 24 bits: the one that stands for 0 m, and how many make a metre.
_ENCODINGS = {"terrarium": (2**23, 256), "terrain-rgb": (100_000, 10)}


@dataclass(frozen=True)
class GdalCells:
    """Opens the file for each window, so threads and processes share nothing, not even a cache."""

    address: str
    name: str
    driver: str
    band: int
    encoding: str | None
    masked: bool
    stored_order: bool
    """Whether to keep GDAL from turning a NetCDF variable upside down."""

    def read(self, rows: slice, columns: slice, out: Heights) -> None:
        window = (rows.start, rows.stop), (columns.start, columns.stop)
        # Five sixths of the time to open a GeoTIFF go on its CRS. Nodata may be in the .aux.xml.
        options = {"GEOREF_SOURCES": "PAM"} if self.driver == "GTiff" else {}
        with opened(self.address, self.name, self.stored_order, **options) as dataset:
            if self.encoding:
                _decode(dataset, window, self.encoding, out)
            elif dataset.dtypes[self.band - 1] == "float32" and out.strides[1] == out.itemsize:
                dataset.read(self.band, window=window, out=out)
            else:  # NumPy converts faster than GDAL
                out[...] = dataset.read(self.band, window=window)
            if self.masked:
                out[dataset.read_masks(self.band, window=window) == 0] = np.nan


def _decode(dataset: Any, window: Any, encoding: str, out: Heights) -> None:
    if dataset.count == 1:
        palette = np.array(list(dataset.colormap(1).values()))
        table = np.where(palette[:, 3] > 0, palette[:, :3] @ (65536, 256, 1), np.nan)
        out[...] = table[dataset.read(1, window=window)]
    else:
        out[...], *lower = dataset.read(window=window)[:3]
        for channel in lower:
            out *= 256
            out += channel
    zero, steps = _ENCODINGS[encoding]
    out -= zero
    out /= steps
