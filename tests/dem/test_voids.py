import numpy as np
import pytest
import rasterio
from numpy.testing import assert_array_equal

import terrain_pipeline as tp
from terrain_pipeline.dem import raster


@pytest.mark.parametrize(
    ("void", "dtype", "declared"),
    [
        (-3.4028235e38, "float32", -3.4028234663852886e38),
        (-3.4e38, "float32", -3.4028234663852886e38),
        (-1.7e308, "float64", None),
        (np.inf, "float32", None),
        (32767, "int16", 32767),
        (32767, "int16", None),
        (0, "int16", 0),
        (-32768, "int16", None),
        (-32768, "float32", -9999),
        (-9999, "float32", None),
        (65535, "uint16", None),
    ],
)
def test_voids_are_nan(heights, save, void, dtype, declared):
    stored = heights.astype(dtype)
    expected = stored.astype(np.float32)
    for voids in (np.s_[:5, :7], np.s_[20, 30], np.s_[-1]):
        stored[voids], expected[voids] = void, np.nan
    assert_array_equal(tp.read_dem(save(stored, nodata=declared)), expected)


def test_minus_9999_is_real_in_a_trench_and_a_void_on_an_abyssal_plain(heights, save):
    trench, plain = heights - heights[9, 9] - 9999, heights - 6000
    plain[9, 9] = -9999
    assert_array_equal(tp.read_dem(save(trench)), trench)
    assert (
        tp.read_dem(save(trench), bounds=(500280, 4999700, 500290, 4999720), bounds_crs=32633)
        == -9999
    )
    assert np.argwhere(np.isnan(tp.read_dem(save(plain)).values)).tolist() == [[9, 9]]


def test_zeros_are_kept_unless_named(heights, save):
    heights[:10], heights[-1] = 0, -1
    path = save(heights, nodata=-1)
    assert tp.read_dem(path).isnull().sum() == 50
    assert tp.read_dem(path, nodata=0).isnull().sum() == 550


def test_voids_are_found_in_each_run_of_rows_and_through_a_mask(heights, save, monkeypatch):
    monkeypatch.setattr(raster, "_RUN_CELLS", 100)
    stored = heights.copy()
    stored[1, 1], stored[20, 2], stored[39, 3] = -5, -9999, np.inf
    heights[1, 1] = heights[20, 2] = heights[39, 3] = heights[9] = np.nan
    with rasterio.open(path := save(stored, nodata=-5), "r+") as dataset:
        dataset.write_mask(np.indices(heights.shape)[0] != 9)
    assert_array_equal(tp.read_dem(path), heights)


def test_blocks_that_a_sparse_file_leaves_out_take_the_nodata_beside_it(heights, save, tmp_path):
    heights[:10] = 0
    path = save(heights, blockysize=10, sparse_ok=True)
    band = '<PAMRasterBand band="1"><NoDataValue>-5</NoDataValue></PAMRasterBand>'
    (tmp_path / "dem.tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    assert_array_equal(tp.read_dem(path), np.where(heights == 0, np.nan, heights))
