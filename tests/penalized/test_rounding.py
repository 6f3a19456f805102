import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

from kmrelax_lite import PenalizedClustering
from kmrelax_lite.datasets import make_mixture
from kmrelax_lite.penalized.paths.rounding import on_grid, without_layers
from kmrelax_lite.penalized.paths.weights import neighbor_graph


def moved(points):
    return without_layers(points, neighbor_graph(points, 10))


def labels_of(points):
    return PenalizedClustering().fit_predict(points)


def layers(points, step):
    return np.c_[step * (points[:, 0] / step).round(), points[:, 1:]]


def lattice(shape, steps):
    return np.array(list(np.ndindex(*shape))) * np.array(steps, dtype=float)


@pytest.mark.parametrize("steps", [(1, 1, 1), (0.1, 0.13, 0.17)])
def test_a_lattice_is_a_grid_whatever_its_steps(steps):
    assert on_grid(neighbor_graph(lattice((2, 5, 5), steps), 10)).all()


@pytest.mark.parametrize("p", [1, 2, 10])
def test_random_points_are_seldom_on_a_grid_and_never_moved(p):
    points = np.random.default_rng(p).normal(size=(1000, p))
    assert on_grid(neighbor_graph(points, 10)).mean() < 0.02
    assert np.array_equal(moved(points), points)


@pytest.mark.parametrize("shape", [(40,), (15, 15), (4, 4, 12)])
def test_a_square_lattice_is_not_moved(shape):
    points = lattice(shape, 0.1) + 3
    assert np.array_equal(moved(points), points)


def test_alike_steps_become_equal_and_a_long_one_stays():
    steps = [np.diff(np.unique(column)) for column in moved(lattice((5, 5, 2), (1, 1.4, 3))).T]
    assert np.allclose(np.concatenate(steps), [1] * 8 + [3])


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.floats(0.2, 0.45), st.floats(1e-3, 1e3), st.integers(0, 100))
def test_dithering_stays_within_the_rounding_error_in_any_unit(step, unit, seed):
    points = layers(np.random.default_rng(seed).normal(size=(800, 2)), step)
    shift = moved(points) - points
    assert step / 4 < abs(shift[:, 0]).max() <= step / 2 and not shift[:, 1].any()
    assert np.allclose(moved(unit * points) / unit, points + shift)


@pytest.mark.parametrize(("n", "p", "step"), [(400, 2, 0.45), (3000, 2, 0.2), (3000, 3, 0.5)])
def test_a_rounded_feature_gives_the_clusters_of_the_exact_one(n, p, step):
    points, groups = make_mixture(n, p, 2, separation=7, random_state=1)
    assert adjusted_rand_score(groups, labels_of(layers(points, step))) > 0.97
    assert not labels_of(layers(np.random.default_rng(n).normal(size=(n, p)), step)).any()


def test_a_fill_value_is_not_spread_out():
    points = layers(np.random.default_rng(0).normal(size=(1000, 2)), 0.3)
    points[:200, 0] = -999
    assert abs(moved(points) - points).max() <= 0.15


@pytest.mark.parametrize(("count", "distance"), [(4, 3), (15, 30)])
def test_few_layers_and_narrow_layers_are_clusters(count, distance):
    groups = np.arange(count).repeat(200)
    points = np.c_[distance * groups, np.random.default_rng(0).normal(size=len(groups))]
    assert adjusted_rand_score(groups, labels_of(points)) == 1


@pytest.mark.parametrize("seed", range(3))
def test_standardized_answers_give_the_clusters_of_the_raw_ones(seed):
    rng = np.random.default_rng(seed)
    assert not labels_of(scale(1.0 * (rng.random((1500, 9)) < np.linspace(0.12, 0.5, 9)))).any()
    groups = np.arange(2000) % 3
    means = np.array([[1.5, 2, 4.5, 3], [4.5, 2, 2, 3], [3, 4.5, 3, 2]])
    ratings = rng.normal(means[groups], 0.55).round().clip(1, 5)
    assert adjusted_rand_score(groups, labels_of(scale(ratings))) > 0.95
