"""A converged result has the minimizer's clusters, but for fusions too close to call."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import pdist, squareform
from sklearn.datasets import load_iris, make_moons

from kmrelax_lite import (
    MCP,
    Huber,
    PenalizedObjective,
    knn_weights,
    penalized_path,
    solve_penalized,
)
from tests.oracles import same_partition

IRIS = load_iris().data
MOONS = make_moons(150, noise=0.08, random_state=0)[0]


def minimizer(X, lam, W, q=2):
    """The l_q model's centroids, by an interior-point solver."""
    import cvxpy as cp

    i, j = np.triu(W, 1).nonzero()
    mu = cp.Variable(X.shape)
    cost = cp.sum_squares(mu - X) / 2 + lam * W[i, j] @ cp.norm(mu[i] - mu[j], q, axis=1)
    cp.Problem(cp.Minimize(cost)).solve(cp.CLARABEL, tol_gap_abs=1e-9, tol_gap_rel=1e-9)
    return mu.value


def assert_right_but_for_close_calls(X, labels, best, W):
    i, j = np.triu(W, 1).nonzero()
    apart = squareform(pdist(best))[i, j] / pdist(X).mean()
    assert (apart[labels[i] == labels[j]] < 2e-3).all()
    assert (apart[labels[i] != labels[j]] > 1e-7).all()


@pytest.mark.parametrize("solver", ["auto", "str", "nstr"])
def test_iris_has_not_begun_to_fuse(solver):
    result = solve_penalized(IRIS, 0.01, solver=solver)
    assert result.converged and result.n_clusters == len(np.unique(IRIS, axis=0))


@pytest.mark.parametrize("solver", ["auto", "nstr"])
@pytest.mark.parametrize("entry", [(0, 0), (5, 1), (70, 2)])
def test_an_outlier_does_not_use_up_the_tolerance(entry, solver):
    X = IRIS.copy()
    X[entry] = 999999
    result = solve_penalized(X, 0.015, solver=solver)
    assert result.converged and result.n_clusters == 149
    assert penalized_path(X, [0.01], weights=None).n_clusters.tolist() == [149]


@pytest.mark.parametrize("lam", [0.05, 0.3, 2])
def test_every_solver_finds_the_clusters_of_an_interior_point_method(lam):
    X, W = MOONS[:60], knn_weights(MOONS[:60], 5).toarray()
    best = minimizer(X, lam, W)
    for solver in ["auto", "str", "nstr", "cvxpy"]:
        tol = 0.03 if solver.endswith("str") else None
        labels = solve_penalized(X, lam, weights=W, solver=solver, tol=tol).labels
        assert_right_but_for_close_calls(X, labels, best, W)
    assert_right_but_for_close_calls(X, penalized_path(X, [lam], weights=W).labels(0), best, W)


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.floats(-1.5, 0.5), st.sampled_from([0.3, 1e-2, 1e-6]))
def test_the_gap_proves_clusters_apart(seed, exponent, tol):
    rng = np.random.default_rng(seed)
    X, W = rng.normal(size=(12, 2)), np.triu(rng.random((12, 12)) ** 3, 1)
    result = solve_penalized(X, 10**exponent, weights=W, tol=tol)
    best = minimizer(X, 10**exponent, W)
    gap = result.gap * result.objective
    assert np.sum((result.centroids - best) ** 2) <= 2 * gap + 1e-7

    means = np.array([best[result.labels == k].mean(axis=0) for k in range(result.n_clusters)])
    fused = np.argwhere(np.triu(squareform(pdist(means)) < 1e-6, 1))
    assert {*map(tuple, fused)} <= {*map(tuple, result.close_calls)}


def test_close_calls_name_the_pairs_that_nearly_fuse():
    X = [[50.0], [0.0], [4.0]]
    assert solve_penalized(X, 1).close_calls.shape == (0, 2)
    assert solve_penalized(X, 1, penalty="mcp").close_calls is None
    result = solve_penalized(MOONS, 0.05, weights="knn", tol=1e-2)
    centers = result.centroids[np.unique(result.labels, return_index=True)[1]]
    lengths = np.linalg.norm(np.subtract(*centers[result.close_calls.T]), axis=1)
    assert len(lengths) and lengths.max() <= 2 * np.sqrt(result.gap * result.objective)


@pytest.mark.parametrize("solver", ["auto", "str", "nstr"])
@pytest.mark.parametrize("penalty", [MCP(1.0), "tlp", "scad"])
def test_a_nonconvex_result_is_the_partition_of_its_own_tangent_model(penalty, solver):
    X, W = MOONS[:40], knn_weights(MOONS[:40], 5).toarray()
    result = solve_penalized(X, 0.08, penalty=penalty, weights=W, solver=solver)
    near = solve_penalized(X, 0.08, penalty=penalty, weights=W, init=result.centroids, tol=1e-6)
    assert np.abs(near.centroids - result.centroids).max() < 0.02

    # A local minimum also minimizes the convex model that is tangent to it.
    slopes = PenalizedObjective(X, 1, penalty=penalty).penalty.slope
    tangent = W * slopes(squareform(pdist(near.centroids)))
    assert_right_but_for_close_calls(X, result.labels, minimizer(X, 0.08, tangent), W)


@pytest.mark.parametrize(
    "model",
    [{}, {"penalty": "l1"}, {"penalty": MCP(1.0)}, {"loss": "absolute"}, {"loss": Huber(0.1)}],
)
def test_a_distant_wide_group_changes_nothing(model):
    far = 1e7 + 1e4 * np.random.default_rng(0).normal(size=(450, 2))
    both = np.vstack([MOONS, far])
    alone, beside = (solve_penalized(X, 0.5, weights="knn", **model) for X in (MOONS, both))
    assert same_partition(alone.labels, beside.labels[:150])
    alone, beside = (penalized_path(X, [0.5, 5], **model) for X in (MOONS, both))
    assert all(same_partition(a.labels, b.labels[:150]) for a, b in zip(alone, beside))


