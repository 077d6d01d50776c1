import gc
import gzip
import re

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_array_equal
from PIL import Image

import terrain_pipeline as tp
from terrain_pipeline.dem import read
from tests.dem.forms import ascii_grid, netcdf, xyz

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


@pytest.mark.parametrize(
    "name", ["dem.tif", "dem.asc", "dem.bil", "dem.png", "dem.nc", "dem.npy", "4.nc", "dem.img"]
)
@pytest.mark.parametrize("kept", [0, 0.01, 0.7])
def test_file_cut_short_is_refused(heights, save, tmp_path, name, kept):
    path = tmp_path / name
    if name.endswith(".nc"):
        netcdf(path, {"z": (heights, {})}, engine="h5netcdf" if name == "4.nc" else "scipy")
    elif name == "dem.npy":
        np.save(path, heights)
    else:
        save(heights.astype(np.uint16), name, driver="ENVI" if name == "dem.img" else None)
    content = path.read_bytes()
    path.write_bytes(content[: int(kept * len(content))])
    with pytest.raises(OSError, match=f"{name} is (empty|cut short).*source"):
        tp.read_dem(path, spacing=30)


@pytest.mark.parametrize("order", ["little", "big"])
@pytest.mark.parametrize("layout", [{"blockysize": 16}, {"tiled": True, "blockxsize": 16}])
@pytest.mark.parametrize("bands", [1, 2])
def test_geotiff_of_any_layout_is_read_whole_or_refused(heights, save, order, layout, bands):
    heights = np.tile(heights, (2, 2))[:64, :64]
    heights[16:32] = np.nan  # blocks that a sparse file leaves out
    stored = np.stack([np.nan_to_num(heights, nan=-5)] * bands)
    profile = {"blockysize": 16, "nodata": -5, "sparse_ok": True, "endianness": order} | layout
    path = save(stored, **profile)
    assert_array_equal(tp.read_dem(path, layer=bands), heights)
    assert_array_equal(tp.read_dem(path, layer=bands, coarsen=5), heights[::5, ::5])
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(OSError, match="cut short"):
        tp.read_dem(path, layer=bands)


@pytest.mark.parametrize("layout", [{}, {"tiled": True, "blockxsize": 16}])
@pytest.mark.parametrize("order", ["little", "big"])
@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_geotiff_of_any_type_is_read_whole_or_refused(heights, save, layout, order, dtype):
    stored = heights[:32, :48].astype(dtype)
    path = save(stored, blockysize=16, endianness=order, **layout)
    assert_array_equal(tp.read_dem(path), stored)
    path.write_bytes(path.read_bytes()[:-2])
    with pytest.raises(OSError, match="cut short"):
        tp.read_dem(path)


def test_strips_out_of_order_are_put_in_order_and_each_is_checked(heights, save):
    path = save(np.zeros_like(heights), blockysize=10, sparse_ok=True)
    for top in (0, 20, 30, 10):
        with rasterio.open(path, "r+") as dataset:
            dataset.write(heights[top : top + 10], 1, window=((top, top + 10), (0, 50)))
    assert_array_equal(tp.read_dem(path), heights)
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(OSError, match="cut short"):
        tp.read_dem(path)


@pytest.mark.parametrize(
    ("name", "profile"), [("a.tif", {}), ("a.tif", {"tiled": True}), ("a.bil", {})]
)
def test_file_cut_after_it_was_opened_is_refused(heights, save, monkeypatch, name, profile):
    monkeypatch.setattr(read, "LAZY_CELLS", 10)
    dem = tp.read_dem(path := save(heights, name, **profile))
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(OSError, match="cut short"):
        dem.compute()


@pytest.mark.parametrize("change", [lambda b: b[:-30], lambda b: b[:900] + b"!!" + b[902:]])
def test_damaged_colour_tile_is_refused(tmp_path, change):
    colours = np.random.default_rng(0).integers(0, 256, (20, 20, 3), np.uint8)
    Image.fromarray(colours).save(path := tmp_path / "tile.png")
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(OSError, match="damaged"):
        tp.read_dem(path, encoding="terrarium", spacing=30)


def test_packed_text_cut_short_is_refused(heights, tmp_path):
    for name, text in (("dem.asc.gz", ascii_grid), ("dem.xyz.gz", xyz)):
        (tmp_path / name).write_bytes(gzip.compress(text(heights).encode())[:-40])
        with pytest.raises(OSError, match="cut short"):
            tp.read_dem(tmp_path / name)


def test_npy_with_a_broken_header_is_refused(heights, tmp_path):
    np.save(path := tmp_path / "dem.npy", heights)
    path.write_bytes(path.read_bytes().replace(b"}", b" ", 1))
    with pytest.raises(OSError, match="damaged"):
        tp.read_dem(path, spacing=30)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # from h5netcdf
def test_netcdf_saved_over_a_damaged_one_is_read_afresh(heights, tmp_path):
    whole = netcdf(tmp_path / "whole.nc", {"z": (heights[:30], {})}, engine="h5netcdf").read_bytes()
    first = netcdf(
        path := tmp_path / "dem.nc", {"z": (heights, {})}, engine="h5netcdf"
    ).read_bytes()
    refusals = []  # kept, as a notebook keeps its last
    for header in re.finditer(b"OHDR", first):
        at = header.end() + 30
        for content in (first[:at] + b"!!" + first[at + 2 :], first[:-4]):
            path.write_bytes(content)
            with pytest.raises(OSError, match=r"dem\.nc is cut short") as refusal:
                tp.read_dem(path)
            refusals.append(refusal)
        path.write_bytes(whole)
        assert_array_equal(tp.read_dem(path), heights[:30])
    assert refusals
    del refusals, refusal
    gc.collect()
