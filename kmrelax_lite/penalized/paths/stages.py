"""Flows for the full graph, passed down through the stages of its contraction (chapter 12)."""

from dataclasses import replace

import numpy as np

from kmrelax_lite._checks import Array
from kmrelax_lite._labels import components, first_members
from kmrelax_lite.penalized.budget import Budget
from kmrelax_lite.penalized.norms import dual_norms, scale_rows
from kmrelax_lite.penalized.objective import PenalizedObjective
from kmrelax_lite.penalized.paths.contraction import Graph, Solution, averaged
from kmrelax_lite.penalized.paths.flows import Network, tangent

# A stage with r times fewer edges than the full graph climbs at most this many steps times sqrt(r).
STEPS = 20
# Within a node, flows count as balanced at this share of the error that is allowed,
BALANCED = 1e-2
# and on a whole stage at this share, since what they leave there is slow to mend on finer ones.
SETTLED = 1e-6


def uncontract(
    f: PenalizedObjective, solution: Solution, guess: Array, error: float, budget: Budget
) -> Solution:
    """The solution on the full graph, with flows that follow a `guess` wherever they can.

    The contractions are undone one stage at a time. The edges that reappear balance the forces
    within their node, while all other flows stay, and then all flows of the stage climb together.
    So no force has to cross more than a few edges.
    """
    graphs, guesses = (*solution.graph.stages, solution.graph), [guess]
    for graph in graphs[1:]:
        guesses.append(averaged(graph.descent.averages, guesses[-1]))
    while (coarse := solution.graph).stages:
        fine = coarse.stages[-1]
        flows = _spread(solution, guesses.pop(), guesses[-1])
        mu = solution.mu.take(coarse.descent.parents, axis=0)
        solution = replace(solution, graph=fine, mu=mu, flows=flows)
        network = Network(f, solution, tangent(f, solution)).frozen(solution)
        _balance(network, solution, coarse.descent.inside, BALANCED * error, budget)
        if fine.stages:
            steps = int(STEPS * np.sqrt(graphs[0].n_edges / fine.n_edges))
            climbed = network.climb(solution, f.lam, SETTLED * error, budget, steps)[0]
            solution = replace(solution, flows=climbed.flows)
    return solution


def _spread(solution: Solution, means: Array, guess: Array) -> Array:
    """Flows on the last stage that average to the solution's, where the `guess` has these `means`.

    The flows along one edge keep a share of their guessed differences. If the edge has the spare
    capacity s and its mean moves by d, then s / (s + d) of them overloads none.
    """
    descent = solution.graph.descent
    spare = np.maximum(1 - dual_norms(solution.flows, solution.q), 0)
    moved = dual_norms(solution.flows - means, solution.q)
    kept = spare / (spare + moved + np.finfo(float).tiny)
    shifts = np.vstack([solution.flows - kept[:, None] * means, np.zeros(guess.shape[1])])
    flows = scale_rows(shifts.take(descent.heirs, axis=0), descent.signs)
    return flows + scale_rows(guess.copy(), np.append(kept, 1).take(descent.heirs))


def _balance(network: Network, at: Solution, edges: Array, enough: float, budget: Budget) -> None:
    """Change the flows on these edges, in place, until they balance the forces on their ends.

    The network has the squared loss, or a frozen one.
    """
    f = network.f
    flows = at.flows.take(edges, axis=0)
    at.flows[edges] = 0
    inner = replace(
        at.graph, pairs=at.graph.pairs.take(edges, axis=1), weights=network.weights[edges]
    )
    # Any masses give a balance, and these give every node the same speed.
    mass = inner.totals(inner.weights).astype(float)
    ratios = np.divide(network.mass, mass, np.zeros_like(mass), where=mass > 0)
    means = scale_rows(network.imbalance(at, f.lam), ratios)
    inner = replace(inner, mass=np.where(mass > 0, mass, 1), means=means)
    start = replace(at, graph=inner, mu=np.zeros_like(means), flows=flows)
    balance = Network(f, start, np.ones(len(edges)))
    at.flows[edges] = balance.climb(start, f.lam, enough, budget)[0].flows


def recontract(free: Solution, fused: Array, stages: tuple[Graph, ...]) -> Solution:
    """Contract these edges of the full graph, by way of the old stages, so as to keep them.

    Without stages, the next proof would have to pass its forces across whole clusters.
    """
    i, j = free.graph.pairs.take(fused, axis=1)
    clusters = components(i, j, len(free.mu))
    for parts in [*(stage.members for stage in stages[1:]), clusters]:
        ends = first_members(free.graph.members).take(free.graph.pairs)
        inside = np.equal(*clusters.take(ends)) & np.equal(*parts.take(ends))
        free = free.contracted(*free.graph.contract(np.flatnonzero(inside)))
    return free
