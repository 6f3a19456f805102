"""Single precision rules out nearly all pairs as nearest neighbours, with a margin for rounding."""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np
from sklearn.utils import gen_batches

from kmrelax_lite._checks import Array
from kmrelax_lite.penalized.norms import dots

# A sample of one point in so many shows how far away each point's neighbours can be expected,
SAMPLING = 12
# give or take this many standard deviations of their number in the sample.
DEVIATIONS = 3
# The sample falls into this many groups for each of those neighbours.
GROUPS = 8
# The side of a block of scores that stays in the processor's cache.
TILE = 512
# Squared distances below this share of the largest square are too near underflow to be trusted.
LEAST_SQUARE = 1e-24


def candidates(points: Array, k: int) -> tuple[Array, Array]:
    """Pairs (i, j) that hold the k nearest points j of each point i that appears in them at all.

    A pair's *score* is its squared distance in single precision. If scores are right to within d,
    the k nearest points have scores within 2d of the kth least. A point is left out if that passes
    its *limit*, which is a guess from a sample, and above which no score is kept.
    """
    n, p = points.shape
    sample = np.random.default_rng(0).choice(n, n // SAMPLING, replace=False)
    x = points - np.median(points[sample], axis=0)
    x /= np.abs(x).max()
    squares, ones = dots(x, x), np.ones(n)
    left, right = np.c_[-2 * x, squares, ones], np.c_[x, ones, squares].astype(np.float32)

    limits = _limits(left.astype(np.float32), right[sample], k)
    # The p + 2 products err by (p + 5) eps (|x|^2 + |y|^2), and |y|^2 <= 2 |x|^2 + 2 |x - y|^2.
    error = 3 * (p + 5) * float(np.finfo(np.float32).eps) * (squares + limits) + LEAST_SQUARE
    # This leaves out the ties with the limit, which could be all the pairs.
    limits = np.maximum(limits - 2 * error, LEAST_SQUARE)
    i, j, shares = map(np.concatenate, zip(*_pairs_within(left, right, limits)))

    counts, ordered = np.bincount(i, minlength=n), np.sort(2 * i + shares)
    enough = np.flatnonzero(counts >= k)
    reach = np.full(n, np.inf)
    reach[enough] = ordered[(counts.cumsum() - counts)[enough] + k - 1] - 2 * enough
    reach += 2 * error / limits
    kept = np.flatnonzero(shares <= np.where(reach < 1, reach, -np.inf)[i])
    return i[kept].astype(np.intp), j[kept]


def _limits(left: Array, sample: Array, k: int) -> Array:
    """For each point, a score below which nearly always lie k points, and seldom many more."""
    expected = k / SAMPLING
    rank = int(expected + DEVIATIONS * expected**0.5)
    # The few least scores seldom share a group, so the groups' minima are enough, and far quicker.
    n_groups = min(GROUPS * (rank + 1), len(sample))
    sample = sample[len(sample) % n_groups :]
    minima = np.empty((len(left), n_groups), left.dtype)
    for rows in gen_batches(len(left), max(TILE**2 // len(sample), 1)):
        scores = sample @ left[rows].T
        minima[rows] = scores.reshape(-1, n_groups, scores.shape[1]).min(axis=0).T
    return np.partition(minima, rank)[:, rank].clip(0).astype(float)


def _pairs_within(left: Array, right: Array, limits: Array) -> Iterator[tuple[Array, ...]]:
    """Batches of the pairs (i, j) whose score is a share below 1 of i's limit, and that share."""
    # With the larger limits first, the test of (i, j) does for (j, i) too, and halves the work.
    order = np.argsort(-limits).astype(np.int32)
    left, right, limits = left[order], right[order], limits[order]
    left = (left / limits[:, None])[limits > LEAST_SQUARE].astype(np.float32)
    for rows, columns in combinations_with_replacement(gen_batches(len(order), TILE), 2):
        tile = left[rows] @ right[columns].T
        places, width = np.flatnonzero(tile < 1), tile.shape[1]
        i, shares = places // width, tile.take(places).clip(0)
        i, j = i + rows.start, places - i * width + columns.start
        kept = np.flatnonzero(i <= j)
        yield order[i[kept]], order[j[kept]], shares[kept]
        shares *= limits[i] / limits[j]
        kept = np.flatnonzero((i < j) & (shares < 1))
        yield order[j[kept]], order[i[kept]], shares[kept]
