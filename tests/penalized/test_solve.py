import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_blobs, make_moons
from sklearn.exceptions import ConvergenceWarning

from kmrelax_lite import MCP, SCAD, TLP, Lp, PenalizedObjective, knn_weights, solve_penalized
from kmrelax_lite.penalized.budget import Budget
from kmrelax_lite.penalized.norms import dual_norms, project
from kmrelax_lite.penalized.paths.contraction import Solution
from kmrelax_lite.penalized.paths.proof import prove

X, TRUTH = make_blobs(9, centers=[[0, 0], [6, 1], [2, 7]], cluster_std=0.5, random_state=0)
CONVEX = ["l2", "l1", "linf", Lp(1.5), Lp(4)]


def same_partition(a, b):
    return (np.equal.outer(a, a) == np.equal.outer(b, b)).all()


@pytest.mark.parametrize("solver", ["auto", "str", "nstr", "cvxpy"])
@pytest.mark.parametrize(("lam", "first", "K"), [(0, 0, 2), (1, 0.5, 2), (4.5, 2, 1), (99, 2, 1)])
def test_two_points(solver, lam, first, K):
    result = solve_penalized([[0], [4]], lam, weights=[[0, 0.5], [0.5, 0]], solver=solver)
    assert result.centroids.ravel() == pytest.approx([first, 4 - first], abs=0.05)
    assert result.n_clusters == K and result.converged


def test_two_points_fuse_exactly_at_the_threshold():
    assert solve_penalized([[0], [4]], 2).centroids.ravel() == pytest.approx([2, 2])
    assert solve_penalized([[0], [4]], 1.99).centroids.ravel() == pytest.approx([1.99, 2.01])


@pytest.mark.parametrize("penalty", CONVEX)
@pytest.mark.parametrize(("loss", "lam"), [("squared", 0.4), ("huber", 0.3), ("absolute", 0.09)])
def test_solvers_reach_the_reference_within_their_gaps(penalty, loss, lam):
    best = solve_penalized(X, lam, penalty=penalty, loss=loss, solver="cvxpy")
    for solver, tol in [("auto", 1e-6), ("str", 1e-3), ("nstr", 1e-3)]:
        result = solve_penalized(X, lam, penalty=penalty, loss=loss, solver=solver, tol=tol)
        assert result.gap <= tol and result.stationarity is None
        assert result.objective * (1 - result.gap) <= best.objective * (1 + 1e-12)
        assert result.objective >= best.objective * (1 - best.gap - 1e-12)


@given(st.integers(0, 10**6), st.sampled_from(CONVEX[:3]), st.floats(-2, 1))
def test_the_default_agrees_with_cvxpy_on_random_graphs(seed, penalty, exponent):
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 15)
    points = rng.normal(size=(n, rng.integers(1, 5))).round(rng.integers(0, 3))
    W = np.triu(rng.random((n, n)) ** 3 * (rng.random((n, n)) < 0.5))
    ours, theirs = (
        solve_penalized(points, 10**exponent, penalty=penalty, weights=W, solver=solver)
        for solver in ("auto", "cvxpy")
    )
    assert ours.objective == pytest.approx(theirs.objective, rel=2e-6)
    assert ours.objective * (1 - ours.gap) <= theirs.objective * (1 + 1e-12)


@pytest.mark.parametrize("q", [1, 1.1, 1.5, 2, 3, 20, np.inf])
@pytest.mark.parametrize("p", [2, 4])
def test_projection_is_the_nearest_feasible_point(q, p):
    rng = np.random.default_rng(0)
    v, capacity = rng.normal(size=(200, p)) * rng.random((200, p)), np.geomspace(1e-2, 5, 200)
    y = project(v.copy(), capacity, q)
    assert (dual_norms(y, q) <= capacity * (1 + 1e-12)).all()
    support = capacity * np.linalg.norm(v - y, q, axis=1)
    assert ((v - y) * y).sum(axis=1) == pytest.approx(support, abs=1e-7)


def test_a_wrong_fusion_is_undone():
    f = PenalizedObjective(X, 0.4)
    start = Solution.at_rest(f, X)
    one = start.contracted(*start.graph.contract(np.arange(len(f.weights))))
    solution, gap, _ = prove(f, one, np.zeros(start.flows.shape), 1e-6, Budget(5000))
    expected = solve_penalized(X, 0.4, solver="cvxpy")
    assert len(one.mu) == 1 and gap.error <= 1e-6
    assert same_partition(f.labels(solution.centroids, 0), expected.labels)
    assert solution.centroids == pytest.approx(expected.centroids, abs=1e-2)


def test_a_concave_penalty_undoes_a_wrong_fusion():
    fused = np.tile(X.mean(axis=0), (9, 1))
    result = solve_penalized(X, 0.4, penalty="mcp", init=fused)
    assert result.converged and result.n_clusters >= 3
    assert result.objective == pytest.approx(solve_penalized(X, 0.4, penalty="mcp").objective)


@pytest.mark.parametrize("loss", ["absolute", "huber"])
@pytest.mark.parametrize("penalty", ["l2", "linf"])
@pytest.mark.parametrize("n", [5, 8])
def test_a_robust_loss_converges_beside_an_outlier_among_few_points(n, penalty, loss):
    points = np.vstack([[1e6, 0], X[:n]])
    for lam in (0.06, 0.4):
        result = solve_penalized(points, lam, penalty=penalty, loss=loss, weights="knn")
        assert result.converged and result.gap <= 1e-6


