"""The objective of penalized clustering, its smoothing and its duality gap (chapters 7 and 8)."""

from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from kmrelax_lite._checks import Array, as_points, as_weights, check_choice, check_number
from kmrelax_lite._labels import components, order_within
from kmrelax_lite._run import relative_gap
from kmrelax_lite.penalized.losses import Loss, get_loss
from kmrelax_lite.penalized.norms import lengths
from kmrelax_lite.penalized.paths.weights import as_pairs, knn_weights
from kmrelax_lite.penalized.penalties import Penalty, get_penalty
from kmrelax_lite.penalized.smoothing import Density, get_density

__all__ = ["PenalizedObjective"]

# A point's grain is at most this many times the least lower quartile among it and its partners.
QUARTILES = 4
# The solvers hold several arrays with a number for each pair and feature.
MAX_SIZE = 200_000_000


class PenalizedObjective:
    """``f(mu) = 1/2 sum_i L(x_i - mu_i) + lam sum_{i<j} w_ij R(mu_i - mu_j)`` (chapter 7).

    Calling it with ``(mu, nu)`` gives the smoothed value and its gradient, as
    :func:`trust_region` and :func:`smoothing_method` expect.

    Parameters
    ----------
    X, lam, penalty, loss, weights, density
        As in :func:`solve_penalized`.
    sample_weight : array-like of shape (n,), optional
        As there, but positive.

    Attributes
    ----------
    pairs : ndarray of shape (2, m)
        The pairs i < j that have a positive weight.
    weights : ndarray of shape (m,)
        Their weights.
    mass : ndarray of shape (n,)
        The weights of the points.

    Examples
    --------
    >>> import numpy as np
    >>> from kmrelax_lite import PenalizedObjective
    >>> f = PenalizedObjective([[0.0], [4.0]], lam=0.5)
    >>> f.value(np.array([[0.5], [3.5]]))
    1.75
    """

    def __init__(
        self,
        X: ArrayLike,
        lam: float,
        *,
        penalty: str | Penalty = "l2",
        loss: str | Loss = "squared",
        weights: Any = None,
        density: str | Density = "uniform",
        sample_weight: ArrayLike | None = None,
    ) -> None:
        self.X = as_points(X)
        self.mass = as_weights(sample_weight, len(self.X))
        if not self.mass.all():
            raise ValueError("sample_weight must be positive here; leave out the other rows.")
        self.lam = check_number(lam, "lam", allow_zero=True)
        self.penalty = get_penalty(penalty).for_data(self.X, self.mass)
        self.loss = get_loss(loss).for_data(self.X, self.mass)
        self.density = get_density(density)
        self.pairs, self.weights = _weighted_pairs(self.X, self.mass, weights)
        check_size(self, MAX_SIZE, "Penalized clustering")

    def at(self, lam: float) -> Self:
        """The same objective with another lambda. The two share their arrays."""
        other = copy(self)
        other.lam = check_number(lam, "lam", allow_zero=True)
        return other

    @property
    def convex(self) -> bool:
        """Whether the penalty is a norm."""
        return self.penalty.order is not None

    @cached_property
    def incidence(self) -> sparse.csr_array:
        """The (m, n) matrix that takes centroids to their differences over the pairs."""
        return incidence_matrix(self.pairs, len(self.X))

    @cached_property
    def _transpose(self) -> sparse.csc_array:
        return self.incidence.T

    @cached_property
    def _differences(self) -> Array:
        return self.incidence @ self.X

    @cached_property
    def _distances(self) -> Array:
        return lengths(self.incidence @ self.X)

    def _quantile(self, share: float) -> float:
        positive = self._distances[self._distances > 0]
        return float(np.quantile(positive, share, method="lower")) if len(positive) else 1.0

    @cached_property
    def scale(self) -> float:
        """The unit of length, which is the weighted mean distance between the points of a pair."""
        total = self.weights @ self._distances
        return float(total / self.weights.sum()) if total else 1.0

    @cached_property
    def spacing(self) -> float:
        """A `scale` that ignores outliers, being at most twice the distances' upper quartile."""
        return min(self.scale, 2 * self._quantile(0.75))

    @cached_property
    def grains(self) -> Array:
        """The median length of each point's pairs, which no wider group elsewhere changes.

        An outlier's pairs are all long, so it is capped by the lower quartiles of its partners.
        That cap passes on in turn, to a point whose only pairs are with outliers.
        """
        apart = self._distances > 0
        ends, distances = self.pairs.compress(apart, axis=1), np.tile(self._distances[apart], 2)
        counts = np.bincount(ends.ravel(), minlength=len(self.X))
        ascending = distances[order_within(ends.ravel(), distances)]
        paired, starts = counts > 0, counts.cumsum() - counts
        medians, quartiles = np.full((2, len(self.X)), self._quantile(0.5))
        medians[paired] = ascending[(starts + (counts - 1) // 2)[paired]]
        quartiles[paired] = ascending[(starts + (counts - 1) // 4)[paired]]
        own, partners = ends.ravel(), ends[::-1].ravel()
        np.minimum.at(quartiles, own, quartiles[partners])
        grains = np.minimum(medians, QUARTILES * quartiles)
        np.minimum.at(grains, own, QUARTILES * grains[partners])
        return grains

    @cached_property
    def pull(self) -> float:
        """The unit of slope, which is the loss's at a residual of one `scale`."""
        return float(self.loss.slope(np.array(self.scale)))

    @cached_property
    def slope(self) -> float:
        """The penalty's mean slope over one `spacing`, which is 1 for a norm."""
        if self.convex:
            return 1.0
        z = self.spacing * np.eye(1, self.X.shape[1])
        return float(self.penalty.value(z)[0]) / self.spacing

    @cached_property
    def force(self) -> float:
        """The unit of the gradient's norm, which is one `pull` on every point."""
        return float(self.pull * np.sqrt(self.mass.sum()))

    def value(self, mu: Array) -> float:
        """The objective itself, with no smoothing, at centroids of shape (n, p)."""
        loss = self.mass @ self.loss.value(mu - self.X)
        penalty = self.weights @ self.penalty.value(self.incidence @ mu)
        return float(loss.sum() + self.lam * penalty)

    def __call__(self, mu: Array, nu: float) -> tuple[float, Array]:
        residuals = mu - self.X
        loss, stiffness = self.loss.smooth(residuals, nu, self.density)
        penalty, flows = self._penalty(mu, nu)
        gradient = self.mass[:, None] * stiffness * residuals + self._transpose @ flows
        return float((self.mass @ loss).sum() + penalty), gradient

    def _penalty(self, mu: Array, nu: float) -> tuple[float, Array]:
        strength = self.lam * self.weights
        z = self.incidence @ mu
        values, stiffness = self.penalty.smooth(z, nu, self.density)
        return float(strength @ values), strength[:, None] * stiffness * z

    def flows(self, mu: Array, nu: float) -> Array:
        """Each pair's term of the smoothed gradient, of shape (m, p): a feasible dual point."""
        return self._penalty(mu, nu)[1]

    def lower_bound(self, flows: Array) -> float:
        """A bound on a convex model's minimum, from flows of dual norms at most ``lam w_ij``."""
        outflow = self._transpose @ flows / self.mass[:, None]
        work = np.vdot(flows, self._differences)
        # A robust loss balances only so much. Scaling the flows down keeps them feasible.
        overload = max(np.abs(outflow).max() / self.loss.limit, 1)
        bound = work / overload - (self.mass @ self.loss.conjugate(outflow / overload)).sum()
        if overload > 1:
            # Or let the excess drag each centroid to the side of the points' bounding box.
            borne = np.clip(outflow, -self.loss.limit, self.loss.limit)
            dragged = self.X - np.where(outflow > 0, self.X.min(axis=0), self.X.max(axis=0))
            costs = self.loss.conjugate(borne) + (outflow - borne) * dragged
            bound = max(bound, work - (self.mass @ costs).sum())
        return float(bound)

    def gap(self, mu: Array, nu: float) -> float:
        """The relative duality gap of a convex model: ``f(mu) - min f <= gap * f(mu)``."""
        if not self.convex:
            raise ValueError("A nonconvex penalty has no duality gap; use stationarity.")
        gap = relative_gap(self.value(mu), self.lower_bound(self.flows(mu, nu)))
        return min(max(gap, 0.0), 1.0)

    def stationarity(self, mu: Array, nu: float) -> float:
        """The larger of ``|gradient| / force`` and ``nu / scale``, which has no units."""
        gradient = self(mu, nu)[1] / np.sqrt(self.mass)[:, None]
        return max(float(np.linalg.norm(gradient)) / self.force, nu / self.scale)

    def labels(self, mu: Array, nu: float) -> Array:
        """The knots of a smoothed solution: the components of the graph of fused pairs.

        A pair counts as fused if its centroids lie within the smoothed kink, ``4 kappa nu`` apart
        at most, and ten times closer than the distance that the two have moved from their points.
        The knots become the minimizer's clusters only as nu tends to 0 (chapter 8).
        """
        moved = lengths(mu - self.X).take(self.pairs).sum(axis=0) if nu else 0
        reach = np.minimum(4 * self.density.kappa * nu, moved / 10)
        i, j = self.pairs.compress(lengths(self.incidence @ mu) <= reach, axis=1)
        return components(i, j, len(mu))


def _weighted_pairs(X: Array, mass: Array, weights: Any) -> tuple[Array, Array]:
    """The pairs i < j that have a positive weight, and those weights."""
    by_neighbors = isinstance(weights, str)
    if by_neighbors:
        check_choice(weights, "weights", ["knn"])
    upper = as_pairs(knn_weights(X) if by_neighbors else weights, len(X)).tocoo()
    i, j = pairs = np.array(upper.coords, dtype=np.intp)
    # The first two are the totals that repeated rows would have.
    if weights is None:
        return pairs, mass[i] * mass[j]
    if by_neighbors:
        return pairs, upper.data * np.sqrt(mass[i] * mass[j])
    return pairs, upper.data


def incidence_matrix(pairs: Array, n: int) -> sparse.csr_array:
    """The matrix with a row for each pair (i, j), which has 1 at i and -1 at j."""
    m = pairs.shape[1]
    signs = np.tile([1.0, -1.0], m)
    starts = np.arange(0, 2 * m + 1, 2)
    return sparse.csr_array((signs, np.column_stack(tuple(pairs)).ravel(), starts), shape=(m, n))


def check_size(f: PenalizedObjective, limit: int, solver: str) -> None:
    """Refuse a problem whose pairs times features exceed the limit."""
    m, p = len(f.weights), f.X.shape[1]
    if m * p > limit:
        raise ValueError(
            f"{solver} is limited to {limit:,} pairs times features, but there are {m:,} "
            f'pairs and {p:,} features. Use fewer features, or fewer pairs (weights="knn").'
        )
