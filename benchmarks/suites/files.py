"""Each reader and export on one core, beside the library under it used plainly.

Ours also check the file, label the heights, and write aside before renaming, which costs a few
milliseconds a file. Where both sides spend their time in the same library, it is the limit and no
peer, so the row has no target. Shaded relief, OBJ and STL are our own work, and have one.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr
from affine import Affine
from PIL import Image

import terrain_pipeline as tp
from benchmarks.baselines import plain_files as plain
from benchmarks.features import discarding
from benchmarks.processes import scratch
from benchmarks.timing import Row, race
from terrain_pipeline.export.files import write

SMALL, LARGE = 257, 3601
# Text, pictures and meshes take tens of times as long for each cell.
BULKY = 513
OWN_WORK = {"write shaded relief", "write OBJ", "write STL"}


def rows() -> Iterator[Row]:
    small, large, bulky = (tp.generate("diamond_square", size=n) for n in (SMALL, LARGE, BULKY))
    with scratch() as folder:
        yield from reading_rows(large, bulky, folder)
        yield from export_rows(large, bulky, folder)
        (path,) = write(small, folder / "small.tif")
        ours, theirs = partial(tp.read_dem, path), partial(plain.read_raster, path)
        yield row("read GeoTIFF", small, ours, "rasterio", theirs)
        yield next(export_rows(small, small, folder))
        ours, theirs = (partial(f, folder / "cog.tif") for f in (tp.read_dem, plain.read_raster))
        mine, other = race(ours, theirs, repeats=3, cores=2)
        yield Row(f"read COG, {LARGE} a side, on 2 cores", mine, "rasterio", other)


def row(job, tile, ours, peer, theirs) -> Row:
    mine, other = race(ours, theirs, repeats=15 if len(tile) == SMALL else 3)
    return Row(f"{job}, {len(tile)} a side", mine, peer, other, 2 if job in OWN_WORK else None)


def reading_rows(tile: xr.DataArray, bulky: xr.DataArray, folder: Path) -> Iterator[Row]:
    heights, whole = tile.values, tile.values.astype(np.int16)
    forms = {
        "GeoTIFF": ("a.tif", heights, {"nodata": -9999}),
        "COG": ("cog.tif", heights, {"driver": "COG", "nodata": -9999}),
        "BIL": ("a.bil", whole, {"driver": "EHdr", "nodata": -32768}),
        "ASCII grid": ("a.asc", bulky.values, {"nodata": -9999}),
        "XYZ": ("a.xyz", bulky.values, {}),
    }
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

    code = ((bulky.values.astype(np.float64) + 32768) * 256).astype(">u4")
    Image.fromarray(code[..., None].view(np.uint8)[..., 1:]).save(path := folder / "rgb.png")
    ours = partial(tp.read_dem, path, encoding="terrarium", spacing=30)
    yield row("read Terrarium PNG", bulky, ours, "Pillow", partial(plain.read_terrarium, path))

    np.save(path := folder / "read.npy", heights)
    ours = partial(tp.read_dem, path, spacing=30)
    yield row("read .npy", tile, ours, "NumPy", partial(np.load, path))


def _into(writer, name: str, folder: Path) -> None:
    writer(folder / name)


def export_rows(tile: xr.DataArray, bulky: xr.DataArray, folder: Path) -> Iterator[Row]:
    jobs = {
        "GeoTIFF": (".tif", tile, "rasterio", plain.write_raster),
        "NetCDF": (".nc", tile, "xarray", lambda _, path: tile.to_netcdf(path, engine="h5netcdf")),
        ".npy": (".npy", tile, "NumPy", lambda heights, path: np.save(path, heights)),
        ".r16": (".r16", tile, "NumPy", plain.write_heightmap),
        "16-bit PNG": (".png", bulky, "Pillow", plain.write_heightmap),
        "shaded relief": (".png", bulky, "matplotlib and Pillow", plain.write_picture),
        "glTF": (".glb", bulky, "trimesh", plain.write_mesh),
        "OBJ": (".obj", bulky, "trimesh", plain.write_mesh),
        "STL": (".stl", bulky, "trimesh", plain.write_mesh),
    }
    for name, (extension, terrain, peer, function) in jobs.items():
        heightmap = function is plain.write_heightmap
        ours = partial(write, terrain, heightmap=heightmap)
        ours, theirs = (
            discarding(folder, partial(_into, writer, f"terrain{extension}"))
            for writer in (ours, partial(function, terrain.values))
        )
        yield row(f"write {name}", terrain, ours, peer, theirs)