@pytest.mark.parametrize("loss", ["absolute", "huber"])
def test_a_robust_loss_fetches_two_outliers_that_lie_together(loss):
    result = solve_penalized(np.vstack([X, [1e6, 0], [1e6, 1]]), 0.4, loss=loss)
    assert result.converged and np.abs(result.centroids).max() < 10


def test_too_many_pairs_times_features_are_refused():
    with pytest.raises(ValueError, match="200,000,000 pairs times features"):
        solve_penalized(np.arange(1000)[:, None] * np.ones(500), 1)
    with pytest.raises(ValueError, match="500,000 pairs times features"):
        solve_penalized(np.arange(400)[:, None] * np.ones(10), 1, solver="cvxpy")


@pytest.mark.parametrize("lam", [0.05, 1, 20])
def test_neighbour_weights_agree_with_cvxpy(lam):
    points = make_moons(300, noise=0.1, random_state=0)[0]
    W = knn_weights(points)
    ours = solve_penalized(points, lam, weights=W)
    theirs = solve_penalized(points, lam, weights=W, solver="cvxpy")
    assert ours.objective == pytest.approx(theirs.objective, rel=1e-6)
    assert (np.diff(ours.history["evaluations"]) > 0).all()


@pytest.mark.parametrize("solver", ["auto", "str", "nstr"])
@pytest.mark.parametrize("penalty", [TLP(2.0), MCP(2.0), SCAD(2.0), Lp(0.5)])
def test_nonconvex_penalties_match_a_grid_search(penalty, solver):
    x, lam = np.array([0.0, 0.3, 3.0]), 0.3
    # The centroids have the mean of the points, which leaves two free.
    a, b = (axis.ravel() for axis in np.meshgrid(*[np.linspace(-0.5, 3.5, 161)] * 2))
    mu = np.column_stack([a, b, x.sum() - a - b])
    penalties = sum(penalty.value(mu[:, [i]] - mu[:, [j]]) for i, j in [(0, 1), (0, 2), (1, 2)])
    values = ((mu - x) ** 2).sum(axis=1) / 2 + lam * penalties
    result = solve_penalized(x[:, None], lam, penalty=penalty, solver=solver)
    assert result.centroids.ravel() == pytest.approx(mu[values.argmin()], abs=0.03)
    assert result.labels.tolist() == [0, 0, 1] and result.gap is None
    assert result.stationarity <= 1e-3


@pytest.mark.parametrize("penalty", ["tlp", "mcp", "scad", "lp"])
def test_nonconvex_penalties_have_less_bias(penalty):
    means = np.array([X[k == TRUTH].mean(axis=0) for k in TRUTH])
    convex, other = (solve_penalized(X, 0.5, penalty=name) for name in ("l2", penalty))
    assert same_partition(convex.labels, TRUTH) and same_partition(other.labels, TRUTH)
    assert np.linalg.norm(other.centroids - means) < np.linalg.norm(convex.centroids - means) / 2


@pytest.mark.parametrize("solver", ["auto", "nstr"])
@pytest.mark.parametrize(("penalty", "loss"), [("l2", "squared"), ("mcp", "huber")])
def test_units_and_offsets_do_not_matter(penalty, loss, solver):
    options = {"penalty": penalty, "loss": loss, "solver": solver}
    plain = solve_penalized(X, 0.4, **options)
    for unit, offset in [(1e-30, 0), (1e30, 0), (1, 1e8)]:
        other = solve_penalized(X * unit + offset, 0.4 * unit, **options)
        assert (other.labels == plain.labels).all()
        assert other.objective / unit**2 == pytest.approx(plain.objective, rel=2e-3)


@pytest.mark.parametrize("penalty", ["l2", "l1", "mcp"])
def test_degenerate_data(penalty):
    piles = np.repeat([[0.0, 0.0], [5.0, 5.0]], 500, axis=0)
    wide = np.random.default_rng(0).normal(size=(4, 300))
    for data, K in [(np.ones((10, 2)), 1), ([[1, 2]], 1), (piles, 2), (wide, 4)]:
        assert (
            solve_penalized(data, 0.1, penalty=penalty, weights=knn_weights(data)).n_clusters == K
        )
    assert solve_penalized(np.c_[X, np.ones(9)], 0.5, penalty=penalty).n_clusters == 3


@pytest.mark.parametrize("solver", ["auto", "str", "nstr"])
def test_an_early_stop_warns_and_its_gap_holds(solver):
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        result = solve_penalized(X, 0.4, solver=solver, max_iter=2)
    assert not result.converged and result.n_iter == 2
    assert result.objective * (1 - result.gap) <= solve_penalized(X, 0.4).objective


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"lam": -1}, "lam must"),
        ({"lam": np.nan}, "lam must"),
        ({"penalty": "l3"}, "penalty must"),
        ({"loss": "hinge"}, "loss must"),
        ({"solver": "admm"}, "solver must"),
        ({"solver": "cvxpy", "penalty": "mcp"}, "convex penalty"),
        ({"tol": 0}, "tol must"),
        ({"max_iter": 0}, "max_iter must"),
        ({"init": X[:2]}, "init must"),
    ],
)
def test_bad_input_is_named(options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        solve_penalized(**({"X": X, "lam": 1} | options))
