"""The test of a border: is there a valley or a gap along it? (chapter 12)"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from kmrelax_lite._checks import Array
from kmrelax_lite.penalized.paths.springs import Springs
from kmrelax_lite.penalized.paths.walks import Walks, walk
from kmrelax_lite.penalized.paths.weights import TIE

# A border is real from this much evidence on, which 1% or 2% of small single clusters reach.
THRESHOLD = 1.8
# Chance moves the points near a border by about this many spacings, if they are random on a line.
GRAIN = 2
# Real clusters are not flat, so an exponent is never better known than from this many points.
# Straight lines are drawn only between so many points of each side, too.
ENOUGH_POINTS = 90
# The weight of a gap's surprise, which makes a false gap about as rare as a false valley.
GAP_WEIGHT = 2
# A straight line shortens a walk by at most this factor, since one curve can wind back on itself.
SHORTCUT = 2
# Two steps that cover a side say nothing of its shape: it is put between a curve and a surface.
SHAPELESS = 1.2
# Noise in many features makes even a curve expand, so only this many dimensions' share counts.
DIMENSIONS = 3
# A score needs about this many spacings of depth to show. Few points or many dimensions give fewer.
SHALLOW = 4.5
# A side over this many times the size of the other is not walked, so that a test stays cheap.
LOPSIDED = 10
# Its depth is a guess, for at most this many dimensions, since a lattice seems to have far more.
MOST_DIMENSIONS = 6


class Borders(NamedTuple):
    """Column k is about border k. The first three have a row for each of its two sides.

    The last three are the chapter's delta, rho and beta.
    """

    sizes: Array
    pile: Array
    walked: Array
    spacing: Array
    irregularity: Array
    expansion: Array

    @property
    def hole(self) -> Array:
        """The width of the holes that chance leaves, beyond the spacing."""
        return GRAIN * self.irregularity * self.spacing


def border_evidence(springs: Springs, labels: Array, a: Array, b: Array) -> Array:
    """The evidence for the border of each cluster a[k] with b[k], as chapter 12 defines it."""
    pair = np.array([a, b])
    points = np.flatnonzero(np.isin(labels, pair, kind="table"))
    members = sparse.csr_array(
        (np.ones(len(points)), (labels[points], points)), (pair.max() + 1, len(labels))
    )
    count = np.diff(members.indptr)
    pair = np.where(count[a] <= count[b], pair, pair[::-1])
    borders = _describe(springs, members, pair)
    walked, sizes = borders.walked, borders.sizes

    # The smaller side goes first. Often it scores 0, and then so does the border.
    walks = walk(springs, labels, members, *pair)
    walked[1] &= _can_score(borders, walks)
    if walked[1].any():
        larger = walk(springs, labels, members, *pair[::-1, walked[1]])
        walks = Walks(*map(np.concatenate, zip(walks, larger)))

    # From here on there is an entry for each walked point: its border k, and its rank r.
    starts, side = walks.sides()
    k = np.nonzero(walked)[1][side]
    r, draws = np.where(borders.pile[walked][side], sizes.min(axis=0)[k], [walks.rank, walks.draws])
    valley = _valley_scores(borders, walks, k, r, draws)
    gap = _gap_scores(springs.points, borders, walks, starts, side, k, r)
    best = np.maximum(valley, gap) * (r <= sizes.sum(axis=0)[k] / 2)

    # Where a shape widens on one side only, a chance hole on the other must not confirm it.
    best *= r >= np.minimum(_best_ranks(best, k, r)[k], sizes[walked][side]) / 2

    scores = np.ones(pair.shape)
    scores[walked] = np.maximum.reduceat(best, starts)
    # A geometric mean, because on a mere slope one side thins out too.
    score = scores.prod(axis=0) ** (1 / walked.sum(axis=0))
    return borders.expansion * _stretch(borders, walks, k) * score


def crowding(borders: Array, counts: Array) -> Array:
    """The chapter's factor eta, from each side's effective number of borders and of points.

    One unlucky score among its borders would merge a cluster, so each is credited with the error of
    a mean. Borders count in pairs, since even a piece of a curve has two.
    """
    r, q = counts.min(axis=0), np.maximum(borders.min(axis=0) / 2, 1)
    return _error(r) / _error(q * r)


def _error(draws: Array) -> Array:
    """The standard deviation of the logarithm of an exponent that so many draws measure."""
    return np.sqrt(1 / draws + 1 / ENOUGH_POINTS)


def _describe(springs: Springs, members: sparse.csr_array, pair: Array) -> Borders:
    count, mass = np.diff(members.indptr)[pair], (members @ springs.mass)[pair]
    ratio, second, reached = (members @ springs.texture).T[:, pair]
    spacing = np.exp(second / count)
    irregularity = ratio.sum(axis=0) / count.sum(axis=0)  # About 1 / dimensions.
    reached = np.exp(reached.sum(axis=0) / count.sum(axis=0))

    # A pile of copies stands for as many of the other side's points as it weighs, at their spacing.
    pile = count == 1
    sizes = np.where(pile, (mass / (mass / count)[::-1]).clip(1, count[::-1]), count)
    spacing = np.where(pile, spacing[::-1], spacing).mean(axis=0)
    walked = sizes <= LOPSIDED * sizes.min(axis=0)

    # Chance cuts a curve more easily than a surface, where two steps reach more points.
    covered = np.minimum(reached / sizes.mean(axis=0), 1)
    expansion = np.maximum(reached / (2 * springs.n_neighbors + 1), SHAPELESS * covered)
    expansion **= np.minimum(DIMENSIONS * irregularity, 1)
    return Borders(sizes, pile, walked, spacing, irregularity, expansion)


def _can_score(borders: Borders, walks: Walks) -> Array:
    """Whether an exponent or the gap exceeds what chance explains, on one side of each border."""
    starts, k = walks.sides()
    grows = np.logical_or.reduceat(walks.exponent > 1 + borders.hole[k] / walks.depth, starts)
    return grows | (2 * walks.depth[starts] > borders.spacing + borders.hole)


def _best_ranks(scores: Array, k: Array, r: Array) -> Array:
    """The rank at which each border has its highest score, on either side."""
    highest, ranks = np.zeros((2, k.max() + 1))
    np.maximum.at(highest, k, scores)
    np.maximum.at(ranks, k, r * (scores == highest[k]))
    return ranks


def _stretch(borders: Borders, walks: Walks, k: Array) -> Array:
    """The chapter's gamma, which makes up for sides that are only a few spacings deep."""
    sizes, pile, walked, spacing, irregularity, _ = borders
    deepest = np.where(pile.any(axis=0), np.inf, 0)  # A pile is flat in any number of dimensions.
    np.maximum.at(deepest, k, walks.depth)
    # A side that is not walked is taken for a larger copy of the other.
    ratio = np.where(walked.all(axis=0), 1, sizes.max(axis=0) / sizes.min(axis=0))
    deepest *= ratio ** np.maximum(irregularity, 1 / MOST_DIMENSIONS)
    return np.hypot(1, SHALLOW * spacing / deepest)


