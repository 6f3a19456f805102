"""The losses L on the residuals x - mu. Each is a sum over the coordinates (chapter 7)."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from kmrelax_lite._checks import Array, check_choice, check_number
from kmrelax_lite.penalized.smoothing import Density

__all__ = ["Huber", "Loss"]


class Loss(ABC):
    """Half of a loss, L / 2, entry by entry, as it enters the objective (chapter 7).

    The losses are ``"squared"``, ``"absolute"`` and :class:`Huber`.

    Examples
    --------
    >>> from kmrelax_lite import PenalizedObjective
    >>> PenalizedObjective([[0.0], [4.0]], 1.0, loss="absolute").loss.limit
    0.5
    """

    #: Whether it is the squared loss, for which a group of points acts as its mean.
    quadratic = False
    #: Whether the slope is at its limit everywhere but at 0.
    rigid = False

    @property
    @abstractmethod
    def limit(self) -> float:
        """The largest slope, which is the strongest pull that one point can exert."""

    @abstractmethod
    def value(self, r: Array) -> Array:
        """L / 2 of each entry."""

    def slope(self, r: Array) -> Array:
        """The derivative of L / 2."""
        return np.clip(r, -self.limit, self.limit)

    def smooth(self, r: Array, nu: float, density: Density) -> tuple[Array, Array]:
        """The smoothed L / 2, and the stiffness c for which its derivative is ``c * r``."""
        return self.value(r), 1 / np.maximum(np.abs(r) / self.limit, 1)

    def conjugate(self, v: Array) -> Array:
        """The largest ``v r - L(r) / 2``, for ``|v| <= limit``."""
        return v * v / 2

    def envelope_slope(self, r: Array, step: Array) -> Array:
        """The slope at the s that minimizes ``(s - r)^2 / 2 + step L(s) / 2``."""
        return self.slope(r / (1 + step))

    def for_data(self, X: Array, sample_weight: Array | None = None) -> "Loss":
        """The loss with any parameter that was left open set from the points."""
        return self


@dataclass(frozen=True)
class Squared(Loss):
    """``L(r) = sum r_k^2``: a cluster's centre is a mean."""

    quadratic = True
    limit = np.inf

    def value(self, r: Array) -> Array:
        return r * r / 2

    def smooth(self, r: Array, nu: float, density: Density) -> tuple[Array, Array]:
        return self.value(r), np.ones((len(r), 1))


@dataclass(frozen=True)
class Absolute(Loss):
    """``L(r) = sum |r_k|``: a cluster's centre is a median."""

    rigid = True
    limit = 0.5

    def value(self, r: Array) -> Array:
        return np.abs(r) / 2

    def slope(self, r: Array) -> Array:
        return np.sign(r) / 2

    def smooth(self, r: Array, nu: float, density: Density) -> tuple[Array, Array]:
        size, stiffness = density.absolute(r, nu)
        return size / 2, stiffness / 2

    def conjugate(self, v: Array) -> Array:
        return np.zeros_like(v)

    def envelope_slope(self, r: Array, step: Array) -> Array:
        return np.clip(r / step, -self.limit, self.limit)


@dataclass(frozen=True)
class Huber(Loss):
    """The loss ``"huber"``: ``r_k^2`` up to delta, then ``2 delta |r_k| - delta^2`` (chapter 7).

    Parameters
    ----------
    delta : float, optional
        In the units of the data. The default is the median of the nonzero absolute deviations of
        the coordinates from their medians.

    Examples
    --------
    >>> import numpy as np
    >>> from kmrelax_lite import Huber
    >>> Huber(delta=1.0).value(np.array([0.5, 3.0]))  # L / 2
    array([0.125, 2.5  ])
    """

    delta: float | None = None

    def __post_init__(self) -> None:
        if self.delta is not None:
            check_number(self.delta, "delta")

    @property
    def limit(self) -> float:
        if self.delta is None:
            raise ValueError("delta is not set; give it, or call for_data(X) first.")
        return self.delta

    def value(self, r: Array) -> Array:
        slope = self.slope(r)
        return slope * (r - slope / 2)

    def for_data(self, X: Array, sample_weight: Array | None = None) -> Loss:
        if self.delta is not None:
            return self
        mass = np.ones(len(X)) if sample_weight is None else sample_weight
        deviations = np.abs(X - [_median(column, mass) for column in X.T])
        rows, columns = deviations.nonzero()
        return Huber(_median(deviations[rows, columns], mass[rows]) if len(rows) else 1.0)


def _median(values: Array, weights: Array) -> float:
    """The median of the values, each repeated as its weight says."""
    low = np.quantile(values, 0.5, weights=weights, method="inverted_cdf")
    high = -np.quantile(-values, 0.5, weights=weights, method="inverted_cdf")
    return float(low + high) / 2


LOSSES = {"squared": Squared(), "absolute": Absolute(), "huber": Huber()}


def get_loss(loss: str | Loss) -> Loss:
    """The loss of this name, with default parameters; a loss stands for itself."""
    return loss if isinstance(loss, Loss) else LOSSES[check_choice(loss, "loss", LOSSES)]
