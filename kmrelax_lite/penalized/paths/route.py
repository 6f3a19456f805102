"""The default solver: follow lambda upwards while contracting, and then prove (chapter 12)."""

from copy import copy
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kmrelax_lite._checks import Array
from kmrelax_lite._labels import first_members
from kmrelax_lite.penalized.budget import Budget
from kmrelax_lite.penalized.norms import dots, project
from kmrelax_lite.penalized.objective import PenalizedObjective
from kmrelax_lite.penalized.paths.ascent import Ascent, continued
from kmrelax_lite.penalized.paths.contraction import Solution
from kmrelax_lite.penalized.paths.proof import Gap, exactness, prove

# The defaults of `tol`, for a convex and for a nonconvex model.
GAP = 1e-6
STATIONARITY = 1e-4
# The tolerance of a guess that is going to be proved, and so mended.
GUESS = 1e-5
# A polish that leaves too much force is repeated this much more exactly.
FINER = 10
# A nonconvex model's clusters are split if its tangent model gains this share by that.
SPLIT = 1e-5


class Clusters(NamedTuple):
    """A result. Its `error` is the relative duality gap, or the stationarity, if it is known."""

    labels: Array
    centers: Array
    objective: float
    converged: bool
    error: float = np.nan


class Route:
    """The solutions of f for one lambda after another, from centroids at `start`.

    A separable penalty makes the coordinates independent problems. If `stacked`, they become one
    problem on the line, with a copy of the graph for each, so that each can fuse in its own time.
    """

    def __init__(self, f: PenalizedObjective, start: Array, *, stacked: bool) -> None:
        self.f = f
        self.stacked = stacked and f.X.shape[1] > 1
        self._solved = _stack(f) if self.stacked else f.at(0)
        mu = start.T.reshape(-1, 1) if self.stacked else start
        self.ascent = Ascent(self._solved, Solution.at_rest(self._solved, mu))
        # The last two values of lambda that were proved, each with its flows on the full graph.
        self._proofs: tuple[tuple[float, Array], ...] = ()

    def copy(self) -> "Route":
        """A route that stays where this one is now."""
        twin = copy(self)
        twin.ascent = copy(self.ascent)
        return twin

    def follow(self, lam: float, tol: float, budget: Budget) -> Clusters:
        """Move on to a larger lambda, keeping every fusion so far."""
        if not lam:
            return at_the_points(self.f)
        converged = self.ascent.solve(lam, tol, budget)
        return self._clusters(self._solved.at(lam), self.ascent.solution, converged)

    def solve(self, lam: float, tol: float, budget: Budget) -> Clusters:
        """Move on, and mend the solution until its gap or its stationarity is within `tol`."""
        if not lam:
            return at_the_points(self.f)
        f = self._solved.at(lam)
        self.ascent.solve(lam, min(GUESS, exactness(f, tol)), budget.part(budget.left // 2))
        if f.convex:
            solution, gap = self._prove(f, self.ascent.solution, tol, budget)
            converged, error = gap.error <= tol, gap.relative
        else:
            solution, error = self._local_minimum(f, self.ascent.solution, tol, budget)
            converged = error <= tol and not budget.exhausted
        self.ascent = Ascent(f, solution)
        return self._clusters(f, solution, converged)._replace(error=error)

    def _prove(
        self, f: PenalizedObjective, solution: Solution, tol: float, budget: Budget
    ) -> tuple[Solution, Gap]:
        solution, gap, flows = prove(f, solution, self._expected_flows(f.lam), tol, budget)
        earlier = [proof for proof in self._proofs if proof[0] < f.lam]
        self._proofs = (*earlier[-1:], (f.lam, flows.astype(float, copy=False)))
        return solution, gap

    def _expected_flows(self, lam: float) -> Array:
        """Continue the last two proofs' flows, as shares of capacity, linearly in 1 / lam."""
        if not self._proofs:
            return np.zeros((len(self._solved.weights), self._solved.X.shape[1]))
        (first, before), (last, now) = self._proofs[0], self._proofs[-1]
        ahead = (1 - last / lam) * first / (last - first) if first < last else 0
        flows = continued(now, before, min(ahead, 1))
        return project(flows, np.ones(len(flows)), self.ascent.solution.q)

    def _local_minimum(
        self, f: PenalizedObjective, solution: Solution, tol: float, budget: Budget
    ) -> tuple[Solution, float]:
        """Polish and split by turns, until that leaves as many nodes as before.

        The tangent model lies above f but for a constant, so whatever a split gains there, f gains
        too. Returns the stationarity too.
        """
        n_nodes, accuracy = 0, min(tol**2, GUESS)
        while True:
            ascent = Ascent(f, solution)
            ascent.solve(f.lam, accuracy, budget)
            polished = solution = ascent.solution
            error = _stationarity(ascent)
            if budget.exhausted:
                return solution, error
            if error > tol:
                accuracy /= FINER
                continue
            # Flows can test a fusion only under a tangent. Under a power q < 1 it always holds.
            if f.penalty.radial and f.penalty.tangent_order and len(polished.mu) != n_nodes:
                solution = self._prove(f, polished, SPLIT, budget)[0]
            if solution is polished:
                return solution, error
            n_nodes = len(polished.mu)

    def _clusters(self, f: PenalizedObjective, solution: Solution, converged: bool) -> Clusters:
        labels, centers = solution.graph.members, solution.mu
        if self.stacked:
            centroids = solution.centroids.reshape(-1, len(self.f.X)).T.copy()
            labels, centers = _equal_centroids(self.f, centroids)
        return Clusters(labels, centers, solution.value(f), converged)


def usual_tol(f: PenalizedObjective) -> float:
    """The gap, or the stationarity, that a solution is held to by default."""
    return GAP if f.convex else STATIONARITY


def at_the_points(f: PenalizedObjective) -> Clusters:
    """The solution if nothing pulls. Copies of a point coincide there, but need not have fused."""
    return Clusters(*_equal_centroids(f, f.X), 0.0, True, 0.0)


def _equal_centroids(f: PenalizedObjective, centroids: Array) -> tuple[Array, Array]:
    """The labels and centres of the clusters that are linked by pairs of equal centroids."""
    labels = f.labels(centroids, 0)
    return labels, centroids[first_members(labels)]


def _stack(f: PenalizedObjective) -> PenalizedObjective:
    """The objective on the line, with one copy of the graph for each coordinate."""
    n, p = f.X.shape
    weights = sparse.csr_array((f.weights, f.pairs), shape=(n, n))
    return PenalizedObjective(
        f.X.T.reshape(-1, 1),
        0,
        penalty=f.penalty,
        loss=f.loss,
        weights=sparse.block_diag([weights] * p, format="csr"),
        density=f.density,
        sample_weight=np.tile(f.mass, p),
    )


def _stationarity(ascent: Ascent) -> float:
    """The norm of the force that one more step leaves on the nodes, spread over their points."""
    network, at = ascent.network, ascent.solution
    step = network.climb(at, ascent.lam, 0.0, Budget(), steps=1)[0].mu - at.mu
    return float(np.sqrt(network.mass**2 / at.graph.mass @ dots(step, step))) / ascent.f.force
