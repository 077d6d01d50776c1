import numpy as np
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter

import terrain_pipeline as tp
from benchmarks.baselines import numpy_hurst

HURSTS = [0.1, 0.3, 0.5, 0.7, 0.9]


@pytest.fixture(scope="module")
def exact():
    return tp.generate("fbm_exact", size=129, hurst=HURSTS, seed=range(160))


def scores(tiles):
    found = tp.measure(tiles)
    error = found.hurst_estimate - found.hurst
    return found, error, (abs(error) < 1.96 * found.hurst_error).mean()


def test_error_is_near_the_bound_and_honestly_stated(exact):
    found, error, covered = scores(exact)
    assert np.sqrt((error**2).mean()) < 0.0084
    assert abs(error.mean("seed")).max() < 0.002
    assert 0.92 < covered < 0.98
    assert found.power_law.mean() > 0.95
    np.testing.assert_allclose(found.fractal_dimension, 3 - found.hurst_estimate)


def test_spectral_slope_is_corrected_for_aliasing(exact):
    slopes = tp.measure(exact, "spectral_slope").spectral_slope.mean("seed")
    np.testing.assert_allclose(slopes, 2 * np.array(HURSTS) + 2, atol=0.02)


@pytest.mark.parametrize("block", [1, 16])
def test_voids_leave_no_bias(exact, block):
    tiles = exact.isel(seed=slice(60))
    holes = np.random.default_rng(block).random((60, 129, 129)) < 0.2
    at = np.arange(129) // block
    found, error, covered = scores(tiles.where(~holes[:, at[:, None], at]))
    assert abs(error.mean("seed")).max() < 0.005
    assert 0.91 < covered < 0.99
    assert abs((found.spectral_slope - 2 * found.hurst - 2).mean()) < 0.1


def test_estimate_agrees_with_the_same_estimator_in_numpy(exact):
    tiles = exact.isel(seed=0)
    expected = [numpy_hurst.hurst_estimate(tile) for tile in tiles.values]
    np.testing.assert_allclose(tp.measure(tiles).hurst_estimate, expected, atol=5e-4)


def test_profiles_are_measured_as_honestly():
    found, error, covered = scores(tp.generate("fbm_1d", size=1025, hurst=HURSTS, seed=range(200)))
    assert abs(error.mean("seed")).max() < 0.007
    assert 0.92 < covered < 0.98
    assert found.power_law.mean() > 0.95
    assert abs((found.spectral_slope - 2 * found.hurst - 1).mean("seed")).max() < 0.04
    assert abs((found.fractal_dimension - (2 - found.hurst)).mean()) < 0.005


def test_cells_need_not_be_square(exact):
    found, error, covered = scores(exact.isel(y=slice(None, None, 2)))
    assert abs(error.mean("seed")).max() < 0.003
    assert 0.92 < covered < 0.98
    assert abs((found.spectral_slope - 2 * found.hurst - 2).mean("seed")).max() < 0.04


def test_stretched_terrain_keeps_its_exponent(exact):
    found = tp.measure(exact.sel(hurst=0.5).values[:, ::3])
    assert found.hurst_estimate.mean() == pytest.approx(0.5, abs=0.005)


def test_smooth_terrain_is_not_clipped_and_has_no_dimension(exact):
    found = tp.measure(gaussian_filter(exact.sel(hurst=0.7).values[:8], (0, 1, 1)))
    assert (found.hurst_estimate > 1.2).all()
    assert found.fractal_dimension.isnull().all()
    assert not found.power_law.any()


def test_white_noise_has_no_persistence():
    noise = np.random.default_rng(0).normal(size=(16, 257, 257)).astype(np.float32)
    found = tp.measure(noise).mean()
    assert found.hurst_estimate == pytest.approx(0, abs=0.005)
    assert found.spectral_slope == pytest.approx(2, abs=0.05)


def test_furrows_are_measured_across_them():
    profile = tp.generate("fbm_1d", size=4097, hurst=0.6).values
    furrows = xr.DataArray(np.tile(profile, (16, 1)), dims=("y", "x"))
    assert tp.measure(furrows).hurst_estimate == pytest.approx(0.6, abs=0.05)
