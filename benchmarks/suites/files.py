"""Each reader and export on one core, beside the library under it used plainly.

Ours also check the file, label the heights, and write aside before renaming, which costs a few
milliseconds a file. These rows have no target: they show that cost.
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr
from affine import Affine
from PIL import Image

import terrain_pipeline as tp
from benchmarks.baselines import plain_files as plain
from benchmarks.timing import Row, race
from terrain_pipeline.export.files import write

SMALL, LARGE = 257, 3601
# Text and meshes take tens of bytes a cell.
LARGE_BULKY = 1025


def rows() -> Iterator[Row]:
    for side, bulky in ((SMALL, SMALL), (LARGE, LARGE_BULKY)):
        with tempfile.TemporaryDirectory() as folder:
            tiles = (tp.generate("diamond_square", size=size) for size in (side, bulky))
            arguments = (*tiles, Path(folder))
            yield from reading_rows(*arguments)
            yield from export_rows(*arguments)


def row(job, tile, ours, peer, theirs) -> Row:
    mine, other = race(ours, theirs, repeats=7 if len(tile) == SMALL else 2)
    return Row(f"{job}, {len(tile)} a side", mine, peer, other)


def reading_rows(tile: xr.DataArray, bulky: xr.DataArray, folder: Path) -> Iterator[Row]:
    heights, whole = tile.values, tile.values.astype(np.int16)
    forms = {
        "GeoTIFF": ("a.tif", heights, {"nodata": -9999}),
        "COG": ("cog.tif", heights, {"driver": "COG", "nodata": -9999}),
        "BIL": ("a.bil", whole, {"driver": "EHdr", "nodata": -32768}),
        "ASCII grid": ("a.asc", bulky.values, {"nodata": -9999}),
        "XYZ": ("a.xyz", bulky.values, {}),
    }
    if len(tile) == LARGE:
        place = Affine(1 / 3600, 0, 7 - 1 / 7200, 0, -1 / 3600, 47 + 1 / 7200)
        forms["SRTM"] = ("N46E007.hgt", whole, {"crs": "EPSG:4326", "transform": place})
    for name, (file, values, profile) in forms.items():
        plain.write_raster(values, path := folder / file, **profile)
        ours, theirs = partial(tp.read_dem, path), partial(plain.read_raster, path)
        yield row(f"read {name}", values, ours, "rasterio", theirs)

    (path,) = write(tile, folder / "read.nc")
    ours, theirs = partial(tp.read_dem, path), partial(plain.read_raster, path)
    yield row("read NetCDF", tile, ours, "rasterio", theirs)

    half, paths = len(tile) // 2, []
    for top, left in ((0, 0), (0, half), (half, 0), (half, half)):
        paths.append(folder / f"{top}_{left}.tif")
        corner = 5e5 + left * plain.SPACING, 5e6 - top * plain.SPACING
        plain.write_raster(heights[top : top + half + 1, left : left + half + 1], paths[-1], corner)
    ours, theirs = partial(tp.read_dem, paths), partial(plain.read_tiles, paths)
    yield row("read four tiles", tile, ours, "rasterio.merge", theirs)

    code = ((heights.astype(np.float64) + 32768) * 256).astype(">u4")
    Image.fromarray(code[..., None].view(np.uint8)[..., 1:]).save(path := folder / "rgb.png")
    ours = partial(tp.read_dem, path, encoding="terrarium", spacing=30)
    yield row("read Terrarium PNG", tile, ours, "Pillow", partial(plain.read_terrarium, path))

    np.save(path := folder / "read.npy", heights)
    ours = partial(tp.read_dem, path, spacing=30)
    yield row("read .npy", tile, ours, "NumPy", partial(np.load, path))


def export_rows(tile: xr.DataArray, bulky: xr.DataArray, folder: Path) -> Iterator[Row]:
    jobs = {
        "GeoTIFF": (".tif", tile, "rasterio", plain.write_raster),
        "NetCDF": (".nc", tile, "xarray", lambda _, path: tile.to_netcdf(path, engine="h5netcdf")),
        ".npy": (".npy", tile, "NumPy", lambda heights, path: np.save(path, heights)),
        ".r16": (".r16", tile, "NumPy", plain.write_heightmap),
        "16-bit PNG": (".png", tile, "Pillow", plain.write_heightmap),
        "shaded relief": (".png", tile, "matplotlib and Pillow", plain.write_picture),
        "glTF": (".glb", bulky, "trimesh", plain.write_mesh),
        "OBJ": (".obj", bulky, "trimesh", plain.write_mesh),
        "STL": (".stl", bulky, "trimesh", plain.write_mesh),
    }
    for name, (extension, terrain, peer, function) in jobs.items():
        heightmap = function is plain.write_heightmap
        ours = partial(write, terrain, folder / f"ours{extension}", True, heightmap=heightmap)
        theirs = partial(function, terrain.values, folder / f"theirs{extension}")
        yield row(f"write {name}", terrain, ours, peer, theirs)
