import pickle
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster import hierarchy
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.datasets import make_blobs, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from kmrelax_lite import PenalizedObjective, knn_weights, penalized_path, solve_penalized
from kmrelax_lite._labels import components

X = make_moons(200, noise=0.08, random_state=0)[0]
W = knn_weights(X)


@pytest.fixture(scope="module")
def path():
    return penalized_path(X)


def test_levels_are_near_the_certified_minima(path):
    for level in path[::6]:
        assert level.objective == pytest.approx(
            PenalizedObjective(X, level.lam, weights=W).value(level.centroids)
        )
        best = solve_penalized(X, level.lam, weights=W, init=level.centroids)
        assert level.objective == pytest.approx(best.objective, rel=2e-6)


def test_the_grid_runs_from_points_to_one_cluster(path):
    assert path.n_clusters[0] > 195 and path.n_clusters[-1] == 1 < path.n_clusters[-2]
    assert path[-1].centers[0] == pytest.approx(X.mean(axis=0))
    assert [len(path.sizes(i)) for i in range(len(path))] == path.n_clusters.tolist()
    assert (pickle.loads(pickle.dumps(path)).labels(30) == path[30].labels).all()


def test_cutting_the_linkage_gives_each_level(path):
    assert hierarchy.is_valid_linkage(path.linkage) and hierarchy.is_monotonic(path.linkage)
    assert hierarchy.to_tree(path.linkage).count == len(X)
    for level in path[::3]:
        cut = hierarchy.fcluster(path.linkage, level.lam, "distance")
        assert adjusted_rand_score(cut, level.labels) == 1


def test_units_and_row_order_do_not_matter(path):
    order = np.random.default_rng(0).permutation(len(X))
    other = penalized_path(1000 * X[order] + 1e5)
    assert other.lams == pytest.approx(1000 * path.lams)
    for i in np.flatnonzero(path.n_clusters <= 10):
        assert adjusted_rand_score(other.labels(i), path.labels(i)[order]) == 1


@pytest.mark.parametrize(
    ("penalty", "loss"),
    [("l1", "squared"), ("linf", "squared"), ("l2", "huber"), ("l2", "absolute")],
)
def test_other_convex_paths_match_cvxpy(penalty, loss):
    options = {"penalty": penalty, "loss": loss, "weights": knn_weights(X[:40], 5)}
    for level in penalized_path(X[:40], np.geomspace(0.03, 3, 11), **options)[::5]:
        best = solve_penalized(X[:40], level.lam, solver="cvxpy", **options)
        assert level.objective == pytest.approx(best.objective, rel=2e-5)


@pytest.mark.parametrize("penalty", ["tlp", "mcp", "scad", "lp"])
@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_nonconvex_paths_find_blobs(penalty, loss):
    points, truth = make_blobs(30, centers=[[0, 0], [12, 9], [3, 20]], random_state=0)
    path = penalized_path(points, penalty=penalty, loss=loss, weights=None)
    assert any(adjusted_rand_score(truth, level.labels) == 1 for level in path)
    assert path.n_clusters[-1] == (1 if penalty == "lp" else 3)


def test_a_checked_path_lets_clusters_split():
    # The middle points meet at lambda = 1/2, and their outer partners pull them apart again.
    points, weights = [[0], [1], [20], [-20]], np.zeros((4, 4))
    weights[0, 1], weights[0, 2], weights[1, 3] = 0.1, 0.9, 0.9
    path = penalized_path(points, [0.25, 0.55, 2], weights=weights, tol=1e-8)
    assert path.n_clusters.tolist() == [4, 3, 4]
    assert path[2].centroids.ravel() == pytest.approx([1.6, -0.6, 18.2, -18.2], abs=1e-2)


