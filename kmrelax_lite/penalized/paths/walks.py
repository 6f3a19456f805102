"""Walks into clusters from their borders, and how the mass grows along them (chapter 12)."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from kmrelax_lite._checks import Array
from kmrelax_lite._labels import order_within
from kmrelax_lite.penalized.paths.springs import BATCH, LONGEST, Springs
from kmrelax_lite.penalized.paths.weights import LEAST_WEIGHT


class Walks(NamedTuple):
    """The `points` of one side after another, each side's in order of `depth`, with `rank` from 1.

    The mass has grown with the `exponent` up to that depth, and so many equal `draws` would measure
    it as well. Without copies or doubles, that is the rank.
    """

    points: Array
    rank: Array
    depth: Array
    exponent: Array
    draws: Array

    def sides(self) -> tuple[Array, Array]:
        """Where each side starts, and the side of each point."""
        is_first = self.rank == 1
        return np.flatnonzero(is_first), np.cumsum(is_first) - 1


def walk(
    springs: Springs, labels: Array, members: sparse.csr_array, own: Array, other: Array
) -> Walks:
    """Walk into each cluster own[k], a *side*, from its border with other[k].

    Row c of `members` marks the points of cluster c.
    """
    passed = np.diff(members.indptr)[own].cumsum()
    batches = np.hsplit(np.array([own, other]), np.flatnonzero(np.diff(passed // BATCH)) + 1)
    walks = (_walk_together(springs, labels, members, *sides) for sides in batches)
    return Walks(*map(np.concatenate, zip(*walks)))


def _walk_together(
    springs: Springs, labels: Array, members: sparse.csr_array, own: Array, other: Array
) -> Walks:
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
        return total - np.where(first > 0, total[first - 1], 0)[side]

    # In units of each side's least depth, and capped, so that no side's sums drown another's.
    unit = depth[first][side]
    h, gain, opening = np.minimum(depth / unit, LONGEST), gain * unit, opening * depth[first]
    previous = np.roll(h, 1)
    previous[first] = 1
    step = np.maximum(opening[side] + running(gain) - gain, 0) * (h - previous)
    mass = opening[side] + running(step)
    midway = np.maximum(mass - step / 2, 0)  # Rounding must not make an area negative.
    area = opening[side] + running(midway * np.log(h / previous))

    # The floors keep the light points' squares from vanishing in a sum over all the sides.
    weight = springs.mass.take(points)
    weight = np.maximum(weight / np.maximum.reduceat(weight, first)[side], LEAST_WEIGHT)
    variance = running(weight**2 / springs.draws.take(points))
    draws = running(weight) ** 2 / np.maximum(variance, LEAST_WEIGHT**3)
    return Walks(points, np.arange(n) - first[side] + 1, depth, mass / area, draws)
