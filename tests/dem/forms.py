"""Heights in the forms that the `save` fixture does not write."""

import numpy as np
import xarray as xr

US_FOOT = 1200 / 3937
DEGREES = {"crs": "EPSG:4326", "step": (-0.001, 0.001), "corner": (60.02, 10)}
FEET = {"crs": "EPSG:2286", "step": (-30 / US_FOOT, 30 / US_FOOT), "corner": (5e5, 1.6e6)}


def ascii_grid(heights, header="xllcorner 1000\nyllcorner 2000\ncellsize 30"):
    rows = (" ".join(f"{value:g}" for value in row) for row in heights)
    return "\n".join([f"ncols {heights.shape[1]}", f"nrows {len(heights)}", header, *rows, ""])


def xyz(heights, separator=" "):
    rows = (
        (1015 + 30 * column, 3185 - 30 * row, value)
        for (row, column), value in np.ndenumerate(heights)
    )
    return "".join(separator.join(map(str, row)) + "\n" for row in [("x", "y", "z"), *rows])


def netcdf(path, variables, units="m", step=30, engine="scipy"):
    """Rows run north, as is the custom."""
    rows, columns = next(iter(variables.values()))[0].shape
    axes = {"y": ("y", np.arange(rows) * step), "x": ("x", np.arange(columns) * step)}
    names = {"y": "degrees_north", "x": "degrees_east"} if units == "degrees" else {}
    coords = {
        dim: (*axis, {"units": names.get(dim, units), "axis": dim.upper()})
        for dim, axis in axes.items()
    }
    data = {name: (("y", "x"), values[::-1], attrs) for name, (values, attrs) in variables.items()}
    xr.Dataset(data, coords).to_netcdf(path, engine=engine)
    return path
