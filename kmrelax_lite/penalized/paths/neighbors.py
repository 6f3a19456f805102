"""The exact nearest neighbours of points, each found in the least precision that is enough."""

from functools import partial

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

from kmrelax_lite._checks import SKLEARN_LOCK, Array
from kmrelax_lite._labels import order_within
from kmrelax_lite.penalized.norms import BLOCK, lengths
from kmrelax_lite.penalized.paths.screening import candidates

# Inner products rank a distance to seven digits if it is at least this share of the points' norms.
RESOLVED = 1e-4
# The points in a leaf of a k-d tree, for each feature.
LEAF_SIZE = 12
# With up to so many features, a tree is about the quickest way whatever the data.
FEW_FEATURES = 7
# A tree visits one point in the time that a scan takes for this many.
VISIT_COST = 30
# This many points are tried, to see how many a search would visit.
PROBES = 16
# Screening pays from this many points for each neighbour on.
SCREENED = 80


def nearest_points(points: Array, queries: Array, k: int) -> tuple[Array, Array]:
    """The distances from each query to its k nearest points, and their indices."""
    search = _search_tree if _suits_a_tree(points) else _scan
    return search(points, queries, k)


def nearest_among(points: Array, k: int) -> tuple[Array, Array]:
    """As ``nearest_points(points, points, k)``, but several times as fast in many features."""
    n = len(points)
    if _suits_a_tree(points):
        return _search_tree(points, points, k)
    if n < SCREENED * k:
        return _scan(points, points, k)
    i, j = candidates(points, k)
    found = np.bincount(i, minlength=n) > 0
    distances, neighbors = np.empty((n, k)), np.empty((n, k), dtype=np.intp)
    distances[found], neighbors[found] = _rank(points, points, i, j, k)
    if not found.all():
        distances[~found], neighbors[~found] = _scan(points, points[~found], k)
    return distances, neighbors


def _scan(points: Array, queries: Array, k: int) -> tuple[Array, Array]:
    """Compare each query with every point, by inner products in double precision."""
    origin = np.median(queries, axis=0)
    centered = queries - origin
    with SKLEARN_LOCK:
        search = NearestNeighbors(n_neighbors=k, algorithm="brute").fit(points - origin)
        found = search.kneighbors(centered, return_distance=False)
    asking = np.arange(len(queries)).repeat(k)
    distances, neighbors = _rank(points, queries, asking, found.ravel(), k)
    blurred = distances[:, -1] < RESOLVED * lengths(centered)
    if blurred.any():  # The tree subtracts before it squares, so it loses no digits.
        distances[blurred], neighbors[blurred] = _search_tree(points, queries[blurred], k)
    return distances, neighbors


def _rank(points: Array, queries: Array, i: Array, j: Array, k: int) -> tuple[Array, Array]:
    """Measure the pairs (query i, point j), and keep the k shortest of each query among them."""
    apart = np.empty(len(i))
    for pairs in np.array_split(np.arange(len(i)), 1 + len(i) * points.shape[1] // BLOCK):
        apart[pairs] = lengths(queries.take(i[pairs], axis=0) - points.take(j[pairs], axis=0))
    order = order_within(i, apart)
    starts = np.flatnonzero(np.diff(i[order], prepend=-1))
    nearest = order[starts[:, None] + np.arange(k)]
    return apart[nearest], j[nearest]


def _suits_a_tree(points: Array) -> bool:
    """Whether a tree can rule out most points, as it can near a surface in any number of features.

    A search visits a leaf, and about the points within twice the distance to its tenth neighbour.
    """
    n, p = points.shape
    if p <= FEW_FEATURES:
        return True
    spare = n / VISIT_COST - LEAF_SIZE * p
    if spare <= 0:
        return False
    table = cdist(points[:: n // PROBES], points)
    return (table <= 2 * np.partition(table, 10)[:, 10, None]).sum(axis=1).mean() < spare


def _search_tree(points: Array, queries: Array, k: int) -> tuple[Array, Array]:
    """Search a k-d tree, whose leaves are larger where more features make pruning rarer."""
    # Cuts at midpoints keep the cells round, and so prune better than cuts at medians.
    tree = partial(KDTree, leafsize=LEAF_SIZE * points.shape[1], balanced_tree=False)
    order = tree(points).indices  # In this order, a leaf's points are adjacent in memory.
    distances, found = tree(points[order]).query(queries, k)
    return distances.reshape(-1, k), order[found].reshape(-1, k)