@pytest.mark.parametrize(("copies", "penalty"), [(1, "l2"), (30, "l2"), (1, "l1")])
def test_the_default_path_notices_a_split(copies, penalty):
    # Firmly tied copies can leave a cluster only together.
    points = np.repeat([[-10.0], [0], [1], [11]], copies, axis=0)
    ties = 10 * np.eye(4)
    ties[0, 2], ties[1, 3], ties[1, 2] = 1, 1, 0.25
    weights, lams = np.triu(np.kron(ties, np.ones((copies, copies)))) / copies, [0.2, 0.5, 1.2]
    options = {"weights": weights, "penalty": penalty}
    assert penalized_path(points, lams, **options).n_clusters.tolist() == [4, 3, 4]
    assert penalized_path(points, lams, rough=True, **options).n_clusters[-1] == 3
    assert penalized_path(points, lams, nested=True, **options).n_clusters.tolist() == [4, 3, 3]


@pytest.mark.parametrize("penalty", ["l2", "l1", "linf", "mcp"])
def test_a_nested_path_keeps_its_fusions_and_is_near_the_proved_one(penalty):
    nested = penalized_path(X, penalty=penalty, nested=True)
    for finer, coarser in pairwise(nested):
        assert len({*zip(finer.labels, coarser.labels)}) == finer.n_clusters
    proved = penalized_path(X, nested.lams, penalty=penalty)
    assert nested.objectives == pytest.approx(proved.objectives, rel=1e-2)


def test_a_rough_path_is_near_the_usual_one(path):
    rough = penalized_path(X, rough=True)
    assert rough.n_clusters[0] > 150 and rough.n_clusters[-1] == 1 and len(rough) < len(path) / 2
    assert rough.objectives == pytest.approx(penalized_path(X, rough.lams).objectives, rel=1e-3)
    assert rough.lams[1:] / rough.lams[:-1] == pytest.approx(path.lams[2] / path.lams[0])


@pytest.mark.parametrize("p", [2, 10, 50])
def test_a_rough_path_is_nested_and_starts_where_fusion_does(p):
    points = np.random.default_rng(p).normal(size=(500, p))
    rough = penalized_path(points, rough=True)
    assert rough.n_clusters[0] > 250 > rough.n_clusters[:5].min()
    for finer, coarser in pairwise(rough):
        assert len({*zip(finer.labels, coarser.labels)}) == finer.n_clusters
    assert rough.objectives == pytest.approx(penalized_path(points, rough.lams).objectives, 1e-2)


def test_a_rough_path_ends_when_each_of_many_components_has_fused():
    noise = np.random.default_rng(0).normal(size=(1500, 2))
    rough = penalized_path(noise + 100 * np.arange(100).repeat(15)[:, None], rough=True)
    assert rough.n_clusters[-1] == 100 and len(rough) < 10


def test_a_far_outlier_leaves_the_other_points_alone(path):
    other = penalized_path(np.vstack([X, [1e12, 1e12]]), path.lams[:36])
    for i in (25, 30, 35):
        assert np.abs(other[i].centroids[:-1] - path[i].centroids).max() < 0.02
    assert penalized_path(np.vstack([X, [1e12, 1e12]]), rough=True).n_clusters[0] > 150


@pytest.mark.parametrize(("loss", "lam"), [("absolute", 0.012), ("huber", 0.03)])
def test_outliers_that_arrive_do_not_join_up_the_points_round_them(loss, lam):
    blobs = np.random.default_rng(0).normal(size=(60, 2)) + np.repeat([[0, 0], [8, 0]], 30, axis=0)
    points, options = np.vstack([blobs, [1e6, 0], [1e6, 1]]), {"loss": loss, "weights": None}
    level = penalized_path(points, [lam / 2, lam], **options)[1]
    assert level.n_clusters >= solve_penalized(points, lam, **options).n_clusters - 2


def test_single_precision_and_one_long_stride_keep_the_accuracy():
    points = np.column_stack([X, np.random.default_rng(0).normal(0, 0.1, (len(X), 18))])
    level = penalized_path(points, [0.6], nested=True)[0]
    best = solve_penalized(points, 0.6, weights="knn")
    assert 1 < level.n_clusters < 100 and level.objective == pytest.approx(best.objective, rel=1e-4)


