"""Point weights, time limits, progress and numbering, alike for a solve and for a path."""

import numpy as np
import pytest
from sklearn.datasets import make_moons
from sklearn.exceptions import ConvergenceWarning

import kmrelax_lite as km

X = make_moons(24, noise=0.1, random_state=0)[0]
COUNTS = np.random.default_rng(0).integers(0, 4, len(X))
ROWS = np.repeat(np.arange(len(X)), COUNTS)


@pytest.mark.parametrize("solver", ["auto", "nstr", "cvxpy"])
@pytest.mark.parametrize("loss", ["squared", "huber", "absolute"])
def test_point_weights_give_the_minimum_for_repeated_rows(loss, solver):
    # A matrix keeps the repeated rows apart, so that nothing merges them on the way.
    ones = np.ones((len(ROWS), len(ROWS)))
    repeated = km.solve_penalized(X[ROWS], 0.015, loss=loss, weights=ones, solver="cvxpy")
    options = {"loss": loss, "solver": solver, "sample_weight": COUNTS}
    for weights in (None, np.outer(COUNTS, COUNTS)):
        result = km.solve_penalized(X, 0.015, weights=weights, **options)
        assert result.objective == pytest.approx(repeated.objective, rel=result.gap + 1e-7)


@pytest.mark.parametrize("penalty", ["l2", "mcp"])
def test_a_weighted_path_is_that_of_the_repeated_rows(penalty):
    weighted = km.penalized_path(X, penalty=penalty, sample_weight=COUNTS)
    repeated = km.penalized_path(X[ROWS], penalty=penalty)
    assert weighted.objectives == pytest.approx(repeated.objectives)
    assert weighted[20].centroids[ROWS] == pytest.approx(repeated[20].centroids)


@pytest.mark.parametrize("weights", [None, np.ones((3, 3))])
def test_a_row_of_no_weight_follows_the_nearest_and_numbers_its_cluster(weights):
    points, options = [[8.0], [0.0], [9.0]], {"weights": weights, "sample_weight": [0, 1, 1]}
    result = km.solve_penalized(points, 1, **options)
    assert result.centroids.ravel() == pytest.approx([8, 1, 8])
    assert result.labels.tolist() == [0, 1, 0]
    assert km.penalized_path(points, [1], **options).labels(0).tolist() == [0, 1, 0]


@pytest.mark.parametrize("solver", ["auto", "str", "nstr"])
def test_a_solve_that_runs_out_of_time_warns_and_its_gap_holds(solver):
    with pytest.warns(ConvergenceWarning, match="max_time"):
        result = km.solve_penalized(X, 0.05, solver=solver, max_time=1e-9)
    assert not result.converged
    assert result.objective * (1 - result.gap) <= km.solve_penalized(X, 0.05).objective


def test_clarabel_obeys_the_time_limit():
    with pytest.warns(UserWarning) as caught:
        assert not km.solve_penalized(X, 0.05, solver="cvxpy", max_time=1e-9).converged
    assert "max_time" in str(caught.pop(ConvergenceWarning).message)


def test_a_path_that_runs_out_of_time_returns_what_it_has_begun():
    with pytest.warns(ConvergenceWarning, match="max_time"):
        path = km.penalized_path(X, max_time=1e-9)
    assert not path.converged and len(path) == 1


@pytest.mark.parametrize("solver", ["auto", "nstr"])
def test_a_solve_shows_progress_only_on_request(solver, capsys):
    km.solve_penalized(X, 0.05, solver=solver)
    assert capsys.readouterr() == ("", "")
    km.solve_penalized(X, 0.05, solver=solver, progress=True)
    assert "steps" in capsys.readouterr().err


def test_a_penalty_with_only_value_and_smooth_follows_a_path():
    class Doubled(km.Penalty):
        def value(self, z):
            return 2 * km.L2().value(z)

        def smooth(self, z, nu, density):
            value, stiffness = km.L2().smooth(z, nu, density)
            return 2 * value, 2 * stiffness

    lams = np.geomspace(0.01, 10, 7)
    own, plain = km.penalized_path(X, lams, penalty=Doubled()), km.penalized_path(X, 2 * lams)
    assert own.objectives == pytest.approx(plain.objectives, rel=2e-4)
    assert all(np.abs(a.centroids - b.centroids).max() < 0.005 for a, b in zip(own, plain))
    assert own.n_clusters[3:].tolist() == plain.n_clusters[3:].tolist()
    assert km.penalized_path(X, penalty=Doubled(), rough=True).n_clusters[-1] == 1


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_a_penalty_of_ones_own_need_not_be_round(loss):
    class Manhattan(km.Penalty):
        value = km.L1.value
        smooth = km.L1.smooth

    options = {"weights": "knn", "loss": loss}
    own = km.solve_penalized(X, 0.1, penalty=Manhattan(), **options)
    best = km.solve_penalized(X, 0.1, penalty="l1", solver="cvxpy", **options)
    assert own.converged and own.objective == pytest.approx(best.objective, rel=1e-4)
    assert own.n_clusters == best.n_clusters


@pytest.mark.parametrize("seed", [0, 1, 3])
def test_the_path_of_a_sum_of_norms_settles(seed):
    class Blend(km.Penalty):
        def value(self, z):
            return km.L1().value(z) + km.L2().value(z)

        def smooth(self, z, nu, density):
            l1, c1 = km.L1().smooth(z, nu, density)
            l2, c2 = km.L2().smooth(z, nu, density)
            return l1 + l2, c1 + c2

    points = np.random.default_rng(seed).normal(size=(30, 2)) + np.repeat([[0], [5]], 15, axis=0)
    assert km.penalized_path(points, penalty=Blend(), max_iter=5000).converged
