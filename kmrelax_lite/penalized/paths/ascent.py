"""The default solver's loop: predict, climb and contract, as lambda grows (chapter 12)."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from kmrelax_lite._checks import Array
from kmrelax_lite.penalized.budget import Budget
from kmrelax_lite.penalized.norms import dual_norms, scale_rows
from kmrelax_lite.penalized.objective import PenalizedObjective
from kmrelax_lite.penalized.paths.contraction import Solution
from kmrelax_lite.penalized.paths.flows import TAUT, Network, tangent
from kmrelax_lite.penalized.paths.robust import Ropes

# Short strides are cheaper than a long one, because the graph shrinks on the way.
STRIDE = 1.6
# They need no finer tolerance than this.
STRIDE_TOL = 1e-5
# The nodes must settle this much more exactly than the tolerance, in the square of their error.
CAUTION = 200
# Each climb that stops too soon makes the next this much more cautious.
MORE_CAUTION = 4
# A second contraction in a row has this tolerance, and must take this share of the edges.
VANISHED = 1e-8
WORTH_CONTRACTING = 0.01
# Under a robust loss, a point yields by this share of its extent to a force at the limit.
YIELD = 0.25
# Rounding hides any error below this.
LEAST_TOL = 1e-14
# A pair still pulls if lengthening it by this factor would cost more.
STRETCH = 1.001


class Ascent:
    """The `solution` for one lambda after another, from one at ``f.lam``. Fusions are final.

    A concave penalty is replaced, round by round, by its tangent at the centroids. Every test is
    in the edges' own units of length, so that neither an outlier nor a wider group loosens it.
    """

    def __init__(self, f: PenalizedObjective, start: Solution) -> None:
        self.f, self.lam = f, f.lam
        self.solution = start
        self.slopes = tangent(f, start)
        self.network = Network(f, start, self.slopes)
        # The solution one stride ago, and the logarithm of that stride.
        self.earlier, self.stride = start, np.inf

    @cached_property
    def first_fusions(self) -> float:
        """The lambda at which fusion is under way, roughly. Infinite if nothing can fuse."""
        return float(self.network.first_fusions(np.zeros(len(self.network.mass), dtype=int))[0])

    @property
    def finished(self) -> bool:
        """Whether no pair is still pulled together, so that no larger lambda would differ."""
        if self.f.convex:
            return not self.solution.graph.n_edges
        z, penalty = self.solution.arguments(self.f), self.f.penalty
        return bool((penalty.value(STRETCH * z) <= penalty.value(z)).all())

    def solve(self, lam: float, tol: float, budget: Budget) -> bool:
        """Move on to a lambda that is no smaller, and say whether the budget was enough."""
        tol = max(tol, LEAST_TOL)
        between = STRIDE * self.lam or self.first_fusions
        # The strides keep the tangent, and so stay near the start of a nonconvex model.
        while between * STRIDE**0.5 < lam and self.f.penalty.tangent_order and len(self.slopes):
            self._predict(between)
            self._settle(max(tol, STRIDE_TOL), budget, renew=False)
            between *= STRIDE
        self._predict(lam)
        if self.stride and not (self.f.convex or self.f.loss.quadratic):
            self._loosen()
        return self._settle(tol, budget, renew=not self.f.convex)

    def sketch(self, lam: float, tol: float, steps: int) -> None:
        """Move on in so many steps, under the squared loss, and contract as if `tol` were met."""
        self._predict(lam)
        network, enough = self.network, tol / CAUTION
        self.solution, _ = network.climb(self.solution, lam, enough, Budget(), steps, tested=False)
        if len(fused := network.fused(self.solution, lam, tol)):
            self._contract(fused)
        if not self.f.convex:
            self._renew_tangent()

    def _predict(self, lam: float) -> None:
        """Continue the solution along the line through its last two values, in log lambda."""
        stride = float(np.log(lam / self.lam)) if self.lam else np.inf
        now, before = self.solution, self.earlier
        if stride and 0 < self.stride < np.inf:
            ahead = min(stride / self.stride, 1)
            mu = continued(now.mu, before.mu, ahead)
            flows = continued(now.flows, before.flows, ahead)
            self.solution = replace(now, mu=mu, flows=flows)
        self.earlier, self.lam, self.stride = now, lam, stride

    def _loosen(self) -> None:
        """Take the tangent as if the points had yielded a little, so that no kink traps them."""
        force = Ropes(self.f, self.solution, self.network.mass).force
        self.slopes = tangent(self.f, replace(self.solution, mu=self.solution.mu - YIELD * force))
        self.network = Network(self.f, self.solution, self.slopes)

    def _settle(self, tol: float, budget: Budget, *, renew: bool) -> bool:
        """Climb and contract until the gap is closed and, with `renew`, the tangent stays put."""
        caution, change = float(CAUTION), 0.0
        while not budget.exhausted:
            # While the tangent still moves, its model is not worth solving much more exactly.
            accuracy = max(tol, change)
            enough = accuracy / caution
            self.solution, error = self.network.climb(self.solution, self.lam, enough, budget)
            fused = self.network.fused(self.solution, self.lam, tol)
            while len(fused):
                self._contract(fused)
                # Taut flows that point different ways can add up to a slack one.
                fused = self.network.fused(self.solution, self.lam, min(tol, VANISHED))
                if len(fused) < WORTH_CONTRACTING * len(self.slopes):
                    break
            if renew:
                change = self._renew_tangent()
            elif not self.f.loss.quadratic:
                self.network = Network(self.f, self.solution, self.slopes)
            if max(error, self.network.slackness(self.solution, self.lam)) > accuracy:
                caution = min(MORE_CAUTION * caution, 1 / LEAST_TOL)
            elif max(accuracy, change) <= tol:
                return True
        return False

    def _contract(self, fused: Array) -> None:
        graph, merge = self.solution.graph.contract(fused)
        self.solution = self.solution.contracted(graph, merge)
        self.earlier = self.earlier.contracted(graph, merge)
        slopes = self.slopes if self.f.convex else abs(merge.edges) @ self.slopes
        self.slopes = slopes[: graph.n_edges]
        self.network = Network(self.f, self.solution, self.slopes)

    def _renew_tangent(self) -> float:
        """Take the tangent at mu. Returns the mean squared relative change in the nodes' speeds."""
        at, before, slopes = self.solution, self.network.degrees, tangent(self.f, self.solution)
        # A slack edge keeps its force. With its share kept, steep slopes could swing it for ever.
        shares = dual_norms(at.flows, at.q)
        factors = self.slopes / np.maximum(slopes, shares * self.slopes)
        flows = scale_rows(at.flows.copy(), np.where(shares < TAUT, factors, 1))
        self.solution, self.slopes = replace(at, flows=flows), slopes
        self.network = Network(self.f, self.solution, self.slopes)
        after = self.network.degrees
        return float(np.mean(((after - before) / np.where(after > 0, after + before, 1)) ** 2))


def continued(now: Array, before: Array, ahead: float) -> Array:
    """The values this share of a step further along the line from `before` through `now`."""
    later = now - before
    later *= ahead
    later += now
    return later
