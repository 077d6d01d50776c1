import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from terrain_pipeline.training.shuffle import key_of, permuted


@given(count=st.integers(1, 5000), key=st.integers(0, 2**63 - 1))
def test_a_shuffle_holds_every_place_once(count, key):
    np.testing.assert_array_equal(np.sort(permuted(np.arange(count), count, key)), range(count))


def test_all_orders_of_a_few_tiles_are_equally_likely():
    orders = [permuted(np.arange(4), 4, key_of("order", 0, epoch)) for epoch in range(4800)]
    _, counts = np.unique(orders, axis=0, return_counts=True)
    assert len(counts) == 24
    assert stats.chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize("count", [10**4, 10**9])
def test_neighbours_in_a_shuffle_are_unrelated(count):
    order = permuted(np.arange(10**4), count, key_of("order", 0, 0))
    cells, _, _ = np.histogram2d(order[:-1:2], order[1::2], 10, [[0, count]] * 2)
    assert stats.chisquare(cells.ravel()).pvalue > 0.001
