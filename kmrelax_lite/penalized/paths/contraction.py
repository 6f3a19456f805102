"""The graph of pairs, with fused points contracted into weighted nodes (chapter 12)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from kmrelax_lite._checks import Array
from kmrelax_lite._labels import components
from kmrelax_lite.penalized.norms import BLOCK, dots, norms, packed
from kmrelax_lite.penalized.objective import PenalizedObjective

# A matrix of up to so many entries is quicker to build and apply if it is dense.
DENSE = 8000
# Each stage of a contraction has at least this many times fewer edges than the one before.
THINNING = 4


def summing_matrix(groups: Array, k: int, weights: Array) -> Any:
    """The matrix that adds row i, times ``weights[i]``, to the group ``groups[i]``, of k in all.

    With two columns of groups and weights, each row goes to two groups.
    """
    n = len(groups)
    if n * k <= DENSE:
        matrix = np.zeros((k, n), weights.dtype)
        matrix[groups.T, np.arange(n)] = weights.T
        return matrix
    starts = np.arange(0, groups.size + 1, groups.ndim, dtype=groups.dtype)
    return sparse.csc_array((weights.ravel(), groups.ravel(), starts), shape=(k, n))


class Merge(NamedTuple):
    """The matrices that average rows over the nodes, and over the edges, that become one.

    An edge that turns round has a negative entry. Those that vanish go to an extra, last row.
    """

    nodes: Any
    edges: Any


class Descent(NamedTuple):
    """What became of the nodes and edges of a graph's last stage.

    Each node has one of the `parents` and each edge one of the `heirs`, with `signs` and `averages`
    as in a :class:`Merge`. The edges that vanished are those `inside` a node.
    """

    parents: Array
    heirs: Array
    signs: Array
    averages: Any
    inside: Array


def averaged(edges: Any, flows: Array) -> Array:
    """The flows on the edges that remain after a merge, given its matrix for the `edges`."""
    return (edges @ packed(flows))[:-1].view(flows.dtype).reshape(-1, flows.shape[1])


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes that stand for groups of points, and edges with the total weight between two groups.

    Point i belongs to the node ``members[i]``. A node has its points' total `mass`, their `means`,
    and their `scatter`, the sum of squares about the mean. The `pairs` k < l are in ascending
    order. The `stages` are earlier graphs, from the full one on.
    """

    members: Array
    mass: Array
    means: Array
    scatter: Array
    pairs: Array
    weights: Array
    stages: tuple["Graph", ...] = ()

    @staticmethod
    def of(f: PenalizedObjective) -> "Graph":
        """The full graph, in which each point is a node."""
        return Graph(np.arange(len(f.X)), f.mass, f.X, np.zeros(len(f.X)), f.pairs, f.weights)

    @property
    def n_edges(self) -> int:
        return len(self.weights)

    def differences(self, rows: Array, edges: slice | Array = slice(None)) -> Array:
        """For each of these edges, the row at its first node less that at its second."""
        z = rows.take(self.pairs[0][edges], axis=0)
        z -= rows.take(self.pairs[1][edges], axis=0)
        return z

    def blocks(self) -> list[slice]:
        """The edges, in runs that are small enough for the cache."""
        size = max(BLOCK // self.means.shape[1], 1)
        return [slice(start, start + size) for start in range(0, self.n_edges, size)]

    def totals(self, values: Array) -> Array:
        """For each node, the sum of the values on its edges."""
        n = len(self.mass)
        return np.bincount(self.pairs[0], values, n) + np.bincount(self.pairs[1], values, n)

    @cached_property
    def incidence(self) -> Any:
        """The matrix that takes the flows on the edges to each node's outflow."""
        signs = np.tile([1.0, -1.0], (self.n_edges, 1))
        return summing_matrix(self.pairs.T.astype(np.int32, order="C"), len(self.mass), signs)

    def contract(self, fused: Array) -> tuple["Graph", Merge]:
        """Make one node of each group that these edges link."""
        parent = components(self.pairs[0].take(fused), self.pairs[1].take(fused), len(self.mass))
        mass = np.bincount(parent, self.mass)
        nodes = summing_matrix(parent, len(mass), self.mass / mass.take(parent))
        means = nodes @ self.means
        offsets = self.means - means.take(parent, axis=0)
        scatter = np.bincount(parent, self.scatter + self.mass * dots(offsets, offsets))

        keys, signs = self._edges_between(parent, len(mass))
        kept = signs.nonzero()[0]
        kept = kept.take(keys.take(kept).argsort(kind="stable"))  # They are nearly in order.
        keys = keys.take(kept)
        is_first = np.ones(len(keys), dtype=bool)
        np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
        keys = keys.compress(is_first)
        first = keys // len(mass)
        pairs = np.array([first, keys - first * len(mass)])
        heirs = np.full(self.n_edges, len(keys))
        heirs[kept] = is_first.cumsum() - 1
        totals = np.bincount(heirs, self.weights, len(keys) + 1)
        weights, edges = totals[:-1], self._averages(heirs, signs, totals, np.float32)

        stages = self.stages
        if not stages or THINNING * self.n_edges <= stages[-1].n_edges:
            stages = (*stages, self)
        graph = Graph(parent.take(self.members), mass, means, scatter, pairs, weights, stages)
        return graph, Merge(nodes, edges)

    def _edges_between(self, parent: Array, k: int) -> tuple[Array, Array]:
        """A key for each edge's two groups, and its sign: -1 if it turns round, 0 within one."""
        first, second = parent.take(self.pairs)
        return np.minimum(first, second) * k + np.maximum(first, second), np.sign(second - first)

    def _averages(self, heirs: Array, signs: Array, totals: Array, dtype: DTypeLike) -> Any:
        """The matrix that averages flows over the edges' heirs, whose weights are `totals`."""
        shares = signs * self.weights / totals.take(heirs)
        return summing_matrix(heirs, len(totals), shares.astype(dtype, copy=False))

    @cached_property
    def descent(self) -> Descent:
        fine, k = self.stages[-1], len(self.mass)
        parents = np.empty(len(fine.mass), dtype=np.intp)
        parents[fine.members] = self.members
        keys, signs = fine._edges_between(parents, k)
        kept, heirs = signs.nonzero()[0], np.full(fine.n_edges, self.n_edges)
        heirs[kept] = (self.pairs[0] * k + self.pairs[1]).searchsorted(keys.take(kept))
        averages = fine._averages(heirs, signs, np.append(self.weights, 1), float)
        return Descent(parents, heirs, signs.astype(float), averages, np.flatnonzero(signs == 0))


@dataclass(frozen=True, eq=False)
class Solution:
    """A centroid for each node of a graph, and for each edge its flow as a share of capacity.

    Edges are measured in the l_q norm. For a robust loss, each point also has `slopes`, the force
    that it takes up for each unit of its mass, and a `least_rope` while its centroid moves.
    """

    graph: Graph
    mu: Array
    flows: Array
    q: float
    slopes: Array
    least_rope: Array | float = 0.0

    @staticmethod
    def at_rest(f: PenalizedObjective, mu: Array) -> "Solution":
        """These centroids on the full graph, with no forces."""
        flows = np.zeros((len(f.weights), mu.shape[1]), dtype=np.float32)
        return Solution(Graph.of(f), mu, flows, f.penalty.tangent_order or 2, np.zeros_like(mu))

    @property
    def centroids(self) -> Array:
        """The centroid of each point."""
        return self.mu.take(self.graph.members, axis=0)

    @cached_property
    def _measures(self) -> Array:
        measures = np.empty((2, self.graph.n_edges))
        for block in self.graph.blocks():
            z = self.graph.differences(self.mu, block)
            measures[0, block] = norms(z, self.q)
            measures[1, block] = dots(z, self.flows[block].astype(float, copy=False))
        return measures

    @property
    def sizes(self) -> Array:
        """The norm of each edge's difference."""
        return self._measures[0]

    @property
    def slackness(self) -> Array:
        """What each edge's flow leaves of that norm: its term of the duality gap, over capacity."""
        return self._measures[0] - self._measures[1]

    def arguments(self, f: PenalizedObjective) -> Array:
        """A row an edge for the penalty: its size if that is enough, and else its difference."""
        return self.sizes[:, None] if f.penalty.tangent_order else self.graph.differences(self.mu)

    def value(self, f: PenalizedObjective) -> float:
        """The objective, with no smoothing."""
        graph = self.graph
        if f.loss.quadratic:
            offsets = self.mu - graph.means
            loss = (graph.mass @ dots(offsets, offsets) + graph.scatter.sum()) / 2
        else:
            loss = (f.mass @ f.loss.value(self.centroids - f.X)).sum()
        return float(loss + f.lam * (graph.weights @ f.penalty.value(self.arguments(f))))

    def contracted(self, graph: Graph, merge: Merge) -> "Solution":
        """The averages on the graph that `merge` leads to."""
        flows = averaged(merge.edges, self.flows)
        return replace(self, graph=graph, mu=merge.nodes @ self.mu, flows=flows)
