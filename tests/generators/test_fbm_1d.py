import numpy as np
import pytest
import xarray as xr

import terrain_pipeline as tp
from docs.scripts.true_hurst import measured_hurst


@pytest.mark.parametrize("hurst", [0.05, 0.5, 0.95])
@pytest.mark.parametrize("size", [2, 3, 8, 12])
def test_heights_have_the_covariance_of_fbm_that_starts_at_zero(hurst, size):
    heights = tp.generate("fbm_1d", size=size, hurst=hurst, seed=range(20_000), relief=3).values
    x = np.linspace(0, 1, size)[1:]
    expected = (
        9
        * (np.add.outer(x ** (2 * hurst), x ** (2 * hurst)) - abs(x[:, None] - x) ** (2 * hurst))
        / 2
    )
    assert not heights[:, 0].any()
    white = np.linalg.solve(np.linalg.cholesky(expected), heights[:, 1:].T)
    np.testing.assert_allclose(white @ white.T / len(heights), np.eye(size - 1), atol=0.04)


@pytest.mark.parametrize("hurst", [0.05, 0.5, 0.95])
def test_long_profiles_have_the_h_of_their_label(hurst):
    profiles = tp.generate("fbm_1d", size=200_003, hurst=hurst, seed=range(4)).values
    assert measured_hurst(profiles, [(0, 1)]) == pytest.approx(hurst, abs=0.005)


def test_a_profile_does_not_depend_on_its_place_among_others():
    hurst = xr.DataArray(np.linspace(0.1, 0.9, 37), dims="seed")
    together = tp.generate("fbm_1d", size=300, hurst=hurst, seed=range(37)).values
    for seed, profile in enumerate(together):
        alone = tp.generate("fbm_1d", size=300, hurst=float(hurst[seed]), seed=seed)
        assert np.array_equal(alone, profile)
