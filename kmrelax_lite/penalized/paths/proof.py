"""Flows on the full graph, which prove a solution right or show how to mend it (chapter 12).

For a concave penalty they test the convex model that is tangent at the solution.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kmrelax_lite._checks import Array
from kmrelax_lite._run import relative_gap
from kmrelax_lite.penalized.budget import Budget
from kmrelax_lite.penalized.norms import dots, lengths, project
from kmrelax_lite.penalized.objective import PenalizedObjective
from kmrelax_lite.penalized.paths.ascent import Ascent
from kmrelax_lite.penalized.paths.contraction import Solution
from kmrelax_lite.penalized.paths.flows import COPIES, Network, tangent
from kmrelax_lite.penalized.paths.robust import loss_gaps
from kmrelax_lite.penalized.paths.stages import recontract, uncontract

# The steps of the first round, and the factor by which each round is longer than the last.
FIRST_STEPS = 16
LONGER = 1.5
# A round that leaves more than this share of the gap casts suspicion on the centroids.
STALLED = 0.5
# A rival is sought this much more exactly than the gap asks, or it would fuse fine tears again.
MARGIN = 1000
# An edge has closed once it is this share of the error that the gap allows its centroids.
CLOSED = 0.03
# The clusters' mean error may be this many times the tolerance of the whole gap.
LENIENCE = 4
# No error is judged against less than this share of a centroid's size.
ROUNDING = 1e-11


class Gap(NamedTuple):
    """The relative duality gap, or 0 if there is none, and the `error` that is held to `tol`."""

    relative: float
    error: float


def prove(
    f: PenalizedObjective, solution: Solution, guess: Array, tol: float, budget: Budget
) -> tuple[Solution, Gap, Array]:
    """Raise the lower bound and mend the solution, until their gap is within `tol`.

    The flows on the full graph start from a `guess`, and are returned last. While the slopes of a
    robust loss are trusted, they stay frozen. They may be wrong, so the two climbs take turns.
    """
    solution = _closed(f, solution, tol)
    # The centroids of this solution are free to come apart.
    free = uncontract(f, solution, guess, exactness(f, tol), budget)
    value, trusted = solution.value(f), True
    steps, accuracy, last_error = FIRST_STEPS, tol / MARGIN, np.inf
    while True:
        network, gap = _audit(f, solution, free)
        if gap.error > max(tol, STALLED * last_error) and not budget.exhausted:
            trusted = not trusted
            fused = network.fused(free, f.lam, accuracy)
            ascent = Ascent(f, recontract(free, fused, solution.graph.stages))
            ascent.solve(f.lam, accuracy, budget.part(steps))
            rival = _closed(f, ascent.solution, tol)
            its_network, its_gap = _audit(f, rival, free)
            its_value = rival.value(f)
            # These flows need not suit a rival yet, if it lies far off or has another tangent.
            better = its_value < (1 - tol if f.convex else 1) * value
            if better or its_gap.error < gap.error:
                solution, network, gap, value = rival, its_network, its_gap, its_value
            accuracy /= 2
        budget.note(value)
        if gap.error <= tol or budget.exhausted:
            return solution, gap, free.flows
        if trusted:
            free = replace(free, slopes=solution.slopes)
            network = network.frozen(replace(free, mu=solution.centroids))
        free = network.climb(free, f.lam, 0.0, budget, steps)[0]
        steps, last_error = int(LONGER * steps), gap.error


def _closed(f: PenalizedObjective, solution: Solution, tol: float) -> Solution:
    """Contract the edges of a convex model that have closed, even if their flows are taut.

    A ball with corners leaves many such flows, which say nothing of whether an edge has fused.
    """
    if not f.convex:
        return solution
    network, edges = Network(f, solution, tangent(f, solution)), np.arange(solution.graph.n_edges)
    closed = network.shrunk(solution, f.lam, edges, CLOSED * exactness(f, tol) ** 0.5)
    return solution.contracted(*solution.graph.contract(closed)) if len(closed) else solution


def exactness(f: PenalizedObjective, tol: float) -> float:
    """The squared error that a gap of `tol` allows.

    Forces that a robust loss cannot balance lower the bound in proportion, and not by their square.
    """
    return tol if f.loss.quadratic or not f.convex else tol**1.5


def _shares(f: PenalizedObjective, solution: Solution, amounts: Array) -> Array:
    """Amounts of the objective at the points, as shares of their clusters' own sizes.

    That size is its scatter, which fusion erased, or else how far its edges can move it. So no
    outlier or wider group hides another cluster's error.
    """
    graph, network = solution.graph, Network(f, solution, tangent(f, solution))
    reach = f.lam * network.speeds * np.where(np.bincount(graph.members) > 1, COPIES, 1)
    least = reach + network.extents + ROUNDING * lengths(solution.mu)
    # A robust loss lets an outlier into a cluster, so its extent stands in for the scatter.
    spread = graph.scatter / graph.mass if f.loss.quadratic else 0
    sizes = network.mass * (spread + least**2) / 2 + np.finfo(float).tiny
    return np.bincount(graph.members, amounts) / sizes


def _audit(f: PenalizedObjective, solution: Solution, free: Solution) -> tuple[Network, Gap]:
    """The network on the full graph, and the gap between the flows of `free` and the solution."""
    held = replace(free, mu=solution.centroids)
    network = Network(f, free, tangent(f, held))
    imbalance = network.imbalance(held, f.lam)
    errors = network.mass * dots(imbalance, imbalance) / 2
    if not f.loss.quadratic:
        errors += loss_gaps(f, held)
    relative = 0.0
    if f.convex:
        flows = project(f.lam * f.weights[:, None] * free.flows, f.lam * f.weights, free.q)
        relative = max(relative_gap(solution.value(f), f.lower_bound(flows)), 0.0)
    local, fused = _shares(f, solution, errors), np.bincount(solution.graph.members) > 1
    # Single points are many, and would dilute the error of a wrong fusion.
    error = max(local.mean(), local @ fused / max(fused.sum(), 1)) / LENIENCE
    return network, Gap(relative, float(max(relative, error)))


def close_calls(f: PenalizedObjective, labels: Array, centers: Array, gap: float) -> Array:
    """The pairs of neighbouring clusters that the gap does not prove apart, under the squared loss.

    The minimizer's centroids, averaged over clusters k and l, differ by within
    ``sqrt(2 gap (1 / n_k + 1 / n_l))`` of ``c_k - c_l``.
    """
    K, mass = len(centers), np.bincount(labels, f.mass)
    first, second = np.sort(labels.take(f.pairs), axis=0)
    first, second = np.divmod(np.unique((first * K + second)[first < second]), K)
    doubt = np.sqrt(2 * gap * (1 / mass[first] + 1 / mass[second]))
    close = lengths(centers[first] - centers[second]) <= doubt
    return np.column_stack([first[close], second[close]])
