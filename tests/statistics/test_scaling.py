import numpy as np
import pytest
import scipy.fft
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

import terrain_pipeline as tp

pytestmark = pytest.mark.filterwarnings("error")

DAMAGE = {
    "blur": lambda z: gaussian_filter(z, 1),
    "resampling": lambda z: (z[1:, 1:] + z[1:, :-1] + z[:-1, 1:] + z[:-1, :-1]) / 4,
    "rounding": lambda z: np.rint(z / np.sqrt(np.mean(np.diff(z) ** 2))),
}


@pytest.fixture(scope="module")
def exact():
    return tp.generate("fbm_exact", size=1025, hurst=[0.3, 0.5, 0.8])


def synthesise(local_hurst, size=1024):
    """Periodic terrain whose spectrum has that local H at each wavelength in cells."""
    fine = 2 * size  # and then every second point, which brings in the aliasing
    radius = np.hypot(scipy.fft.fftfreq(fine)[:, None], scipy.fft.rfftfreq(fine)).clip(1 / fine)
    logs = np.linspace(np.log(1 / fine), 0, 500)
    amplitude = -np.cumsum(1 + local_hurst(0.5 / np.exp(logs))) * (logs[1] - logs[0])
    noise = scipy.fft.rfft2(np.random.default_rng(0).standard_normal((fine, fine), np.float32))
    z = scipy.fft.irfft2(noise * np.exp(np.interp(np.log(radius), logs, amplitude)))
    return z[::2, ::2].astype(np.float32)


def test_exact_terrain_is_fractal_from_its_finest_scale(exact):
    found = tp.scaling(exact)
    assert (found.regime == "fractal").all()
    assert (abs(found.hurst_estimate - found.hurst) < 4 * found.hurst_error).all()
    assert (found.hurst_error < 0.002).all()
    assert (found.scale_min == 30).all()
    assert (found.scale_max >= 32 * 30).all()
    assert found.break_below.isnull().all()
    assert (abs(found.drift) < 0.01).all()
    assert found.scale[0] == pytest.approx(30 * np.sqrt(2))


@pytest.mark.parametrize("damage", DAMAGE)
def test_the_sensor_is_allowed_for(exact, damage):
    damaged = np.array([DAMAGE[damage](z) for z in exact.values])
    found = tp.scaling(damaged)
    errors = abs(found.hurst_estimate - exact.hurst.values)
    assert (errors < np.minimum(0.035, 3 * found.hurst_error)).all()
    assert not tp.measure(damaged, "power_law").power_law.any()


def test_the_blur_and_the_noise_are_recovered(exact):
    z = exact.sel(hurst=0.5)
    assert tp.scaling(z.copy(data=DAMAGE["blur"](z.values))).sensor_blur == pytest.approx(
        30, rel=0.05
    )
    noise = np.random.default_rng(0).normal(0, 10, z.shape).astype(np.float32)
    assert tp.scaling(z + noise).sensor_noise == pytest.approx(10, rel=0.05)


@pytest.mark.parametrize(("generator", "size"), [("fbm_exact", 129), ("fbm_1d", 4097)])
def test_errors_of_local_h_match_its_scatter(generator, size):
    found = tp.scaling(tp.generate(generator, size=size, hurst=0.5, seed=range(60)))
    ratio = found.apparent_hurst.std("seed") / found.local_error.median("seed")
    assert ((ratio > 0.65) & (ratio < 1.4)).all()


def test_a_tile_is_analysed_the_same_in_any_batch():
    clean = tp.generate("fbm", size=65, hurst=[0.2, 0.5, 0.9], seed=range(2)).values
    tiles = [damage(z)[:64, :64] for z in clean.reshape(6, 65, 65) for damage in DAMAGE.values()]
    tiles += [
        clean[0, 0, :64, :64],
        0 * tiles[0],
        np.where(np.eye(64, k=9).cumsum(1), tiles[0], np.nan),
    ]
    tiles[3][20:], tiles[3][:, 20:] = np.nan, np.nan
    together = tp.scaling(np.array(tiles))
    assert together.sensor_blur.any()
    assert together.sensor_noise.any()
    for index, tile in enumerate(tiles):
        xr.testing.assert_identical(tp.scaling(tile), together.isel(dim_0=index))


