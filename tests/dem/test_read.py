import gzip
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import rasterio.shutil
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import terrain_pipeline as tp
from terrain_pipeline.dem.options import DemOptions
from terrain_pipeline.dem.sources import source_files
from tests.dem.forms import FEET, US_FOOT, ascii_grid, netcdf, xyz


def test_one_landscape_in_many_forms_has_the_same_statistics(heights, save, tmp_path):
    (tmp_path / "dem.asc").write_text(ascii_grid(heights))
    (tmp_path / "dem.xyz").write_text(xyz(heights))
    np.save(tmp_path / "dem.npy", np.asfortranarray(heights.astype(">f8")))
    forms = [
        tp.read_dem(save(heights)),
        tp.read_dem(save(heights, "cog.tif", driver="COG")),
        tp.read_dem(save(heights, "raw.bil", driver="EHdr")),
        tp.read_dem(tmp_path / "dem.asc"),
        tp.read_dem(tmp_path / "dem.xyz"),
        tp.read_dem(tmp_path / "dem.npy", spacing=30),
        tp.read_dem(netcdf(tmp_path / "classic.nc", {"z": (heights, {})})),
        tp.read_dem(netcdf(tmp_path / "km.nc", {"z": (heights, {})}, "km", 0.03, "h5netcdf")),
        tp.read_dem(save(heights[::-1], "south_up.tif", step=(30, 30))),
        tp.read_dem(save(heights[:, ::-1], "mirrored.tif", step=(-30, -30))),
        tp.read_dem(save(heights / US_FOOT, "feet.tif", **FEET), z_unit="us-ft"),
    ]
    expected = tp.measure(xr.DataArray(heights, forms[3].coords))
    for dem in forms:
        assert_allclose(dem, heights, rtol=2e-7)
        # A projection's scale differs from 1 by up to 0.04%.
        assert_allclose(tp.ground_spacing(dem), 30, rtol=5e-4)
        found = tp.measure(dem)
        for name in expected:
            assert_allclose(found[name], expected[name], rtol=1e-3, err_msg=name)


def test_packed_files_read_as_plain(heights, save, tmp_path):
    (tmp_path / "dem.asc.gz").write_bytes(gzip.compress(ascii_grid(heights).encode()))
    with zipfile.ZipFile(tmp_path / "dem.zip", "w") as archive:
        archive.write(save(heights), "dem.tif")
    for name in ("dem.asc.gz", "dem.zip"):
        assert_array_equal(tp.read_dem(tmp_path / name), heights)


@pytest.mark.parametrize(
    ("source", "options", "error", "message"),
    [
        ("absent.tif", {}, FileNotFoundError, "no file matches absent.tif"),
        ("notes.txt", {}, OSError, "not a raster"),
        (".", {}, ValueError, "is a folder"),
        ([], {}, ValueError, "source: give a path"),
        ("sample:jackboro", {}, ValueError, "did you mean 'sample:jacksboro'"),
        ("dem.tif", {"encoding": "terrarium"}, ValueError, "leave out encoding"),
        ("dem.tif", {"crs": "mars"}, ValueError, "no known CRS"),
        ("dem.tif", {"z_unit": "cubits"}, ValueError, "z_unit: 'cubits'"),
        ("dem.tif", {"coarsen": 0}, ValueError, "coarsen"),
        ("dem.tif", {"spacing": -1}, ValueError, "spacing"),
        ("dem.tif", {"bounds": (1, 2, 3)}, ValueError, "four numbers"),
        ("dem.tif", {"bounds": (1, 5, 3, 4)}, ValueError, "encloses nothing"),
        ("dem.tif", {"bounds": (1, 2, 3, 4)}, ValueError, "miss the source"),
        ("dem.tif", {"bounds": (5e5, 4e6, 6e5, 5e6)}, ValueError, "give bounds_crs"),
    ],
)
def test_bad_input_names_the_way_out(heights, save, monkeypatch, source, options, error, message):
    monkeypatch.chdir(save(heights).parent)
    Path("notes.txt").write_text("The survey was in May.\n")
    with pytest.raises(error, match=message):
        tp.read_dem(source, **options)


def test_source_files_include_headers_and_the_tiles_of_a_vrt(heights, save, tmp_path):
    rasterio.shutil.copy(
        save(heights, "raw.bil", driver="EHdr"), tmp_path / "all.vrt", driver="VRT"
    )
    files = source_files(DemOptions.parse({"source": tmp_path / "all.vrt"}))
    assert {file.name for file in files} >= {"all.vrt", "raw.bil", "raw.hdr", "raw.prj"}


def test_sample_is_in_tennessee_and_loads_neither_matplotlib_nor_gdal():
    dem = pickle.loads(pickle.dumps(tp.read_dem("sample:jacksboro")))
    assert_allclose((dem.y.mean(), dem.x.mean()), (36.59, -84.25), atol=0.01)
    assert_allclose(tp.ground_spacing(dem), (92.5, 74.6), atol=0.1)
    code = (
        "import sys, terrain_pipeline as tp; tp.read_dem('sample:jacksboro'); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"matplotlib", "rasterio"} & set(modules)
