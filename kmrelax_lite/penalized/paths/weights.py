"""The weights w_ij: all pairs, a given matrix, or nearest neighbours (chapters 7 and 12)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.spatial.distance import cdist

from kmrelax_lite._checks import Array, as_floats, as_points, as_weights, check_count
from kmrelax_lite._duplicates import Distinct, merge_duplicates
from kmrelax_lite._labels import components, first_members, group_pairs
from kmrelax_lite.penalized.paths.neighbors import nearest_among, nearest_points

__all__ = ["knn_weights"]

MAX_ALL_PAIRS = 3000
MAX_EDGES = 50_000_000
# Distances this close, relatively, are equal: rounding must not decide who is a neighbour.
TIE = 1e-7
# Even a far outlier keeps this much weight, so that it joins the rest at a finite lambda.
LEAST_WEIGHT = 1e-4
# Points within this share of the distance to their last neighbours are copies, but for rounding.
NEAR_COPY = 1e-6


@dataclass(frozen=True, eq=False)
class NeighborGraph:
    """The edges i < j between distinct points, with their lengths and the weights of one copy.

    Row i of `nearest` holds point i and its k neighbours in order, and row i of `radii` the
    distances to those neighbours, at least two.
    """

    i: Array
    j: Array
    length: Array
    weight: Array
    nearest: Array
    radii: Array

    def matrix(self, mass: Array) -> sparse.csr_array:
        """The upper triangle of the weights, if the points have `mass` copies each."""
        weight = self.weight * np.sqrt(mass[self.i]) * np.sqrt(mass[self.j])
        return sparse.csr_array((weight, (self.i, self.j)), (len(mass), len(mass)))


def as_pairs(weights: Any, n: int) -> sparse.csr_array:
    """The positive weights of the pairs i < j, as an upper triangular matrix."""
    if weights is None:
        check_edges(n, None)
        return sparse.csr_array(~np.tri(n, dtype=bool), dtype=float)
    W = sparse.csr_array(as_floats(weights, "weights", accept_sparse="csr"))
    if W.shape != (n, n):
        raise ValueError(f"weights must have shape ({n}, {n}), but has shape {W.shape}.")
    if W.data.min(initial=0) < 0:
        raise ValueError("weights must not be negative.")
    upper, lower = sparse.triu(W, 1, "csr"), sparse.triu(W.T, 1, "csr")
    if upper.nnz and lower.nnz and abs(upper - lower).max() > 1e-6 * upper.max():
        raise ValueError("weights must be symmetric or triangular; pass (W + W.T) / 2.")
    pairs = sparse.csr_array(upper if upper.nnz else lower)
    pairs.eliminate_zeros()
    return pairs


def knn_weights(
    X: ArrayLike, n_neighbors: int = 10, *, sample_weight: ArrayLike | None = None
) -> sparse.csr_array:
    """Locally scaled Gaussian weights between nearest neighbours (chapter 12).

    Two points are joined if either is among the other's k nearest neighbours. Points that tie for
    the last place count too, up to 4k + 2p neighbours in all. The weight is
    ``exp(-d_ij^2 / (s_i s_j))``, but at least 1e-4, where ``s_i`` is the distance from point i to
    its last neighbour. So neither the units nor the order of the rows matter.

    Copies of a point count as one neighbour. The first copy holds the point's edges, multiplied by
    the square root of the number of copies at each end, and the other copies are tied to it firmly
    enough never to part.

    Parameters
    ----------
    X : array-like of shape (n, p)
        The points.
    n_neighbors : int
        The number of neighbours; all other points, if there are fewer. The limit is 50 million
        neighbours in all.
    sample_weight : array-like of shape (n,), optional
        The number of copies that each row stands for. A row of no weight is tied to the nearest
        row that has some.

    Returns
    -------
    scipy.sparse.csr_array of shape (n, n)
        Symmetric, with a zero diagonal.

    References
    ----------
    Zelnik-Manor and Perona (2004), Self-tuning spectral clustering.

    Examples
    --------
    >>> from kmrelax_lite import knn_weights
    >>> knn_weights([[0.0], [1.0], [3.0]], n_neighbors=1).toarray().round(2)
    array([[0.  , 0.37, 0.  ],
           [0.37, 0.  , 0.14],
           [0.  , 0.14, 0.  ]])
    """
    points, k = as_points(X), check_count(n_neighbors, "n_neighbors")
    n = len(points)
    row_weights = as_weights(sample_weight, n)
    check_edges(n, k)
    distinct = merge_duplicates(points, row_weights)
    pile, mass = distinct.index, distinct.weights
    W = neighbor_graph(distinct.points, k).matrix(mass).tocoo()

    counted = np.flatnonzero(row_weights)
    first = counted[first_members(pile[counted])]
    copies = np.delete(np.arange(n), first)
    # A copy takes its share of the pull on its pile, so a firmer tie is never overcome.
    pull = W.sum(axis=0) + W.sum(axis=1)
    ties = 1 + pull[pile[copies]] * distinct.share[copies]
    ends = np.r_[first[W.row], first[pile[copies]]], np.r_[first[W.col], copies]
    half = sparse.csr_array((np.r_[W.data, ties], np.array(ends, dtype=np.int32)), (n, n))
    return half + half.T


def check_edges(n: int, k: int | None) -> None:
    """Refuse more neighbours than memory is likely to hold. None stands for all pairs."""
    if k is None and n > MAX_ALL_PAIRS:
        raise ValueError(
            f"weights=None joins all pairs, which is limited to {MAX_ALL_PAIRS:,} points, but "
            f"X has {n:,}. Pass weights=knn_weights(X)."
        )
    if k and n * min(k, n - 1) > MAX_EDGES:
        raise ValueError(
            f"n_neighbors={k} gives {n:,} points more than the limit of {MAX_EDGES:,} edges; "
            f"pass at most {MAX_EDGES // n}."
        )


def neighbor_graph(points: Array, k: int) -> NeighborGraph:
    """The graph of :func:`knn_weights`, for distinct points."""
    n, p = points.shape
    k = min(k, n - 1)
    # Ask for one neighbour too many, and again for many more where that one ties with the last.
    distances, neighbors = nearest_among(points, min(k + 2, n))
    radii = np.maximum(distances[:, np.minimum(np.arange(1, max(k, 2) + 1), k)], 1e-150)
    scale, nearest = radii[:, -1], neighbors[:, : k + 1].astype(np.int32)
    tied = np.flatnonzero(distances[:, -1] <= scale * (1 + TIE))
    found = [(np.arange(n), distances, neighbors)]
    if len(tied):
        found.append((tied, *nearest_points(points, points[tied], min(4 * k + 2 * p, n))))
    edges = []
    for rows, distances, neighbors in found:
        near = (distances <= scale[rows, None] * (1 + TIE)) & (neighbors != rows[:, None])
        edges.append((rows.repeat(near.sum(axis=1)), neighbors[near], distances[near]))
    chooser, chosen, length = map(np.concatenate, zip(*edges))

    i, j, order, starts = group_pairs(chooser, chosen, n)
    length = np.maximum(length[order[starts]], 1e-150)
    weight = np.maximum(local_weight(length, scale[i], scale[j]), LEAST_WEIGHT)
    return NeighborGraph(i, j, length, weight, nearest, radii)


def local_weight(length: Array, scale_i: Array, scale_j: Array) -> Array:
    """The Gaussian weight of an edge, whose ends each measure it on their own scale."""
    return np.exp(-(length / scale_i) * (length / scale_j))


def distinct_graph(X: Array, row_weights: Array, k: int) -> tuple[Distinct, NeighborGraph]:
    """Merge the copies and the near copies among the rows, and join each point to k neighbours."""
    distinct = merge_duplicates(X, row_weights)
    graph = neighbor_graph(distinct.points, k)
    scale = np.minimum(graph.radii[graph.i, -1], graph.radii[graph.j, -1])
    near = graph.length < NEAR_COPY * scale
    if not near.any():
        return distinct, graph
    pile = components(graph.i[near], graph.j[near], len(distinct.points))
    snapped = distinct.points[first_members(pile)[pile]]
    distinct = merge_duplicates(snapped[distinct.index], row_weights)
    return distinct, neighbor_graph(distinct.points, k)


def connect(points: Array, i: Array, j: Array) -> tuple[Array, Array]:
    """The edges i < j, followed by short links that make one graph of their components."""
    n, stride = len(points), 1
    while (part := components(i, j, n)).any():
        # Ten neighbours in an ever thinner sample reach across ever wider gaps.
        stride *= 8
        sample = np.union1d(first_members(part), np.arange(0, n, stride))
        distance, near = nearest_among(points[sample], min(10, len(sample)))
        order = distance.ravel().argsort(kind="stable")
        ends = sample[np.c_[order // near.shape[1], near.ravel()[order]]]
        ends = ends[part[ends[:, 0]] != part[ends[:, 1]]]
        links = ends[np.unique(np.sort(part[ends]), axis=0, return_index=True)[1]]
        members = np.split(part.argsort(kind="stable"), np.bincount(part).cumsum())
        for link in links:
            for end in (0, 1, 0, 1):  # Each end in turn moves as near to the other as it can.
                choices = members[part[link[end]]]
                link[end] = choices[cdist(points[choices], points[link[1 - end], None]).argmin()]
        i, j = np.r_[i, links.min(axis=1)], np.r_[j, links.max(axis=1)]
    return i, j
