"""The flows that prove a solution: where they start, and the bound that they give."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import make_moons

from kmrelax_lite import PenalizedObjective, knn_weights, penalized_path, solve_penalized
from kmrelax_lite.penalized.budget import Budget
from kmrelax_lite.penalized.norms import dual_norms, project
from kmrelax_lite.penalized.paths.contraction import Solution
from kmrelax_lite.penalized.paths.flows import Network, tangent
from kmrelax_lite.penalized.paths.robust import ropes_of
from kmrelax_lite.penalized.paths.route import Route
from kmrelax_lite.penalized.paths.stages import uncontract

NORMS = [("l2", 2), ("l1", 1), ("linf", np.inf)]


def random_flows(rng, f, q):
    """Shares of capacity, of which some are taut."""
    return project(rng.normal(size=(len(f.weights), f.X.shape[1])), np.ones(len(f.weights)), q)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from(NORMS))
def test_any_guess_is_spread_into_feasible_flows_with_the_same_net_forces(seed, norm):
    rng, (penalty, q) = np.random.default_rng(seed), norm
    f = PenalizedObjective(
        rng.normal(size=(20, 3)), 1, penalty=penalty, weights=np.triu(rng.random((20, 20)), 1)
    )
    graph = Solution.at_rest(f, f.X).graph.contract(rng.choice(190, 12))[0]
    flows = project(rng.normal(size=(graph.n_edges, 3)) / 2, np.ones(graph.n_edges), q)
    coarse = Solution(graph, graph.means, flows, q, np.zeros_like(f.X))

    fine = uncontract(f, coarse, random_flows(rng, f, q), 1e-6, Budget(0))
    assert dual_norms(fine.flows, q).max() <= 1 + 1e-6
    outflow = f.incidence.T @ (f.weights[:, None] * fine.flows)
    expected = graph.incidence @ (graph.weights[:, None] * flows)
    assert np.eye(len(expected))[graph.members].T @ outflow == pytest.approx(expected, abs=1e-5)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from(NORMS), st.sampled_from(["absolute", "huber"]))
def test_flows_that_overload_a_robust_loss_still_give_a_bound(seed, norm, loss):
    rng, (penalty, q) = np.random.default_rng(seed), norm
    X, lam = rng.normal(size=(8, 2)), rng.uniform(0.05, 0.5)
    model = {"penalty": penalty, "loss": loss, "sample_weight": rng.uniform(0.5, 2, 8)}
    f = PenalizedObjective(X, lam, **model)
    best = solve_penalized(X, lam, solver="cvxpy", **model)
    # Flows along the differences give high bounds, and so the sharpest test.
    along = project(1e3 * (f.incidence @ best.centroids), np.ones(len(f.weights)), q)
    for shares in (along, random_flows(rng, f, q)):
        assert f.lower_bound(lam * f.weights[:, None] * shares) <= best.objective * (1 + 1e-9)


def test_one_overloaded_pair_does_not_lower_the_bound_on_the_others():
    X, weights = np.tile([[0.0], [1]], (11, 1)), np.zeros((22, 22))
    weights[range(0, 22, 2), range(1, 22, 2)] = [0.55] + 10 * [0.4]
    f = PenalizedObjective(X, 1, loss="absolute", weights=weights)
    # The minimum is 4.5. Scaling would leave 4.55 / 1.1, but the excess drags just two centroids.
    assert f.lower_bound(-f.weights[:, None]) == pytest.approx(4.55 - 2 * 0.05)


@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_one_step_of_rigid_ropes_is_the_proximal_step_of_a_whole_node(seed):
    rng = np.random.default_rng(seed)
    X, mass = rng.integers(5, size=(9, 2)).astype(float), rng.uniform(0.2, 3, 9)
    f = PenalizedObjective(X, 1, loss="absolute", sample_weight=mass)
    at = Solution.at_rest(f, X)
    at = at.contracted(*at.graph.contract(rng.choice(36, 6)))
    inertia, pulled = rng.uniform(0.1, 3, len(at.mu)), rng.normal(size=at.mu.shape)
    moved = at.mu + 0.6 * (ropes_of(f, at, inertia).step(at.mu, pulled, 0.6) - pulled)

    grid = np.linspace(-5, 9, 14_001)
    for (k, c), start in np.ndenumerate(at.mu - 0.6 * pulled):
        own = at.graph.members == k
        loss = np.abs(grid[:, None] - X[own, c]) @ mass[own] / 2
        best = grid[np.argmin(0.6 * loss + inertia[k] * (grid - start) ** 2 / 2)]
        assert moved[k, c] == pytest.approx(best, abs=1e-3)


@pytest.mark.parametrize("loss", ["absolute", "huber"])
def test_frozen_slopes_leave_the_minimizer_of_a_robust_loss_where_it_is(loss):
    X = np.random.default_rng(0).normal(size=(40, 2))
    f = PenalizedObjective(X, 0.6, loss=loss, weights=knn_weights(X, 5))
    route = Route(f, X, stacked=False)
    assert 1 < len(route.solve(f.lam, 1e-8, Budget()).centers) < 40
    solution = route.ascent.solution
    held = replace(Solution.at_rest(f, solution.centroids), slopes=solution.slopes)
    frozen = Network(f, held, tangent(f, held)).frozen(held)
    best = solve_penalized(X, f.lam, loss=loss, weights=knn_weights(X, 5), solver="cvxpy", tol=1e-9)
    assert frozen.climb(held, f.lam, 0.0, Budget())[0].mu == pytest.approx(best.centroids, abs=1e-3)


def test_large_clusters_under_the_absolute_loss_are_proved_in_few_steps():
    X = make_moons(1000, noise=0.1, random_state=0)[0]
    assert penalized_path(X, np.geomspace(20, 60, 5), loss="absolute", max_iter=2500).converged


def test_a_level_is_proved_in_fewer_steps_after_the_one_before():
    X = make_moons(2000, noise=0.1, random_state=0)[0]
    f = PenalizedObjective(X, 0, weights=knn_weights(X))
    route, warm, cold = Route(f, X, stacked=False), Budget(), Budget()
    for lam in np.geomspace(1, 30, 16):
        forgetful = route.copy()
        forgetful._proofs = ()
        assert route.solve(lam, 1e-6, warm).converged
        assert forgetful.solve(lam, 1e-6, cold).converged
    assert warm.spent < 0.9 * cold.spent


@pytest.mark.parametrize("seed", [3, 6, 11])
def test_steep_slopes_do_not_swing_a_path_for_ever(seed):
    X = np.random.default_rng(seed).normal(size=(300, 3))
    assert penalized_path(X, penalty="lp", max_iter=5000).converged
