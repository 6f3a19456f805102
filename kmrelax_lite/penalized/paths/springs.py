"""The graph on which borders are tested (chapter 12)."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from kmrelax_lite._checks import Array
from kmrelax_lite.penalized.paths.rounding import on_grid, without_layers
from kmrelax_lite.penalized.paths.weights import (
    LEAST_WEIGHT,
    TIE,
    NeighborGraph,
    connect,
    local_weight,
    neighbor_graph,
)

# A walk takes no edge for more than this many neighbourhoods, or its other steps would round away.
LONGEST = 1e9
# A point's spacing counts as at most this many times the least neighbourhood that it touches.
LONELIEST = 100
# A point has a double if its first neighbour is this many times nearer than its second.
DOUBLE = 7
# About this many points are worked on at a time, so that their edges stay in the processor's cache.
BATCH = 8000


@dataclass(frozen=True, eq=False)
class Springs:
    """The graph that the test sees: connected, with a `length` and a `stiffness` for each edge.

    Edge e joins the `points` i[e] and j[e]. Row v of `incident` has the numbers of point v's edges,
    in the columns of their other ends. Row v of `texture` has three logarithms: of the point's
    distance to its second neighbour over that to its first, of the former alone, and of the number
    of points within two steps, each to one of `n_neighbors`. Point v's mass fell there in
    `draws[v]` independent parts. Points with a rounded feature may have been moved.
    """

    points: Array
    i: Array
    j: Array
    length: Array
    stiffness: Array
    incident: sparse.csr_array
    mass: Array
    texture: Array
    draws: Array
    n_neighbors: int


def springs_of(points: Array, mass: Array, graph: NeighborGraph) -> Springs:
    """Make a spring of each edge, so that the stiffness of a cut measures the density along it."""
    # Rounding gathers separate draws on a grid. Elsewhere copies are one draw.
    draws = np.where(on_grid(graph), mass / max(mass.min(), 1), 1).clip(1)
    n_neighbors, moved = graph.nearest.shape[1] - 1, without_layers(points, graph)
    if not np.array_equal(moved, points):
        points, graph = moved, neighbor_graph(moved, n_neighbors)

    i, j = connect(points, graph.i, graph.j)
    links = slice(len(graph.i), None)
    length = np.r_[graph.length, np.linalg.norm(points[i[links]] - points[j[links]], axis=1)]
    scale, copies = graph.radii[:, -1], np.sqrt(mass / draws / mass.max())
    weight = np.maximum(local_weight(length, scale[i], scale[j]), LEAST_WEIGHT**2)
    # An edge counts once for each draw that chose it. Few do that lead into a denser place.
    choices = sum(draws[end] * (length <= scale[end] * (1 + TIE)) for end in (i, j))
    stiffness = np.maximum(choices, 1) * weight * copies[i] * copies[j] / length
    length = np.minimum(length, LONGEST * np.minimum(scale[i], scale[j]))

    numbers, n = np.arange(len(i)), len(points)
    incident = sparse.csr_array((np.r_[numbers, numbers], (np.r_[i, j], np.r_[j, i])), (n, n))
    has_double = DOUBLE * graph.radii[:, 0] < graph.radii[:, 1]
    texture, draws = _texture(graph, has_double), draws / (1 + has_double)
    return Springs(points, i, j, length, stiffness, incident, mass, texture, draws, n_neighbors)


def _texture(graph: NeighborGraph, has_double: Array) -> Array:
    first, second, last = graph.radii[:, [0, 1, -1]].T
    # A double, as of a thing measured twice, says nothing of the dimension. A farther neighbour
    # does, if there is one.
    farther = np.minimum(last / second, DOUBLE**0.5) ** 2 if graph.radii.shape[1] > 2 else DOUBLE
    ratio = np.where(has_double, farther, second / first)
    # Otherwise a few far outliers would set the spacing of the cluster that they join.
    spacing = np.minimum(second, LONELIEST * last[graph.nearest].min(axis=1))
    return np.log(np.c_[ratio, spacing, within_two_steps(graph.nearest)])


def within_two_steps(nearest: Array) -> Array:
    """How many points lie within two steps of each, itself included."""
    n, within_one = nearest.shape
    distinct = np.empty(n)
    for rows in gen_batches(n, BATCH):
        within_two = np.sort(nearest.take(nearest[rows], axis=0).reshape(-1, within_one**2))
        distinct[rows] = 1 + np.count_nonzero(within_two[:, 1:] != within_two[:, :-1], axis=1)
    return distinct
