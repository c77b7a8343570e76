"""Linkage maps of simulated crosses."""

import numpy as np
import pytest
from simulated import biparental

from charf.methods.common.ld import co_inheritance
from charf.methods.common.marker_order import draw_order, follow_each_other

MARKERS = 300


@pytest.fixture(scope="module")
def cross():
    return biparental(200, MARKERS, recombination=0.02, inbred=False)


def shuffled(size):
    """An order in which scaffolds of this size lie anywhere, some in reverse."""
    rng = np.random.default_rng(0)
    return np.concatenate(
        [row[:: rng.choice([-1, 1])] for row in rng.permutation(np.arange(MARKERS).reshape(-1, size))]
    )


@pytest.mark.parametrize(("size", "furthest"), [(1, 8), (20, 1)])
def test_neighbours_on_a_drawn_map_are_near(cross, size, furthest):
    true = shuffled(size)
    order = draw_order(co_inheritance(cross[true]), np.arange(MARKERS) // size, np.random.default_rng(0))
    assert sorted(order) == list(range(MARKERS))
    assert np.quantile(np.abs(np.diff(true[order])), 0.75) <= furthest


@pytest.mark.parametrize("markers", [1, 2, 3])
def test_a_few_markers_get_an_order(cross, markers):
    order = draw_order(co_inheritance(cross[:markers]), np.arange(markers), np.random.default_rng(0))
    assert sorted(order) == list(range(markers))


@pytest.mark.parametrize("size", [1, 3, 10])
def test_scaffolds_in_order_are_told_from_shuffled_ones(cross, size):
    scaffold = np.arange(MARKERS) // size
    assert follow_each_other(cross, scaffold)
    assert not follow_each_other(cross[shuffled(size)], scaffold)
