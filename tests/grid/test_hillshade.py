import numpy as np
import pytest

from terrain_pipeline.grid.hillshade import hillshade


@pytest.mark.parametrize(("azimuth", "light"), [(0, 1), (90, 0.5), (180, 0), (270, 0.5)])
def test_light_is_the_cosine_of_the_angle_to_the_sun(azimuth, light):
    facing_north = np.arange(4.0)[:, None] * np.full(3, 10)
    np.testing.assert_allclose(hillshade(facing_north, (10, 3), azimuth), light, atol=1e-6)
