"""Reading and exporting terrain as a competent user writes it with rasterio, Pillow and trimesh."""

import json

import numpy as np
import rasterio
import trimesh
from affine import Affine
from matplotlib import colormaps
from matplotlib.colors import LightSource
from PIL import Image
from rasterio.merge import merge

SPACING = 30


def read_raster(path):
    with rasterio.open(path) as dataset:
        heights = dataset.read(1, masked=True).astype(np.float32).filled(np.nan)
        return heights, dataset.transform, dataset.crs


def read_tiles(paths):
    return merge(paths, dtype="float32", nodata=np.nan)


def read_terrarium(path):
    red, green, blue = np.moveaxis(np.asarray(Image.open(path), np.float32), -1, 0)
    return red * 256 + green + blue / 256 - 32768


def write_raster(heights, path, corner=(5e5, 5e6), **profile):
    transform = Affine(SPACING, 0, corner[0], 0, -SPACING, corner[1])
    rows, columns = heights.shape
    profile = {"crs": "EPSG:32633", "transform": transform, "dtype": heights.dtype} | profile
    with rasterio.open(path, "w", height=rows, width=columns, count=1, **profile) as dataset:
        dataset.write(heights, 1)


def write_heightmap(heights, path):
    low, high = float(heights.min()), float(heights.max())
    levels = np.round((heights - low) / (high - low) * 65535).astype("<u2")
    if path.suffix == ".png":
        Image.fromarray(levels).save(path)
    else:
        levels.tofile(path)
    path.with_suffix(".json").write_text(json.dumps({"range": [low, high], "spacing": SPACING}))


def write_picture(heights, path):
    shaded = LightSource().shade(heights, colormaps["terrain"], dx=SPACING, dy=SPACING)
    Image.fromarray((255 * shaded[..., :3]).astype(np.uint8)).save(path)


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
