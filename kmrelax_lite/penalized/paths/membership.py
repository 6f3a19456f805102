"""How firmly points belong to their clusters, and where the strays go (chapter 12)."""

import numpy as np
from scipy import ndimage

from kmrelax_lite._checks import Array
from kmrelax_lite._labels import in_order
from kmrelax_lite.penalized.paths.evidence import LOPSIDED
from kmrelax_lite.penalized.paths.neighbors import nearest_points
from kmrelax_lite.penalized.paths.weights import TIE, NeighborGraph

# A stray finds company only at over this many times the median lambda of its cluster.
LATE = 100


def promptness(joined: Array, labels: Array) -> Array:
    """Its cluster's median lambda of joining over each point's own, up to 1, or 0 for a stray."""
    usual = np.asarray(ndimage.median(joined, labels, np.arange(labels.max() + 1)))[labels]
    ratio = np.divide(usual, joined, np.ones(len(usual)), where=joined > usual)
    return np.where(ratio < (1 - TIE) / LATE, 0, ratio)


def outnumbered(parts: Array, labels: Array, sizes: Array) -> Array:
    """Whether each point's part is dwarfed by another part of the same cluster."""
    own = np.bincount(parts, sizes)[parts]
    return LOPSIDED * own < ndimage.maximum(own, labels, np.arange(labels.max() + 1))[labels]


def adopt_strays(points: Array, labels: Array, core: Array) -> Array:
    """Give each point outside the core the label of the nearest one inside, and renumber."""
    labels = labels.copy()
    if not core.all():
        labels[~core] = labels[core][nearest_points(points[core], points[~core], 1)[1][:, 0]]
    return in_order(np.unique(labels, return_inverse=True)[1])


def loyalty(graph: NeighborGraph, mass: Array, labels: Array) -> Array:
    """The share of the weight of each row's edges that stays in its cluster.

    A row has an edge to each copy of a neighbour, and one of weight 1 to each of its own copies.
    """
    ends, far_ends = np.r_[graph.i, graph.j], np.r_[graph.j, graph.i]
    weight = np.tile(graph.weight, 2) * mass[far_ends]
    leaves = np.tile(labels[graph.i] != labels[graph.j], 2)
    total = np.bincount(ends, weight, len(labels)) + np.maximum(mass - 1, 0)
    return 1 - np.bincount(ends, weight * leaves, len(labels)) / np.where(total > 0, total, 1)
