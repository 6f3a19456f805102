"""Flows that climb the dual problem while the centroids follow them (chapter 12).

The flows are those of Chi and Lange (2015), and the primal-dual steps those of Zhu and Chan (2008).
"""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from kmrelax_lite._checks import Array
from kmrelax_lite._labels import order_within
from kmrelax_lite.penalized.budget import Budget
from kmrelax_lite.penalized.losses import Squared
from kmrelax_lite.penalized.norms import dots, dual_norms, lengths, packed, project, scale_rows
from kmrelax_lite.penalized.objective import PenalizedObjective
from kmrelax_lite.penalized.paths.contraction import Solution, summing_matrix
from kmrelax_lite.penalized.paths.robust import FAR, Ropes, extents, loss_gaps, ropes_of

# The most steps in one climb.
ROUND = 300
# In step k the centroids go the share alpha = 1 / (1 + k / EASING) of the way to their places.
EASING = 4
# The flows look at them this share of a move ahead, which damps the quickest swings.
THETA = 0.15
# Up to (4 / alpha - 2) / (1 + 2 THETA) times the lemma's step is then stable. Flows take 90%.
STEP = 0.9 / (1 + 2 * THETA)
# Taut ropes give the loss no curvature, so their alpha is fixed. They answer the flows within the
# same step, which makes the 2 above needless.
ROPES_ALPHA = 0.6
ROPES_PACE = (ROPES_ALPHA, STEP * 4 / ROPES_ALPHA, THETA)
# A spring's stiffness changes with its edge, which can double the effect of a step.
SPRINGS = 0.5
# Rounding moves a centroid by up to this many units in its last place.
NOISE = 10
# A robust loss's force is bounded. A node has not settled while this share of it is unbalanced.
UNSETTLED = 0.1
# A flow above this share of its capacity is taut, but for rounding.
TAUT = 1 - 1e-5
# A slack edge has fused once it is CLOSE * sqrt(tol) times as long as it was, and at most SHORT,
CLOSE = 10
SHORT = 0.1
# where copies, which had no length, count as this share of their reach apart.
COPIES = 1e-2
# Fusion is under way once this share of the nodes has met a neighbour,
UNDER_WAY = 0.7
# or, in a tight group of this share of the nodes, once lambda has since grown by this factor.
TIGHT_SHARE = 0.02
TIGHT_LEAD = 10
# Slopes are taken at lengths of at least this many times f.spacing, since some are infinite at 0.
LEAST_LENGTH = 1e-6
# A slope of 0 is raised to this, so that every edge has some capacity to divide by.
LEAST_SLOPE = 1e-30


def tangent(f: PenalizedObjective, at: Solution) -> Array:
    """The penalty's slope on each edge, which gives the convex model that touches f from above.

    A penalty that is no concave function of a norm has no such model, and gets its usual slope.
    """
    if f.convex or not f.penalty.tangent_order:
        return np.full(at.graph.n_edges, f.slope)
    t = np.maximum(at.sizes, LEAST_LENGTH * f.spacing)
    return np.maximum(f.penalty.slope(t), LEAST_SLOPE)


