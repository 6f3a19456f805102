"""The test of a border: do the clusters thin out towards it? (chapter 12)"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from sklearn.utils import gen_batches

from kmrelax_lite._checks import Array
from kmrelax_lite._labels import order_within
from kmrelax_lite.penalized.paths.weights import (
    LEAST_WEIGHT,
    TIE,
    NeighborGraph,
    connect,
    local_weight,
)

# A border is real from this much evidence on, which about 1% of small single clusters reach.
THRESHOLD = 1.8
# Chance moves the points near a border by about this many spacings, if they are random on a line.
GRAIN = 2
# Real clusters are not flat, so an exponent is never better known than from this many points.
ENOUGH_POINTS = 90
# The weight of a gap's surprise, which makes a false gap about as rare as a false valley.
GAP_WEIGHT = 2
# Chance cuts a curve more easily than a surface. Only expansions between these two matter.
CURVE, SURFACE = 0.9, 1.4
# Noise in many features makes even a curve expand, so only this many dimensions' share counts.
DIMENSIONS = 3
# An exponent needs this many spacings of depth to show, and many dimensions give a cluster fewer.
SHALLOW = 6
# A side over this many times the size of the other is not walked, so that a test stays cheap.
LOPSIDED = 10
# A walk takes no edge for more than this many neighbourhoods, or its other steps would round away.
LONGEST = 1e9
# A point is on a grid if its two nearest neighbours are equally far, to within this share.
ON_GRID = 1e-3
# About this many points are worked on at a time, so that their edges stay in the processor's cache.
BATCH = 8000


@dataclass(frozen=True, eq=False)
class Springs:
    """The graph that the test sees: connected, with a `length` and a `stiffness` for each edge.

    Edge e joins i[e] and j[e]. Row v of `incident` has the numbers of point v's edges, in the
    columns of their other ends. Row v of `texture` has three logarithms: of the point's distances
    to its first and second neighbours, and of its expansion. Point v's mass fell there in
    `draws[v]` independent parts.
    """

    i: Array
    j: Array
    length: Array
    stiffness: Array
    incident: sparse.csr_array
    mass: Array
    texture: Array
    draws: Array


def springs_of(points: Array, mass: Array, graph: NeighborGraph) -> Springs:
    """Make a spring of each edge, so that the stiffness of a cut measures the density along it."""
    i, j = connect(points, graph.i, graph.j)
    links = slice(len(graph.i), None)
    length = np.r_[graph.length, np.linalg.norm(points[i[links]] - points[j[links]], axis=1)]
    scale, copies = graph.radii[:, -1], np.sqrt(mass / mass.max())
    weight = np.maximum(local_weight(length, scale[i], scale[j]), LEAST_WEIGHT**2)
    # An edge counts twice if both its ends chose it. Few do that lead into a denser place.
    reach = np.minimum(scale[i], scale[j])
    choices = 1 + (length <= reach * (1 + TIE))
    stiffness = choices * weight * copies[i] * copies[j] / length
    length = np.minimum(length, LONGEST * reach)

    numbers, n = np.arange(len(i)), len(points)
    incident = sparse.csr_array((np.r_[numbers, numbers], (np.r_[i, j], np.r_[j, i])), (n, n))
    texture = np.log(np.c_[graph.radii[:, :2], expansions(graph.nearest)])
    # Rounding gathers separate draws on a grid. Elsewhere, a point and its copies are one draw.
    on_grid = texture[:, 1] - texture[:, 0] < ON_GRID
    draws = np.where(on_grid, mass / max(mass.min(), 1), 1).clip(1)
    return Springs(i, j, length, stiffness, incident, mass, texture, draws)


def expansions(nearest: Array) -> Array:
    """How many points lie within two steps of each, over the number on an evenly spaced line."""
    n, within_one = nearest.shape
    distinct = np.empty(n)
    for rows in gen_batches(n, BATCH):
        within_two = np.sort(nearest.take(nearest[rows], axis=0).reshape(-1, within_one**2))
        distinct[rows] = 1 + np.count_nonzero(within_two[:, 1:] != within_two[:, :-1], axis=1)
    return distinct / (2 * within_one - 1)


def border_evidence(springs: Springs, labels: Array, a: Array, b: Array) -> Array:
    """The evidence for the border of each cluster a[k] with b[k], as chapter 12 defines it."""
    pair = np.array([a, b])
    points = np.flatnonzero(np.isin(labels, pair, kind="table"))
    members = sparse.csr_array(
        (np.ones(len(points)), (labels[points], points)), (pair.max() + 1, len(labels))
    )
    count, mass = np.diff(members.indptr)[pair], (members @ springs.mass)[pair]
    first, second, expansion = (members @ springs.texture).T[:, pair]
    spacing = np.exp(second / count)
    irregularity = (second - first).sum(axis=0) / count.sum(axis=0)  # About 1 / dimensions.
    expansion = np.exp(expansion.sum(axis=0) / count.sum(axis=0))
    expansion = np.minimum(expansion, expansion ** (DIMENSIONS * irregularity))

    # A pile of copies stands for as many of the other side's points as it weighs, at their spacing.
    pile = count == 1
    size = np.where(pile, (mass / (mass / count)[::-1]).clip(1, count[::-1]), count)
    spacing = np.where(pile, spacing[::-1], spacing).mean(axis=0)
    smaller, both = size.min(axis=0), size.sum(axis=0)

    walked = size <= LOPSIDED * smaller
    sides = np.array([pair[walked], pair[::-1][walked]])
    batches = np.flatnonzero(np.diff(count[walked].cumsum() // BATCH)) + 1
    walks = (growth(springs, labels, members, *ends) for ends in np.hsplit(sides, batches))
    rank, depth, exponent, draws = map(np.concatenate, zip(*walks))
    side = np.cumsum(rank == 1) - 1
    starts, k = np.flatnonzero(rank == 1), np.nonzero(walked)[1][side]
    r, draws = np.where(pile[walked][side], smaller[k], [rank, draws])
    half_gap = depth[starts][side]

    deepest = np.zeros(len(a))
    np.maximum.at(deepest, k, depth)
    # A side that is not walked is taken for a larger copy of the other.
    deepest *= np.where(walked.all(axis=0), 1, size.max(axis=0) / smaller) ** irregularity
    stretch = np.maximum(SHALLOW * spacing / deepest, 1)
    chance = 1 + GRAIN * irregularity[k] * spacing[k] / depth
    error = np.sqrt(1 / draws + 1 / ENOUGH_POINTS)
    valley = stretch[k] * np.log(exponent / chance) / (error * np.sqrt(2 * np.log(both[k] / r)))

    grain = spacing * (1 + GRAIN * irregularity)
    surprise = (r - 1) * np.log((depth + half_gap) / (depth - half_gap + grain[k]))
    gap = np.sqrt(GAP_WEIGHT * np.maximum(surprise, 0) / np.log(both[k]))

    scores = np.ones(pair.shape)
    scores[walked] = np.maximum.reduceat(np.maximum(valley, gap) * (r <= both[k] / 2), starts)
    # A geometric mean, because on a mere slope one side thins out too.
    return expansion.clip(CURVE, SURFACE) * scores.prod(axis=0) ** (1 / walked.sum(axis=0))


def growth(
    springs: Springs, labels: Array, members: sparse.csr_array, own: Array, other: Array
) -> tuple[Array, ...]:
    """Walk into each cluster own[k], a *side*, from its border with other[k].

    Row c of `members` marks the points of cluster c. Returns, for each point of each side in turn,
    its rank from 1, its depth, the exponent with which the mass has grown up to that depth, and
    the number of equal draws that would measure that mass as well. Without copies, it is the rank.
    """
    # Lay the sides end to end as one graph, whose nodes are their points.
    members = members[own]
    points, first, n = members.indices, members.indptr[:-1].astype(np.int32), members.nnz
    side = np.arange(len(own)).repeat(np.diff(members.indptr))
    place = np.empty(len(labels), dtype=np.int32)
    place[points] = np.arange(n) - first[side]
    rows = springs.incident[points]
    degree, edges, beyond = np.diff(rows.indptr), rows.data, labels.take(rows.indices)
    border = np.flatnonzero(beyond == other[side].repeat(degree))
    entries, outer = np.searchsorted(rows.indptr, border, side="right") - 1, edges[border]
    # All walks start at node n, which stands for the midpoints of the borders' edges. An edge that
    # leaves its side leads back there, and so shortens no walk.
    j = first[side].repeat(degree) + place.take(rows.indices)
    j[beyond != own[side].repeat(degree)] = n
    lengths = np.r_[springs.length.take(edges), springs.length[outer] / 2]
    walks = (
        lengths,
        np.r_[j, entries.astype(np.int32)],
        np.r_[rows.indptr, len(lengths)].astype(np.int32),
    )
    depth = dijkstra(sparse.csr_array(walks, (n + 1, n + 1)), indices=n)
    depth[n] = np.nan  # Such an edge crosses no depth either.

    # Past a point, the cut gains the edges that lead deeper and loses those that led to it.
    here, there = depth[:n].repeat(degree), depth.take(j)
    sign = np.subtract(there > here, there < here, dtype=np.int8)
    gain = np.add.reduceat(sign * springs.stiffness.take(edges), rows.indptr[:-1])
    gain -= np.bincount(entries, springs.stiffness[outer], n)
    opening = np.bincount(side[entries], springs.stiffness[outer])
    order = order_within(side, depth[:n])
    points, depth, gain = points[order], depth[order], gain[order]

    def running(values: Array) -> Array:
        total = values.cumsum()
        return total - (total - values)[first][side]

    # In units of each side's least depth, so that the sides' sums are of like size.
    unit = depth[first][side]
    h, gain, opening = depth / unit, gain * unit, opening * depth[first]
    previous = np.roll(h, 1)
    previous[first] = 1
    step = np.maximum(opening[side] + running(gain) - gain, 0) * (h - previous)
    mass = opening[side] + running(step)
    area = opening[side] + running((mass - step / 2) * np.log(h / previous))

    # The floors keep the light points' squares from vanishing in a sum over all the sides.
    weight = springs.mass.take(points)
    weight = np.maximum(weight / np.maximum.reduceat(weight, first)[side], LEAST_WEIGHT)
    variance = running(weight**2 / springs.draws.take(points))
    draws = running(weight) ** 2 / np.maximum(variance, LEAST_WEIGHT**3)
    return np.arange(n) - first[side] + 1, depth, mass / area, draws
