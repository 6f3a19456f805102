"""Penalized clustering at one value of lambda (chapters 7 to 12)."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from tqdm.auto import tqdm

from kmrelax_lite._checks import Array, check_choice, check_count, check_number
from kmrelax_lite._run import Deadline, relative_gap, short_repr
from kmrelax_lite.penalized import str_nstr
from kmrelax_lite.penalized.budget import Budget
from kmrelax_lite.penalized.losses import Loss
from kmrelax_lite.penalized.objective import PenalizedObjective
from kmrelax_lite.penalized.paths.proof import close_calls
from kmrelax_lite.penalized.paths.route import Clusters, Route, at_the_points, usual_tol
from kmrelax_lite.penalized.penalties import Penalty
from kmrelax_lite.penalized.problem import pose
from kmrelax_lite.penalized.reference import solve_with_cvxpy
from kmrelax_lite.penalized.smoothing import Density
from kmrelax_lite.penalized.str_nstr import NSTR, STR, FirstOrderMethod
from kmrelax_lite.penalized.trust_region import COLUMNS

__all__ = ["PenalizedResult", "solve_penalized"]

# The default of `max_iter`.
MAX_ITER = 20_000
# Clarabel measures its gap in its own way, so it is asked for this many times less than `tol`.
CLARABEL_MARGIN = 100


@dataclass(frozen=True, eq=False)
class PenalizedResult:
    """A solution of penalized clustering, as :func:`solve_penalized` returns it.

    Attributes
    ----------
    centroids : ndarray of shape (n, p)
        The centroid of each point.
    labels : ndarray of shape (n,)
        The clusters, numbered in the order of their first rows. A cluster is a set of points that
        are linked by weighted pairs with fused centroids. Only "auto" fuses centroids exactly, so
        with another solver the labels are those that "auto" finds from its centroids.
    n_clusters : int
        The number of clusters.
    objective : float
        The objective at the centroids, with no smoothing.
    gap : float or None
        For a convex model: the minimum is at least ``(1 - gap) * objective``.
    stationarity : float or None
        For a nonconvex model, whose solution may be only a local one; see
        :class:`PenalizedObjective`. "auto" has the net force on the clusters in place of the
        gradient. For a concave function of the length it also splits clusters, for as long as
        the convex model that is tangent at the solution shows a gain of about 1e-5 in them.
    close_calls : ndarray of shape (k, 2) or None
        For a convex model with the squared loss: the pairs of neighbouring clusters that the
        duality gap does not prove to be apart in the minimizer (chapter 8).
    converged : bool
        Whether the gap or the stationarity met `tol`. Then the labels are those of the minimizer,
        or of the local minimum, but for fusions too close to call. "auto" also holds the forces
        to `tol` cluster by cluster, on average, so that no outlier or wider group uses it up.
    n_iter : int
        The number of iterations.
    history : dict of ndarray
        For a first-order method, as for :func:`trust_region`. "auto" has a row for each test of
        its gap, with the ``value`` and the ``evaluations`` so far, and NaN in the other columns.
    """

    centroids: Array
    labels: Array
    n_clusters: int
    objective: float
    gap: float | None
    stationarity: float | None
    converged: bool
    n_iter: int
    history: dict[str, Array]
    close_calls: Array | None = None

    __repr__ = short_repr


class _Run(NamedTuple):
    """A solver's centroids, their duality gap or stationarity, and its record."""

    mu: Array
    error: float
    n_iter: int
    history: dict[str, Array]