@pytest.mark.parametrize("rough", [False, True])
def test_the_grid_starts_early_enough_for_the_tightest_group(rough):
    X = np.array([1, 2, 3, 50, 51, 52, 1e6, 1e6 + 1])[:, None]
    path = penalized_path(X, weights=None, rough=rough)
    assert path.n_clusters[0] == 8
    assert [0, 0, 0, 1, 1, 1, 2, 2] in [level.labels.tolist() for level in path]


def test_pairs_out_of_reach_stay_apart_at_any_lambda():
    X, options = [[0.0], [0.5], [9.0], [9.5]], {"penalty": MCP(1.0), "weights": None}
    assert solve_penalized(X, 1e15, **options).labels.tolist() == [0, 0, 1, 1]
    assert penalized_path(X, rough=True, **options).n_clusters[-1] == 2
    assert penalized_path(X[::2], rough=True, **options).n_clusters.tolist() == [2]


@pytest.mark.parametrize(("penalty", "q"), [("l2", 2), ("l1", 1), ("linf", "inf")])
def test_a_default_path_has_the_clusters_of_an_interior_point_method(penalty, q):
    X = make_moons(400, noise=0.08, random_state=0)[0]
    W = knn_weights(X).toarray()
    for level in penalized_path(X, weights=W, penalty=penalty)[20::3]:
        assert_right_but_for_close_calls(X, level.labels, minimizer(X, level.lam, W, q), W)


def test_edges_that_close_with_a_taut_flow_count_as_fused():
    X = np.random.default_rng(0).normal(size=(150, 4))
    W = knn_weights(X).toarray()
    for level in penalized_path(X, weights=W, penalty="linf")[23:28:2]:
        apart = squareform(pdist(minimizer(X, level.lam, W, "inf")))
        assert level.n_clusters == connected_components((apart < 1e-5) & (W > 0))[0]


@pytest.mark.parametrize("seed", [99, 139, 142, 219, 264, 293])
def test_how_far_an_outlier_lies_does_not_matter_to_a_robust_loss(seed):
    rng = np.random.default_rng(seed)
    n, outliers = rng.integers(5, 25), 1 + seed % 2
    X, W = rng.normal(size=(n, 2)), np.triu(rng.random((n, n)) < 0.4, 1) * 1.0
    lam, model = rng.uniform(0.5, 3) / n, {"loss": Huber(1.0), "penalty": "l1", "weights": W}
    shift = (np.arange(n) < outliers)[:, None]
    best = solve_penalized(X + 100 * shift, lam, solver="cvxpy", tol=1e-9, **model)
    ours = solve_penalized(X + 1e6 * shift, lam, **model)
    assert ours.centroids[outliers:] == pytest.approx(best.centroids[outliers:], abs=1e-2)


@pytest.mark.parametrize(("far", "lam"), [(1e4, 0.501), (1e6, 0.5001)])
def test_an_outlier_that_is_barely_pulled_in_arrives(far, lam):
    result = solve_penalized([[0.0], [1], [far]], lam, loss=Huber(1.0))
    assert result.centroids.ravel() == pytest.approx([1, 1, 1], abs=1e-2)


@pytest.mark.parametrize("seed", range(3))
def test_outliers_from_very_far_come_to_rest_at_the_median(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(41, 2))
    X[:3] += 1e10 * rng.normal(size=(3, 2))
    result = solve_penalized(X, 0.1, loss="absolute")
    assert result.converged and result.n_clusters == 1
    assert result.centroids[0] == pytest.approx(np.median(X, axis=0), abs=1e-2)


def test_a_point_that_is_paired_only_with_an_outlier_has_the_grain_of_the_rest():
    X, weights = np.r_[np.arange(7.0), 1e6][:, None], np.triu(np.ones((8, 8)), 1)
    weights[0, :7] = 0
    assert PenalizedObjective(X, 1, weights=weights).grains.max() < 100


def test_a_large_cluster_that_tears_is_split():
    X = make_moons(10_000, noise=0.1, random_state=3)[0]
    W, lams = knn_weights(X), np.geomspace(0.01, 10, 31)
    best = solve_penalized(X, 10, weights=W, tol=1e-4).objective
    assert penalized_path(X, lams, weights=W).objectives[-1] < (1 + 2e-6) * best


def test_a_path_that_was_mended_is_still_proved_in_few_steps():
    X = make_moons(10_000, noise=0.1, random_state=0)[0]
    path = penalized_path(X, np.geomspace(1e-3, 100, 51), tol=1e-4, max_iter=1000)
    assert path.converged


@pytest.mark.parametrize("p", [2, 3])
def test_a_nested_path_joins_few_neighbours_that_the_minimizer_parts(p):
    X = np.random.default_rng(p).normal(size=(1000, p))
    W = knn_weights(X)
    i, j = W.nonzero()
    for level in penalized_path(X, weights=W, nested=True)[16:33:8]:
        best = solve_penalized(X, level.lam, weights=W, tol=1e-7)
        shrunk = np.linalg.norm(best.centroids[i] - best.centroids[j], axis=1)
        shrunk /= np.linalg.norm(X[i] - X[j], axis=1)
        assert 1 < level.n_clusters < len(X)
        assert level.objective == pytest.approx(best.objective, rel=6e-5)
        assert np.mean((level.labels[i] == level.labels[j]) & (shrunk > 0.01)) < 5e-3
