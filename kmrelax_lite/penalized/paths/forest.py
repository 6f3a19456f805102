"""Clusters that merge across their borders, many at a time (chapter 12)."""

import numpy as np

from kmrelax_lite._checks import Array
from kmrelax_lite._labels import components, group_pairs
from kmrelax_lite.penalized.paths.evidence import border_evidence, crowding
from kmrelax_lite.penalized.paths.springs import Springs

UNTESTED = -1.0


class Forest:
    """The present clusters, the borders between them, and a record of the mergers so far.

    It starts from points of the given sizes, and edges (a, b) in order from the stiffest. Then
    border k lies between the clusters a[k] and b[k]. It has a total stiffness or `cut`, the first
    `level` of the path that fuses any of its edges, and the number of its stiffest `edge`. Once it
    is tested it has the evidence that it shows `alone`, and its `evidence` in the present crowd.
    """

    def __init__(self, sizes: Array, a: Array, b: Array, cut: Array, level: Array) -> None:
        self.sizes, self.labels = sizes, np.arange(len(sizes))
        self.a, self.b, self.cut, self.level = a, b, cut, level
        self.edge, self.alone = np.arange(len(a)), np.full(len(a), UNTESTED)
        self.evidence = self.alone.copy()
        self._mergers = [(self.edge[:0], level[:0], self.evidence[:0], sizes[:0], sizes[:0])]

    def mergers(self) -> tuple[Array, ...]:
        """Each merger's edge, level and evidence, and the sizes of its two sides."""
        return tuple(map(np.concatenate, zip(*self._mergers)))

    def settle(self, springs: Springs, least: float, bar: float) -> None:
        """Follow the path, and merge across each border that it fuses unless that reaches the bar.

        Each level is one round of mergers. A cluster below the size `least` merges untested.
        """
        level = -1
        while len(chosen := self._proposals(bar)):
            level = max(level + 1, self.level[chosen].min())
            due = chosen[self.level[chosen] <= level]
            large = np.minimum(self.sizes[self.a[due]], self.sizes[self.b[due]]) >= least
            if len(new := due[large & (self.alone[due] == UNTESTED)]):
                self.alone[new] = border_evidence(springs, self.labels, self.a[new], self.b[new])
                self._weigh()
            if len(weak := due[self.evidence[due] < bar]):
                self._merge(weak)

    def _proposals(self, bar: float) -> Array:
        """Each cluster's stiffest border below the bar, unless the other side is smaller."""
        merit = np.where(self.evidence < bar, rounded_log(self.cut), np.nan)
        best = np.full(len(self.sizes), -np.inf)
        choice = np.full(len(self.sizes), len(merit))
        for end in (self.a, self.b):
            np.fmax.at(best, end, merit)
        for end in (self.a, self.b):
            borders = np.flatnonzero(merit == best.take(end))
            np.minimum.at(choice, end[borders], borders)
        cluster = np.flatnonzero(choice < len(merit))
        border = choice[cluster]
        partner = self.a[border] + self.b[border] - cluster
        proposed = np.zeros(len(merit), dtype=bool)
        proposed[border[self.sizes[cluster] <= self.sizes[partner]]] = True
        return np.flatnonzero(proposed)

    def _merge(self, borders: Array) -> None:
        """Erase these borders, and pool those that then lie between the same two clusters."""
        a, b = self.a[borders], self.b[borders]
        record = self.edge[borders], self.level[borders], self.evidence[borders]
        self._mergers.append((*record, self.sizes[a], self.sizes[b]))
        into = components(a, b, len(self.sizes))
        self.labels, self.sizes = into[self.labels], np.bincount(into, self.sizes)

        a, b, grown = into.take(self.a), into.take(self.b), np.bincount(into) > 1
        changed = grown.take(a) | grown.take(b)
        kept, pooled = ~changed, np.flatnonzero(changed & (a != b))
        i, j, order, starts = group_pairs(a[pooled], b[pooled], len(grown))
        pooled = pooled[order]
        self.a, self.b = np.append(a[kept], i), np.append(b[kept], j)
        self.cut = np.append(self.cut[kept], np.add.reduceat(self.cut[pooled], starts))
        self.level = np.append(self.level[kept], np.minimum.reduceat(self.level[pooled], starts))
        self.edge = np.append(self.edge[kept], np.minimum.reduceat(self.edge[pooled], starts))
        self.alone = np.append(self.alone[kept], np.full(len(starts), UNTESTED))
        self._weigh()

    def _weigh(self) -> None:
        """Bring the evidence up to date with the tests, and with the borders of each cluster."""
        self.evidence = self.alone.copy()
        if len(scored := np.flatnonzero(self.alone > 0)):
            ends, cuts = np.r_[self.a, self.b], np.r_[self.cut, self.cut]
            sides = np.array([self.a[scored], self.b[scored]])
            borders = np.bincount(ends, np.sqrt(cuts))[sides] ** 2 / np.bincount(ends, cuts)[sides]
            self.evidence[scored] *= crowding(borders, np.bincount(self.labels)[sides])


def rounded_log(values: Array) -> Array:
    """Logarithms in whole millionths, so that rounding errors break no tie."""
    return np.rint(1e6 * np.log(values))
