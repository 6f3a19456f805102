"""The tree of fusions: the path proposes each one, and evidence delays it (chapter 12)."""

import warnings
from dataclasses import dataclass
from itertools import count

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from kmrelax_lite._checks import Array
from kmrelax_lite._labels import components, stable_order
from kmrelax_lite.penalized.paths.evidence import THRESHOLD
from kmrelax_lite.penalized.paths.forest import UNTESTED, Forest, rounded_log
from kmrelax_lite.penalized.paths.sketch import Sketch
from kmrelax_lite.penalized.paths.springs import Springs

# After the path, the bar for evidence rises by this factor a step. It starts one step below the
# threshold, so that doubtful borders wait until the clusters round them are whole.
RISE = 1.2


@dataclass(frozen=True, eq=False)
class FusionTree:
    """A spanning tree of the points, with an edge (i, j) for each fusion, the weakest border first.

    A border that was not tested has `evidence` -1. `tied` says whether nothing tells an edge from
    the one before it.
    """

    i: Array
    j: Array
    evidence: Array
    tied: Array

    def cut(self, K: int) -> Array:
        """The labels that the K - 1 strongest borders give."""
        n = len(self.i) + 1
        return components(self.i[: n - K], self.j[: n - K], n)

    def count(self, threshold: float) -> int:
        """The number of clusters if the borders with this much evidence stand."""
        return 1 + int(np.count_nonzero(self.evidence >= threshold))

    def attainable(self, K: int) -> int:
        """K itself if the tree can be cut there, or else the next number, with a warning."""
        n = len(self.i) + 1
        counts = np.r_[1, n - np.flatnonzero(~self.tied)[::-1]]
        if K in counts:
            return K
        at = np.searchsorted(counts, K)
        nearest = counts[at - 1 : at + 1]
        cause = f"X has too few distinct points ({n})" if n < K else "several clusters fuse at once"
        warnings.warn(
            f"No cut gives n_clusters={K}, because {cause}. The nearest attainable: "
            f"{' and '.join(map(str, nearest))}. The result has {nearest[-1]}.",
            ConvergenceWarning,
            stacklevel=4,
        )
        return int(nearest[-1])


def grow_tree(springs: Springs, sketch: Sketch, sizes: Array, least: float) -> FusionTree:
    """Fuse points of the given sizes into one tree. Clusters below `least` are not tested."""
    stiffest = stable_order(-rounded_log(springs.stiffness))
    i, j = springs.i[stiffest], springs.j[stiffest]
    forest = Forest(sizes, i, j, springs.stiffness[stiffest], sketch.fusion_levels(i, j))
    bars = (THRESHOLD * RISE**step for step in count(-1))  # So one is exactly the threshold.
    bar = next(bars)
    forest.settle(springs, least, bar)

    # An early border lay between mere parts of a cluster, among which chance had many tries.
    edge, _, evidence, *sides = forest.mergers()
    share = np.add(*sides) / forest.sizes[forest.labels[i[edge]]]
    heights = np.where(evidence == UNTESTED, UNTESTED, evidence * np.sqrt(share))

    while len(forest.sizes) > 1:
        passed, bar = bar, next(bars)
        forest.settle(springs, least, bar)
        _, _, evidence, *_ = forest.mergers()
        # A border that has stood against one bar keeps that much, whatever fuses round it.
        heights = np.r_[heights, np.maximum(evidence[len(heights) :], passed)]

    edge, level, evidence, *sides = forest.mergers()
    lengths = rounded_log(springs.length[stiffest[edge]])
    # Where the test sees nothing, a cut should part large groups, and not shave off a few points.
    smaller = rounded_log(np.minimum(*sides)) * (evidence != UNTESTED)
    keys = np.array([lengths, level, smaller, evidence, heights], dtype=np.float32)
    order = np.lexsort(keys)
    tied = np.count_nonzero(np.diff(keys[:, order], prepend=np.nan), axis=0) == 0
    return FusionTree(i[edge[order]], j[edge[order]], heights[order], tied)
