"""Reading and exporting terrain as a competent user writes it, for a file of a known kind.

A reader gives float32 heights with NaN for voids, labelled with their coordinates and CRS. A
writer keeps the grid's place and scale, in the file or beside it.
"""

import json

import numpy as np
import pandas as pd
import rasterio
import rioxarray
import trimesh
import xarray as xr
from affine import Affine
from matplotlib import colormaps
from matplotlib.colors import LightSource
from PIL import Image
from rasterio.merge import merge

SPACING = 30
LOCAL = Affine.scale(SPACING, -SPACING)


def labelled(stored, transform=LOCAL, crs=None, nodata=None):
    heights = stored.astype(np.float32, copy=False)
    if nodata is not None:
        heights[stored == nodata] = np.nan
    coords = {
        "y": transform.f + transform.e * (np.arange(heights.shape[0]) + 0.5),
        "x": transform.c + transform.a * (np.arange(heights.shape[1]) + 0.5),
    }
    if crs is not None:
        coords["spatial_ref"] = (), 0, {"crs_wkt": crs.to_wkt()}
    return xr.DataArray(heights, coords, ("y", "x"))


def read_raster(path, **options):
    with rasterio.open(path, **options) as dataset:
        return labelled(dataset.read(1), dataset.transform, dataset.crs, dataset.nodata)


def read_rioxarray(path):
    with rioxarray.open_rasterio(path, masked=True) as raster:
        return raster[0].astype(np.float32, copy=False).load()


def read_xarray(path):
    with xr.open_dataset(path, engine="zarr" if path.suffix == ".zarr" else "h5netcdf") as dataset:
        return dataset["elevation"].load()


def read_srtm(path):
    south, west = int(path.name[1:3]), int(path.name[4:7])
    stored = np.fromfile(path, ">i2").reshape(3601, 3601)
    place = Affine(1 / 3600, 0, west - 1 / 7200, 0, -1 / 3600, south + 1 + 1 / 7200)
    return labelled(stored, place, rasterio.CRS.from_epsg(4326), -32768)


def read_ascii_grid(path):
    with rasterio.open(path) as dataset:
        stored = np.loadtxt(path, np.float32, skiprows=6)
        return labelled(stored, dataset.transform, dataset.crs, dataset.nodata)


def read_xyz(path):
    """For a full grid that is listed row by row."""
    x, y, z = (column.to_numpy() for _, column in pd.read_csv(path, sep=" ", header=None).items())
    width = int(np.argmax(y != y[0]))
    heights = z.astype(np.float32).reshape(-1, width)
    return xr.DataArray(heights, {"y": y[::width], "x": x[:width]}, ("y", "x"))


def read_tiles(paths):
    heights, transform = merge(paths, dtype="float32", nodata=np.nan)
    with rasterio.open(paths[0]) as dataset:
        return labelled(heights[0], transform, dataset.crs)


def _terrarium(red, green, blue):
    return labelled(red * np.float32(256) + green + blue / np.float32(256) - 32768)


def read_terrarium_pillow(path):
    return _terrarium(*np.moveaxis(np.asarray(Image.open(path)), -1, 0))


def read_terrarium_rasterio(path):
    with rasterio.open(path) as dataset:
        return _terrarium(*dataset.read())


def read_npy(path):
    return labelled(np.load(path))


def write_raster(heights, path, corner=(5e5, 5e6), **profile):
    transform = Affine(SPACING, 0, corner[0], 0, -SPACING, corner[1])
    rows, columns = heights.shape
    profile = {"crs": "EPSG:32633", "transform": transform, "dtype": heights.dtype} | profile
    with rasterio.open(path, "w", height=rows, width=columns, count=1, **profile) as dataset:
        dataset.write(heights[None])


def write_npy(heights, path):
    np.save(path, heights)
    path.with_suffix(".json").write_text(json.dumps({"spacing": SPACING}))


def write_heightmap(heights, path):
    low, high = float(heights.min()), float(heights.max())
    levels = ((heights - low) * (65535 / (high - low)) + 0.5).astype("<u2")
    if path.suffix == ".png":
        Image.fromarray(levels).save(path, compress_level=1)
    else:
        levels.tofile(path)
    path.with_suffix(".json").write_text(json.dumps({"range": [low, high], "spacing": SPACING}))


def write_picture(heights, path):
    shaded = LightSource().shade(heights, colormaps["terrain"], dx=SPACING, dy=SPACING)
    Image.fromarray((255 * shaded[..., :3]).astype(np.uint8)).save(path, compress_level=1)


def write_mesh(heights, path):
    """An open surface: the STL is not watertight. glTF gets normals and colours, as ours does."""
    rows, columns = np.indices(heights.shape)
    vertices = np.stack([columns * SPACING, heights, rows * SPACING], axis=-1).reshape(-1, 3)
    index = np.arange(heights.size).reshape(heights.shape)
    a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, :-1], index[1:, 1:]
    faces = np.stack([a, c, b, b, c, d], axis=-1).reshape(-1, 3)
    mesh = trimesh.Trimesh(vertices, faces, process=False)
    if path.suffix == ".glb":
        scaled = (heights.ravel() - heights.min()) / np.ptp(heights)
        mesh.visual.vertex_colors = colormaps["terrain"](scaled, bytes=True)
        mesh.export(path, include_normals=True)
    else:
        mesh.export(path)
