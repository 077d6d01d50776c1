import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from terrain_pipeline.export.mesh import solid

SHAPES = array_shapes(min_dims=2, max_dims=2, min_side=2, max_side=7)


@given(arrays(np.float32, SHAPES, elements=st.integers(-500, 9000)))
def test_any_solid_is_closed_and_holds_the_volume_under_its_triangles(heights):
    block = trimesh.Trimesh(*solid(heights, (10, 25)))
    assert block.is_watertight
    assert block.is_winding_consistent
    above = heights - block.bounds[0, 2]
    thirds = above[:-1, :-1] + above[1:, 1:] + 2 * (above[1:, :-1] + above[:-1, 1:])
    assert block.volume == pytest.approx(250 / 6 * thirds.sum(), rel=1e-5)