def _valley_scores(borders: Borders, walks: Walks, k: Array, r: Array, draws: Array) -> Array:
    """How far the growth exponent at each horizon exceeds what chance explains."""
    chance = 1 + borders.hole[k] / walks.depth
    tries = np.sqrt(2 * np.log(borders.sizes.sum(axis=0)[k] / r))
    return np.log(walks.exponent / chance) / (_error(draws) * tries)


def _gap_scores(
    points: Array, borders: Borders, walks: Walks, starts: Array, side: Array, k: Array, r: Array
) -> Array:
    """How surprising it is that the first r points beyond a gap span so little."""
    grain = (borders.spacing + borders.hole)[k]
    least = walks.depth[starts][side]
    gap, span = 2 * least, walks.depth - least

    # Curves side by side are nearer than the walks say. A narrow gap has no surprise anyway.
    last = np.maximum.reduceat(walks.depth * (walks.rank <= ENOUGH_POINTS), starts)
    ends = starts + np.add.reduceat(walks.depth <= (1 + TIE) * last[side], starts)
    wide = borders.walked[:, k[starts]].all(axis=0) & (gap > grain)[starts]
    # Both sides have the same gap, and the second sides follow the first in the same order.
    rims = list(map(slice, starts[wide], ends[wide]))
    for first, second in zip(rims, rims[len(rims) // 2 :]):
        distances = cdist(points[walks.points[first]], points[walks.points[second]])
        for rim, clearance in [(first, distances.min(axis=1)), (second, distances.min(axis=0))]:
            span[rim] = np.sort(np.clip(clearance - gap[rim], span[rim] / SHORTCUT, span[rim]))

    surprise = (r - 1) * np.log((span + gap) / (span + grain))
    return np.sqrt(GAP_WEIGHT * np.maximum(surprise, 0) / np.log(borders.sizes.sum(axis=0))[k])