def test_long_lags_are_not_misled_by_the_creases_of_subdivision():
    z = tp.generate("diamond_square", size=4097, hurst=0.6)
    assert abs(tp.scaling(z).local_hurst.sel(scale=slice(600, 8000)) - 0.6).max() < 0.12


def test_a_break_ends_the_range():
    found = tp.scaling(synthesise(lambda wavelength: np.where(wavelength < 100, 0.7, -1.0)))
    assert found.regime == "fractal"
    assert found.hurst_estimate == pytest.approx(0.7, abs=0.06)
    assert 12 <= found.break_above == found.scale_max <= 48


def test_terrain_that_curves_throughout_has_h_only_over_a_named_range():
    z = synthesise(lambda wavelength: 2.6 - 0.45 * np.log2(wavelength))
    found = tp.scaling(z)
    assert found.regime == "curved"
    assert found.hurst_estimate.isnull()
    named = tp.scaling(z, scales=(8, 32))
    assert (named.scale_min, named.scale_max) == (8, 32)
    local = named.local_hurst.sel(scale=slice(11, 23))
    assert local.min() < named.hurst_estimate < local.max()
    assert named.drift < -0.1


def test_a_slope_above_one_is_smooth():
    found = tp.scaling(synthesise(lambda wavelength: 1.4 + 0 * wavelength, 256))
    assert found.regime == "smooth"
    assert found.hurst_estimate == pytest.approx(1.4, abs=0.05)
    assert found.fractal_dimension.isnull()


def test_white_noise_is_uncorrelated():
    assert (
        tp.scaling(np.random.default_rng(0).random((200, 200), np.float32)).regime == "uncorrelated"
    )


@pytest.mark.parametrize("heights", [np.ones((99, 99)), np.full((99, 99), np.nan), np.eye(3)])
def test_flat_empty_and_tiny_rasters_are_undefined(heights):
    assert tp.scaling(heights).regime == "undefined"


@given(
    st.integers(1, 120), st.integers(1, 120), st.integers(0, 999), st.floats(0, 1), st.floats(0, 4)
)
def test_any_raster_gets_a_consistent_answer(rows, columns, seed, voids, blur):
    rng = np.random.default_rng(seed)
    z = gaussian_filter(rng.normal(size=(rows, columns)).cumsum(seed % 2), blur).round(seed % 5)
    found = tp.scaling(np.where(rng.random(z.shape) < voids**3, np.nan, z))
    if found.hurst_estimate.notnull():
        assert found.scale_max >= 4 * found.scale_min
        within = slice(1.4 * found.scale_min.item(), found.scale_max.item() / 1.4)
        assert abs(found.local_hurst.sel(scale=within) - found.hurst_estimate).max() <= 0.1
    else:
        assert found.regime.item() in ("curved", "smooth", "undefined")


@pytest.mark.parametrize("scales", [(60, 90), (900, 30), (1e6, 1e7), (30,), (-1, 90), ("a", "b")])
def test_a_range_with_no_octave_is_refused(exact, scales):
    with pytest.raises(ValueError, match="scales"):
        tp.scaling(exact, scales)


@pytest.mark.parametrize("hurst", [0.05, 0.1])
def test_rough_terrain_is_not_taken_for_noise(hurst):
    found = tp.scaling(tp.generate("fbm", size=1025, hurst=hurst, seed=range(1000, 1004)))
    assert not found.sensor_noise.any()
    np.testing.assert_allclose(found.hurst_estimate, hurst, atol=0.01)
