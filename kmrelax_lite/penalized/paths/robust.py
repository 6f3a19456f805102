"""A robust loss in the climb: each point is tied to its centroid by a rope (chapter 12).

The rope's force, the slope of the loss, is a dual variable that steps after the flows.
"""

from functools import cached_property

import numpy as np

from kmrelax_lite._checks import Array
from kmrelax_lite.penalized.norms import across, dots, lengths, row_sums
from kmrelax_lite.penalized.objective import PenalizedObjective
from kmrelax_lite.penalized.paths.contraction import Solution, summing_matrix

# At rest, a rope counts as at most this many times its point's grain long.
FAR = 10
# It may count as this many times its centroid's last move, so that an outlier comes in quickly.
MOMENTUM = 30
# It counts as at least this share of its centroid's size, or rounding would swallow the steps.
VISIBLE = 1e-12
# A node drifts if its last step went on along its way, at 1 to this many times its mean speed.
STEADY = 3
# Its steps are then this many times as long in the next climb.
HASTE = 4
# The first step after which the centroids are tethered. Most climbs end sooner.
FIRST_TETHER = 16
# In step k the tether takes them this over k of the way back, as in Halpern's iteration.
TETHER = 2


def extents(f: PenalizedObjective, at: Solution) -> Array:
    """The length of each node's ropes, by the harmonic mean, which ignores an outlier.

    It sets the length of the node's steps, and the unit of its error. So it exceeds a few grains
    only while the node moves, which lets an outlier come from afar and yet arrive precisely.
    """
    ropes = np.clip(lengths(at.centroids - f.X), f.grains, FAR * f.grains)
    least = np.maximum(at.least_rope, VISIBLE * lengths(at.mu).take(at.graph.members))
    return at.graph.mass / np.bincount(at.graph.members, f.mass / np.maximum(ropes, least))


def loss_gaps(f: PenalizedObjective, at: Solution) -> Array:
    """Each node's term of the duality gap between the loss and its slopes."""
    r = at.centroids - f.X
    gaps = f.loss.value(r) + f.loss.conjugate(at.slopes) - at.slopes * r
    return np.bincount(at.graph.members, f.mass * row_sums(gaps))


class Ropes:
    """The ropes during one climb, in which node k has the given `mass`: its own times a curvature.

    Where they are taut nothing would damp the centroids. So after 16, 32, 64, ... steps these are
    tethered to where they stand, ever more weakly.
    """

    def __init__(self, f: PenalizedObjective, start: Solution, mass: Array) -> None:
        self.f, self.members, self.slopes = f, start.graph.members, start.slopes
        self._start = self._anchor = start.mu
        self._last_step, self._steps = np.zeros_like(start.mu), 0
        self._give = across((start.graph.mass / mass).take(self.members), f.X.shape[1])
        self._by_node = summing_matrix(self.members, len(mass), -f.mass / mass.take(self.members))
        #: The loss's force on each node, over its mass.
        self.force = self._by_node @ self.slopes

    def step(self, mu: Array, pulled: Array, alpha: float) -> Array:
        """Suit the slopes to where the share alpha of a move would lead, and return their force.

        For a node of one point, the move is then exactly the proximal step of its loss.
        """
        r = (mu - alpha * pulled).take(self.members, axis=0) - self.f.X
        others, give = self._company()
        self.slopes = self.f.loss.envelope_slope(r + alpha * others, alpha * give)
        self.force = self._by_node @ self.slopes
        return self.force

    def _company(self) -> tuple[Array, Array]:
        """For each rope, the force to expect of the node's others, and how far its own moves it.

        All ropes of a node change at once, so each acts as if the others changed as it does.
        """
        return self.force.take(self.members, axis=0) + self._give * self.slopes, self._give

    def tethered(self, mu: Array, step: Array, k: int) -> Array:
        """The kth move: this step, and a share of the way back to the anchor."""
        if k < FIRST_TETHER or k.bit_count() == 1:
            self._anchor = mu
        self._last_step, self._steps = step, k
        return step + TETHER / (k + 1) * (self._anchor - mu)

    def least_lengths(self, mu: Array, extents: Array) -> Array:
        """For each point, the least length that its rope counts as in the next climb.

        Between its kinks the objective is a plane, down which a slight tilt moves a node slowly.
        Such a node drifts, and its extent must grow however little it has come.
        """
        way = mu - self._start
        mean, last = dots(way, way), self._steps * dots(way, self._last_step)
        drifts = (mean < last) & (last < STEADY * mean)
        ropes = lengths(mu.take(self.members, axis=0) - self.f.X)
        moving = np.minimum(ropes, MOMENTUM * np.sqrt(mean).take(self.members))
        return np.maximum(moving, np.where(drifts, HASTE * extents, 0).take(self.members))


class RigidRopes(Ropes):
    """Ropes that pull in full however short they are, so that a node rests at a weighted median.

    When the centroid passes a point, the ranks alone say how the node's other ropes pull. That
    makes the proximal step exact for any node.
    """

    def _company(self) -> tuple[Array, Array]:
        return self._ranked

    @cached_property
    def _ranked(self) -> tuple[Array, Array]:
        X, mass, members = self.f.X, self.f.mass, self.members
        order = np.lexsort((X.T, np.broadcast_to(members, X.T.shape))).T
        places, totals = np.empty(X.shape), np.bincount(members, mass)
        np.put_along_axis(places, order, mass[order].cumsum(axis=0) - mass[order] / 2, axis=0)
        middles = (totals.cumsum() - totals / 2).take(members)
        above_less_below = 2 * (middles[:, None] - places)
        give = self._give / totals.take(members)[:, None]
        return give * self.f.loss.limit * above_less_below, give * mass[:, None]


def ropes_of(f: PenalizedObjective, start: Solution, mass: Array) -> Ropes:
    """The ropes that suit the loss."""
    return (RigidRopes if f.loss.rigid else Ropes)(f, start, mass)
