import zipfile

import numpy as np
import pytest
import rasterio
import rioxarray  # noqa: F401
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import terrain_pipeline as tp
from tests.dem.forms import DEGREES


def test_srtm_is_placed_by_its_name_and_cannot_overflow(tmp_path):
    stored = np.full((1201, 1201), 20000, ">i2")
    stored[0, :2] = -20000, -32768
    with zipfile.ZipFile(tmp_path / "S01W010.hgt.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("S01W010.hgt", stored.tobytes())
    dem = tp.read_dem(tmp_path / "S01W010.hgt.zip")
    assert_allclose((dem.y[0], dem.x[0]), (0, -10), atol=1e-9)
    assert_array_equal(dem[1, :3].values - dem[0, :3].values, [40000, np.nan, 0])


def test_rioxarray_sees_the_files_own_place(heights, save):
    dem = tp.read_dem(save(heights, **DEGREES))
    assert dem.rio.crs.to_epsg() == 4326
    assert dem.rio.transform().almost_equals(Affine(0.001, 0, 10, 0, -0.001, 60.02))
    assert_allclose(tp.ground_spacing(dem), (111.41, 55.80), rtol=1e-4)


def test_pixel_is_point_puts_the_first_centre_on_the_tie_point(heights, save):
    with rasterio.open(path := save(heights), "r+") as dataset:
        dataset.update_tags(AREA_OR_POINT="Point")
    with Image.open(path) as image:
        tie_point, keys = image.tag_v2[33922][3:5], image.tag_v2[34735]
    dem = tp.read_dem(path)
    assert keys[keys.index(1025) + 3] == 2
    assert (dem.x[0], dem.y[0]) == tie_point


def test_small_cells_with_no_crs_may_be_degrees(heights, save):
    path = save(heights, **DEGREES | {"crs": None})
    with pytest.raises(ValueError, match=r"may be degrees: give crs .* or spacing"):
        tp.read_dem(path)
    assert tp.ground_spacing(tp.read_dem(path, crs=4326))[1] == pytest.approx(55.8, abs=0.01)
    assert tp.ground_spacing(tp.read_dem(path, spacing=(2, 3), coarsen=2)) == (4, 6)


def test_metres_under_a_geographic_crs_are_refused(heights, save):
    with pytest.raises(ValueError, match="not the degrees"):
        tp.read_dem(save(heights, crs="EPSG:4326"))


def test_rotated_grid_is_never_resampled(heights, save):
    path = save(heights, transform=Affine.rotation(20) @ Affine.scale(30, -30))
    with pytest.raises(ValueError, match=r"rotated.*give spacing"):
        tp.read_dem(path)
    assert_array_equal(tp.read_dem(path, spacing=30), heights)