def solve_penalized(
    X: ArrayLike,
    lam: float,
    *,
    penalty: str | Penalty = "l2",
    loss: str | Loss = "squared",
    weights: Any = None,
    solver: str | FirstOrderMethod = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    density: str | Density = "uniform",
    init: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    max_time: float | None = None,
    progress: bool = False,
) -> PenalizedResult:
    """Minimize ``1/2 sum_i L(x_i - mu_i) + lam sum_{i<j} w_ij R(mu_i - mu_j)`` (chapter 7).

    Parameters
    ----------
    X : array-like of shape (n, p)
        The points.
    lam : float
        The strength of the penalty, at least 0.
    penalty : {"l2", "l1", "linf", "lp", "tlp", "mcp", "scad"} or Penalty
        The penalty R. The first three are convex, and so is ``Lp(q)`` for ``q >= 1``.
    loss : {"squared", "absolute", "huber"} or Huber
        The loss L.
    weights : None, "knn" or matrix of shape (n, n)
        None gives weight 1 to all pairs, of at most 3,000 distinct points, and "knn" stands for
        ``knn_weights(X)``. A matrix, sparse or dense, is nonnegative, and symmetric or triangular.
        Pairs times features may not exceed 200 million, or 500,000 with "cvxpy".
    solver : {"auto", "str", "nstr", "cvxpy"} or FirstOrderMethod
        "auto" is the fast method of chapter 12, "str" and "nstr" are the first-order methods of
        chapters 9 and 10, and "cvxpy" is the reference for convex models.
    tol : float, optional
        The `gap` to reach, by default 1e-6, or the `stationarity`, by default 1e-4. A first-order
        method has the default 1e-3 for both.
    max_iter : int, optional
        The most iterations: by default 20,000, or 100,000 for a first-order method.
    density : {"uniform", "logistic", "gaussian", "chks"} or Density
        The smoothing (chapter 8), which "auto" needs only for a :class:`Penalty` of your own.
    init : array-like of shape (n, p), optional
        The first centroids; by default the points. It matters for a nonconvex penalty.
    sample_weight : array-like of shape (n,), optional
        As if the rows were repeated. A matrix of `weights` gives the total between two rows'
        copies. A row of weight 0 takes the centroid of the nearest row that has weight.
    max_time : float, optional
        Seconds for the whole call, after which it warns and returns what it has.
    progress : bool
        Whether to show a count of the iterations.

    Returns
    -------
    PenalizedResult
        With ``centroids``, ``labels``, ``n_clusters``, ``objective``, and a ``gap`` for a convex
        model or a ``stationarity`` for a nonconvex one.

    References
    ----------
    STR and NSTR are from Zhou, Shen and Niu (2017). For "auto", see :func:`penalized_path`.

    Examples
    --------
    >>> from kmrelax_lite import solve_penalized
    >>> result = solve_penalized([[0.0], [4.0]], lam=0.5)
    >>> result.centroids.round(2).ravel(), result.labels.tolist()
    (array([0.5, 3.5]), [0, 1])
    """
    deadline = Deadline(max_time)
    if not isinstance(solver, FirstOrderMethod):
        name = check_choice(solver, "solver", ["auto", "str", "nstr", "cvxpy"])
        solver = {"str": STR, "nstr": NSTR}.get(name, name)
    problem = pose(
        X,
        lam,
        penalty=penalty,
        loss=loss,
        weights=weights,
        sample_weight=sample_weight,
        density=density,
        init=init,
    )
    f = problem.f
    first_order = isinstance(solver, FirstOrderMethod)
    if tol is None:
        tol = str_nstr.TOL if first_order else usual_tol(f)
    if max_iter is None:
        max_iter = str_nstr.MAX_ITER if first_order else MAX_ITER
    tol = check_number(tol, "tol")
    max_iter = check_count(max_iter, "max_iter")

    with tqdm(unit=" steps", disable=not progress) as bar:
        budget = Budget(max_iter, deadline, bar.update if progress else None)
        if f.value(f.X) == 0:  # Nothing pulls on the points.
            clusters = at_the_points(f)
            run = _Run(f.X, 0.0, 0, _history([]))
        elif solver == "auto":
            clusters = _auto(f, problem.start, tol, budget)
            history = _history([*budget.notes, (budget.spent, clusters.objective)])
            run = _Run(clusters.centers[clusters.labels], clusters.error, budget.spent, history)
        else:
            run = _minimize(solver, f, problem.start, tol, budget)
            clusters = _auto(f, run.mu, usual_tol(f), Budget(MAX_ITER, deadline, budget.report))

    converged = run.error <= tol and clusters.converged
    error = float(np.clip(run.error, 0, 1)) if f.convex else run.error
    if not converged:
        measure = "duality gap" if f.convex else "stationarity"
        warnings.warn(
            f"Stopped after {run.n_iter} iterations at a {measure} of {error:.1e}, before "
            f"every cluster met tol. Raise {budget.remedy} or tol.",
            ConvergenceWarning,
            stacklevel=2,
        )
    labels, old = problem.renumber(clusters.labels)
    undecided = None
    if f.convex and f.loss.quadratic:
        gap = clusters.error * clusters.objective
        pairs = close_calls(f, clusters.labels, clusters.centers, gap)
        undecided = np.sort(np.argsort(old)[pairs], axis=1)
    return PenalizedResult(
        centroids=problem.frame.restore(run.mu)[problem.index],
        labels=labels,
        n_clusters=len(old),
        objective=f.value(run.mu),
        gap=error if f.convex else None,
        stationarity=None if f.convex else error,
        converged=converged,
        n_iter=run.n_iter,
        history=run.history,
        close_calls=undecided,
    )


def _auto(f: PenalizedObjective, start: Array, tol: float, budget: Budget) -> Clusters:
    return Route(f, start, stacked=f.penalty.separable).solve(f.lam, tol, budget)


def _minimize(
    solver: FirstOrderMethod | str, f: PenalizedObjective, start: Array, tol: float, budget: Budget
) -> _Run:
    """Run a first-order method, or else cvxpy."""
    if isinstance(solver, FirstOrderMethod):
        steps = Budget(deadline=budget.deadline, report=budget.report)
        run = solver.minimize(f, start, tol, budget.max_iter, steps)
        error = f.gap(run.x, run.nu) if f.convex else f.stationarity(run.x, run.nu)
        return _Run(run.x, error, run.n_iter, run.history)
    mu, flows = solve_with_cvxpy(f, tol / CLARABEL_MARGIN, budget)
    return _Run(mu, relative_gap(f.value(mu), f.lower_bound(flows)), budget.spent, _history([]))


def _history(notes: list[tuple[int, float]]) -> dict[str, Array]:
    """The columns of a trust region's history, from counts of steps and the values after them."""
    values = dict(notes)
    history = {name: np.full(len(values), np.nan) for name in COLUMNS}
    history["evaluations"] = np.array(list(values), dtype=int)
    history["value"] = np.array(list(values.values()))
    history["accepted"] = np.ones(len(values), dtype=bool)
    return history
