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


def rows_of_codes(count, spread, size=80):
    groups = np.arange(count).repeat(size)
    return np.c_[groups, np.random.default_rng(count).normal(0, spread, len(groups))], groups


@pytest.mark.parametrize("height", [5, 1000])
def test_an_outlier_does_not_make_narrow_layers_broad(height):
    points, groups = rows_of_codes(12, 0.05)
    points[0, 1] = height
    assert adjusted_rand_score(groups[1:], labels_of(points)[1:]) == 1


@pytest.mark.parametrize(("count", "spread", "shift"), [(12, 0.05, [0, 500]), (3, 0.3, [30, 30])])
def test_distant_copies_of_layers_keep_their_clusters(count, spread, shift):
    points, groups = rows_of_codes(count, spread, size=200)
    copies = np.vstack([points + k * np.array(shift) for k in range(4)])
    truth = np.concatenate([groups + k * count for k in range(4)])
    assert adjusted_rand_score(truth, labels_of(copies)) > 0.99


def test_exact_sites_with_a_small_measurement_are_clusters():
    points, groups = rows_of_codes(100, 0.05, size=30)
    sites = np.c_[groups // 10, groups % 10, points[:, 1]]
    assert adjusted_rand_score(groups, labels_of(sites)) > 0.98


def test_a_blob_beside_categories_does_not_make_them_a_scale():
    points, groups = rows_of_codes(4, 1, size=300)
    blob = np.random.default_rng(0).normal([9, 0], 1, (400, 2))
    assert adjusted_rand_score(np.r_[groups, [4] * 400], labels_of(np.r_[points, blob])) > 0.99


@pytest.mark.parametrize("flaw", ["imputed", "unrounded", "single precision"])
def test_a_few_values_off_the_scale_leave_no_layers(flaw):
    exact = np.random.default_rng(0).normal(20, 1, (3000, 2))
    points = layers(exact, 0.3)
    rows, values = {
        "imputed": (30, exact[:, 0].mean()),
        "unrounded": (8, exact[:8, 0]),
        "single precision": (1500, points[:1500, 0].astype(np.float32)),
    }[flaw]
    points[:rows, 0] = values
    assert not labels_of(points).any()


@pytest.mark.parametrize("step", [1.5, 1.9, 2, 2.5, 3, 5])
def test_a_lattice_with_unequal_steps_is_one_cluster(step):
    assert not labels_of(lattice((40, 15), (1, step))).any()


def test_narrow_layers_are_not_moved():
    points = rows_of_codes(12, 0.1)[0]
    assert np.array_equal(moved(points), points)


def test_distant_points_do_not_stop_the_evening():
    grid, cloud = lattice((5, 5), (1, 1.4)), np.random.default_rng(0).normal(500, 1, (300, 2))
    assert np.allclose(moved(np.r_[grid, cloud])[:25], lattice((5, 5), 1))


@pytest.mark.parametrize("scatter", [0.1, 1])
def test_fractional_weights_on_a_grid_keep_the_valleys(scatter):
    rng, groups = np.random.default_rng(0), np.arange(900) % 3
    points = rng.normal(np.c_[6 * groups, 0 * groups]).round()
    model = PenalizedClustering().fit(points, sample_weight=rng.lognormal(0, scatter, 900))
    assert adjusted_rand_score(groups, model.labels_) > 0.95


def test_survey_weights_scaled_to_their_effective_number_make_no_peaks():
    rng = np.random.default_rng(0)
    samples = zip((rng.normal(size=(20, 600, 2)) / 0.3).round(), rng.lognormal(7, 2, (20, 600)))
    fits = [PenalizedClustering().fit(X, sample_weight=w * w.sum() / (w @ w)) for X, w in samples]
    assert sum(fit.n_clusters_ > 1 for fit in fits) <= 2


def test_chance_ties_in_a_far_group_are_no_marks():
    rounded, exact = 2 * np.random.default_rng(0).normal(size=(2, 2000, 2))
    rounded[:, 0] = rounded[:, 0].round()
    labels = PenalizedClustering().fit_predict(np.vstack([rounded, exact + np.array([0, 1e4])]))
    assert np.array_equal(labels, np.repeat([0, 1], 2000))