class Network:
    """A graph whose edges carry flows of dual l_q norm at most ``lam * weights``, for any lam.

    Flows are held as shares of those capacities, so they change little along a path. Node k has
    the speed v_k, its edges' weight over its mass, and no flows can move it further than lam v_k.
    Under a robust loss, the mass is multiplied by the loss's curvature across the node's extent.
    """

    def __init__(self, f: PenalizedObjective, at: Solution, slopes: Array) -> None:
        self.f, self.graph = f, at.graph
        self.weights = at.graph.weights * slopes
        self.mass, self.extents = at.graph.mass, np.zeros(len(at.mu))
        if not f.loss.quadratic:
            self.extents = extents(f, at)
            self.mass = self.mass * f.loss.slope(self.extents) / self.extents
        self.degrees = at.graph.totals(self.weights)
        self.speeds = self.degrees / self.mass
        #: Times lam, how far each edge's ends can move towards each other: its unit of length.
        self.reach = self.speeds.take(at.graph.pairs[0]) + self.speeds.take(at.graph.pairs[1])

    def frozen(self, at: Solution) -> "Network":
        """The network under a squared loss that exerts the same forces at this solution.

        If the solution is right, the two have the same flows, and this one finds them far sooner.
        """
        if self.f.loss.quadratic:
            return self
        squared = copy(self.f)
        squared.loss = Squared()
        means = at.mu + Ropes(self.f, at, self.mass).force
        graph = replace(self.graph, mass=self.mass, means=means, weights=self.weights)
        return Network(squared, replace(at, graph=graph), np.ones(graph.n_edges))

    def _pull_matrix(self, strength: Array, dtype: DTypeLike = float) -> Any:
        """The matrix that takes flows of this strength to how far they pull each node back."""
        ends = np.empty((len(strength), 2), dtype=np.int32)
        entries: Array = np.empty(ends.shape, dtype)
        for side, sign in enumerate((1, -1)):
            nodes = ends[:, side] = self.graph.pairs[side]
            np.multiply(strength, (sign / self.mass).take(nodes), out=entries[:, side])
        return summing_matrix(ends, len(self.mass), entries)

    def first_fusions(self, parts: Array) -> Array:
        """For each part of the nodes, the lambda at which fusion would be under way, if ever."""
        meetings = self._meetings()
        ascending, sizes = meetings[order_within(parts, meetings)], np.bincount(parts)
        last = np.maximum(np.bincount(parts, meetings < np.inf) - 1, 0)
        places = sizes.cumsum() - sizes + np.outer([TIGHT_SHARE, UNDER_WAY], last).astype(int)
        tight, usual = ascending[places]
        return np.minimum(TIGHT_LEAD * tight, usual)

    def _meetings(self) -> Array:
        """The lambda at which each node would meet a neighbour, if all kept their first speeds."""
        graph = self.graph
        distances, closing = self._first_approach()
        # A hub soon stands among its neighbours, so it counts for the less, the more edges it has.
        degrees = self.degrees.take(graph.pairs)
        damping = (np.minimum(*degrees) / degrees) ** 2
        closing = np.minimum(closing, np.add(*(damping * self.speeds.take(graph.pairs))))
        # On a lattice the pulls cancel, and what rounding leaves of them closes nothing.
        closes = closing > np.finfo(np.float32).eps * self.reach
        pulling = closes & (self.weights > 2 * LEAST_SLOPE * graph.weights)
        lams = np.divide(distances, closing, np.full(graph.n_edges, np.inf), where=pulling)
        meetings = np.full(len(self.mass), np.inf)
        for ends in graph.pairs:
            np.minimum.at(meetings, ends, lams)
        return meetings

    def _first_approach(self) -> tuple[Array, Array]:
        """Each edge's length, and the speed at which it shrinks if every flow is taut."""
        graph = self.graph
        directions = np.empty((graph.n_edges, graph.means.shape[1]))
        distances, closing = np.empty((2, graph.n_edges))
        for block in graph.blocks():
            z = graph.differences(graph.means, block)
            distances[block] = apart = lengths(z)
            directions[block] = scale_rows(z, 1 / np.where(apart > 0, apart, 1))
        velocities = self._pull_matrix(self.weights) @ directions
        for block in graph.blocks():
            closing[block] = dots(directions[block], graph.differences(velocities, block))
        return distances, closing

    def imbalance(self, at: Solution, lam: float) -> Array:
        """The force that the loss and the flows leave on each node, over its mass: a length."""
        outflow = self.graph.incidence @ scale_rows(at.flows.astype(float), self.weights)
        pulled = scale_rows(outflow, lam / self.mass)
        if self.f.loss.quadratic:
            return self.graph.means - at.mu - pulled
        return Ropes(self.f, at, self.mass).force - pulled

    def climb(
        self,
        start: Solution,
        lam: float,
        enough: float,
        budget: Budget,
        steps: int = ROUND,
        *,
        tested: bool = True,
    ) -> tuple[Solution, float]:
        """Step until the nodes' typical imbalance, squared and in their own units, is `enough`.

        Returns the solution, and that error. With a robust loss, it includes the loss's gap. If
        it is not `tested`, all the steps are taken, and `enough` only sets the precision.
        """
        f, graph = self.f, self.graph
        ropes = None if f.loss.quadratic else ropes_of(f, start, self.mass)
        dtype, scale, units = self._precision(start.mu, lam, enough)
        means, mu = (np.asarray(rows / scale, dtype) for rows in (graph.means, start.mu))

        # As a length y, its share times its radius, a flow steps by its edge's difference.
        radii = (lam / scale * self.reach + np.finfo(dtype).tiny).astype(dtype)
        y = scale_rows(start.flows.astype(dtype, order="C"), radii)
        pull = self._pull_matrix(self.weights / self.reach, packed(y).dtype)
        blocks = [(block, y[block], radii[block]) for block in graph.blocks()]
        packed_y, has_ball = packed(y), f.penalty.tangent_order

        error, ahead = np.inf, mu
        for k in range(min(steps, budget.left)):
            alpha, length, lead = ROPES_PACE if ropes else _pace(k)
            length *= 1 if has_ball else SPRINGS
            stretched = length * ahead
            # 1. Each flow steps along its edge, and returns to its ball.
            for block, flows, limits in blocks:
                z = graph.differences(stretched, block)
                flows += z
                if has_ball:
                    project(flows, limits, start.q)
                else:
                    flows *= self._spring_share(z / length, limits / length)
            # 2. Each centroid moves the share alpha of the way to where the forces would balance.
            pulled = (pull @ packed_y).view(dtype).reshape(mu.shape)
            imbalance = (ropes.step(mu, pulled, alpha) if ropes else means - mu) - pulled
            move = ropes.tethered(mu, alpha * imbalance, k) if ropes else alpha * imbalance
            mu = mu + move
            budget.spend(1)
            if tested and k % 2:  # A test costs a third of a step on a small graph.
                error = _typical(lengths(imbalance) / units)
                if error <= enough or budget.exhausted:
                    break
            ahead = mu + lead * move

        if dtype == np.float32:  # Only the way from the means is rounded, and not the means.
            mu = graph.means + scale * (mu - means).astype(float)
        solution = replace(start, mu=mu, flows=scale_rows(y, 1 / radii))
        if ropes:
            least_rope = ropes.least_lengths(mu, self.extents) if error > enough else 0.0
            solution = replace(solution, slopes=ropes.slopes, least_rope=least_rope)
            error += np.mean(loss_gaps(f, solution) / (self.mass * (units + self.extents) ** 2))
        return solution, error

    def _precision(self, mu: Array, lam: float, enough: float) -> tuple[Any, float, Array]:
        """The type to compute in, the length to divide by, and then each node's unit of length."""
        units = lam * self.speeds + COPIES * self.extents + np.finfo(float).tiny
        if enough and not self.f.loss.quadratic:
            units = np.minimum(units, UNSETTLED / np.sqrt(enough) * self.extents)
        sizes = lengths(mu) + units
        # In a unit below this many times its rounding, a node would never be seen to settle.
        margin = NOISE / np.sqrt(enough) if enough else 1
        plain = self.f.loss.quadratic and self.f.penalty.tangent_order and len(self.reach)
        if plain and enough:
            scale = sizes.max()
            single = np.finfo(np.float32).eps * (margin * scale)
            if single < lam * self.reach.min():
                return np.float32, scale, np.maximum(units, single) / scale
        return np.float64, 1.0, np.maximum(units, np.finfo(float).eps * margin * sizes)

    def _spring_share(self, z: Array, limits: Array) -> Array:
        """What a flow keeps if its edge is a spring that pulls as hard as the penalty does at z.

        This stands in for the projection, and needs only `smooth` (Chambolle, 2004).
        """
        return 1 - 1 / (1 + self._stiffness(z) * limits[:, None])

    def _stiffness(self, z: Array) -> Array:
        """The smoothed penalty's gradient over z, as a share of capacity."""
        f = self.f
        return f.penalty.smooth(z, LEAST_LENGTH * f.spacing, f.density)[1] / f.slope

    def _edge_units(self, lam: float) -> Array:
        """Each edge's reach, but an outlier on its way is judged in its neighbours' units."""
        if self.f.loss.quadratic:
            return lam * self.reach
        return np.minimum(lam * self.reach, FAR * np.minimum(*self.extents.take(self.graph.pairs)))

    def fused(self, at: Solution, lam: float, tol: float) -> Array:
        """The edges that have capacity to spare, and have shrunk to next to nothing.

        At the minimum the first implies the second. Springs have no capacity, so must shrink more.
        """
        if self.f.penalty.tangent_order:
            slack, close = (dual_norms(at.flows, at.q) < TAUT).nonzero()[0], CLOSE
        else:
            slack, close = np.arange(len(at.flows)), 1
        if not self.f.loss.quadratic:  # An outlier's flows say nothing until it has come to rest.
            first, second = self.extents.take(at.graph.pairs[:, slack])
            slack = slack[np.maximum(first, second) <= FAR**2 * np.minimum(first, second)]
        return self.shrunk(at, lam, slack, close * tol**0.5)

    def shrunk(self, at: Solution, lam: float, edges: Array, share: float) -> Array:
        """Those of the `edges` that have shrunk to this share of their first length or reach."""
        now, at_first = (lengths(at.graph.differences(x, edges)) for x in (at.mu, at.graph.means))
        units = self._edge_units(lam).take(edges)
        at_first = np.minimum(at_first, units) + COPIES * units
        return edges[now <= min(share, SHORT) * at_first]

    def slackness(self, at: Solution, lam: float) -> float:
        """The edges' terms of the duality gap, each in its own unit, on average."""
        gaps = at.slackness
        if not self.f.penalty.tangent_order:
            z = at.graph.differences(at.mu)
            gaps = np.abs(dots(self._stiffness(z) * z - at.flows, z))
        return float(gaps @ (1 / np.maximum(at.sizes, self._edge_units(lam))) / max(len(gaps), 1))


def _pace(k: int) -> tuple[float, float, float]:
    """In step k: alpha, the length of the flows' step, and how far they look ahead."""
    alpha = 1 / (1 + k / EASING)
    return alpha, STEP * (4 / alpha - 2), THETA * (1 - alpha)


def _typical(errors: Array) -> float:
    """The root mean square of the squares, which a majority of small errors dilutes but little."""
    squares = errors * errors
    return float(squares.dot(squares) / len(squares)) ** 0.5
