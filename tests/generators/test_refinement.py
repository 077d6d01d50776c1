import numpy as np
import pytest

from terrain_pipeline.generators.base import Batch
from terrain_pipeline.generators.geometry import Geometry
from terrain_pipeline.generators.ladder import ladder
from terrain_pipeline.generators.refinement import extend, refine


def batch(size, relief, count=1):
    geometry = Geometry(size=size, spacing=(1, 1))
    return Batch(geometry, np.full(count, 0.6), np.arange(count), np.full(count, float(relief)))


def test_the_axis_that_is_longer_on_the_ground_is_halved_first():
    assert ladder((4, 4), 1.0).strides == ((4, 4), (4, 2), (2, 2), (2, 1), (1, 1))
    assert ladder((4, 4), 3.0).strides == ((4, 4), (2, 4), (1, 4), (1, 2), (1, 1))


def test_each_tile_may_have_its_own_coarse_grid():
    coarse = np.random.default_rng(0).normal(size=(3, 5, 9)).astype(np.float32)
    way, out = ladder((8, 4), 1.0), np.empty((3, 33, 33), np.float32)
    refine(out, extend(coarse, way), way, batch((33, 33), 1, 3), (0, 0))
    assert np.array_equal(out[:, ::8, ::4], coarse)


@pytest.mark.parametrize("origin", [(-1, 0), (0, 9), (40, 0)])
def test_a_window_outside_the_grid_is_refused(origin):
    way, out = ladder((4, 4), 1.0), np.empty((1, 9, 9), np.float32)
    with pytest.raises(ValueError, match="outside the grid"):
        refine(out, extend(np.zeros((1, 3, 3), np.float32), way), way, batch((9, 9), 1), origin)
