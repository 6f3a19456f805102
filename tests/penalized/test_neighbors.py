"""The search for nearest neighbours, against the table of all distances."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from kmrelax_lite.penalized.paths.neighbors import _suits_a_tree, nearest_among
from kmrelax_lite.penalized.paths.screening import candidates

N, P = 1300, 12
TABLES = {
    "Gaussian": lambda x: x,
    "heavy tails": lambda x: x / x[::-1, :1],
    "binary, with ties and copies": lambda x: 1.0 * (x > 0),
    "near ties": lambda x: (x > 0) + 1e-7 * x[::-1],
    "offset": lambda x: x + 1e9,
    "tiny units": lambda x: 1e-100 * x,
    "one wide feature": lambda x: x * np.r_[1e5, np.ones(P - 1)],
    "outlier": lambda x: np.r_[x, np.full((1, P), 1e30)],
    "far groups": lambda x: x + 1e7 * (np.arange(N) % 3)[:, None],
    "core and halo": lambda x: x * np.where(np.arange(N) % 2, 1e-6, 1)[:, None],
    "sorted curve": lambda x: np.sin(np.outer(np.sort(x[:, 0]), np.arange(P))),
    "all equally far": lambda x: np.eye(1000),
}


def assert_nearest(points, k):
    table = cdist(points, points)
    distances, neighbors = nearest_among(points, k)
    exact = np.sort(table)[:, :k]
    np.testing.assert_allclose(distances, exact, rtol=1e-7)
    np.testing.assert_allclose(np.take_along_axis(table, neighbors, axis=1), exact, rtol=1e-7)
    assert (np.diff(np.sort(neighbors)) > 0).all()


@pytest.mark.parametrize("name", TABLES)
def test_the_neighbours_are_the_nearest(name):
    assert_nearest(TABLES[name](np.random.default_rng(0).normal(size=(N, P))), 12)


@settings(max_examples=20)
@given(st.integers(0, 99), st.integers(1, 15), st.integers(1, 60), st.floats(0, 5))
def test_rounding_loses_no_neighbour_however_far_the_groups_lie(seed, k, p, exponent):
    rng = np.random.default_rng(seed)
    centers = 10**exponent * rng.normal(size=(3, p))
    assert_nearest(rng.normal(size=(N, p)) + centers[rng.integers(3, size=N)], k)


def test_a_tree_is_chosen_by_the_dimension_of_the_data_and_not_by_its_features():
    rng = np.random.default_rng(0)
    cloud = rng.normal(size=(20_000, 20))
    assert _suits_a_tree(np.sin(cloud[:, :2] @ rng.normal(size=(2, 20))))
    assert not _suits_a_tree(cloud)


def test_screening_serves_nearly_all_points_and_leaves_few_spare_pairs():
    i, _ = candidates(np.random.default_rng(0).normal(size=(3000, 30)), 12)
    assert len(np.unique(i)) > 0.97 * 3000
    assert len(i) < 1.05 * 12 * 3000


def test_groups_too_tight_for_single_precision_do_not_fill_the_memory_with_pairs():
    n = 8000
    points = np.random.default_rng(0).normal(size=(n, P)) + 1e5 * (np.arange(n) % 2)[:, None]
    tracemalloc.start()
    nearest_among(points, 12)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n**2