def test_wide_data_are_solved_in_their_span():
    narrow = np.vstack([X[:12], X[:3]])
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(50, 2)))[0].T
    ours, expected = (penalized_path(data, [0, 0.2]) for data in (narrow @ axes + 5, narrow))
    assert ours.n_clusters[0] == 12
    assert ours[1].centroids == pytest.approx(expected[1].centroids @ axes + 5, abs=1e-3)
    alone = solve_penalized(narrow @ axes + 5, 0.2, weights="knn")
    assert alone.centroids == pytest.approx(ours[1].centroids, abs=1e-2)


@given(st.integers(0, 10**6))
def test_components_match_scipy(seed):
    rng = np.random.default_rng(seed)
    i, j = rng.integers(60, size=(2, rng.integers(90)))
    graph = coo_array((np.ones(len(i)), (i, j)), shape=(60, 60))
    assert (components(i, j, 60) == connected_components(graph, directed=False)[1]).all()


def test_copies_at_lambda_zero_may_part():
    path = penalized_path([[0], [0], [9]], [0, 1], weights=[[0, 0.1, 0], [0, 0, 1], [0, 0, 0]])
    assert path.n_clusters.tolist() == [2, 3]


def test_ties_and_disconnected_graphs_give_valid_linkages():
    square = penalized_path([[0, 0], [0, 1], [1, 0], [1, 1]], weights=None)
    assert set(square.n_clusters) == {4, 1}
    blobs = make_blobs(60, centers=[[0, 0], [100, 0]], random_state=0)[0]
    apart = penalized_path(blobs, weights=knn_weights(blobs, 5))
    assert apart.n_clusters[-1] == 2 and apart.linkage[-1, 2] > apart.lams[-1]
    piles = penalized_path(np.repeat([[0, 0], [1, 1]], 2000, axis=0))
    assert piles.n_clusters[0] == 2
    same = penalized_path(np.ones((10, 3)))
    assert same.n_clusters.tolist() == [1]
    for path in (square, apart, piles, same):
        leaves = hierarchy.dendrogram(path.linkage, no_plot=True)["leaves"]
        assert sorted(leaves) == list(range(len(path.labels(0))))


def test_progress_is_shown_only_on_request(capsys):
    penalized_path(X[:20], [0.1, 1])
    assert capsys.readouterr() == ("", "")
    penalized_path(X[:20], [0.1, 1], progress=True)
    assert "2/2" in capsys.readouterr().err


def test_an_early_stop_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert not penalized_path(X, [1.0], max_iter=2).converged


@pytest.mark.parametrize("lams", [[-1, 1], [2, 1], [], [np.nan], [[1, 2]]])
def test_bad_lambdas_are_named(lams):
    with pytest.raises(ValueError, match="lams must"):
        penalized_path(X, lams)


def test_a_rough_robust_path_in_many_features_ends_soon_after_all_must_have_fused():
    n, p = 40, 60
    X = np.random.default_rng(0).normal(size=(n, p))
    path = penalized_path(X, loss="absolute", penalty="linf", weights=None, rough=True)
    # Slopes g at the median are balanced by the flows (g_i - g_j) / n, of l1 norm at most 2 p / n.
    assert path.n_clusters[-1] == 1 and path.lams[-1] < 3 * (2 * p / n)


@pytest.mark.parametrize("loss", ["absolute", "huber"])
def test_a_robust_path_brings_in_a_fill_value_and_leaves_the_rest_in_place(loss):
    X = np.random.default_rng(0).normal(size=(30, 2))
    path = penalized_path(np.vstack([X, [1e37, 1e37]]), loss=loss)
    assert path.converged and path.n_clusters[-1] == 1
    assert all(abs(level.centroids[:-1]).max() <= abs(X).max() + 1e-3 for level in path)
