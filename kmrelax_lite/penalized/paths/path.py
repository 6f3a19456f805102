"""Penalized clustering along a path of growing lambda (chapter 12)."""

import warnings
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from tqdm.auto import tqdm

from kmrelax_lite._checks import Array, as_floats, check_count, check_number
from kmrelax_lite._run import Deadline, short_repr
from kmrelax_lite.penalized.budget import Budget
from kmrelax_lite.penalized.losses import Loss
from kmrelax_lite.penalized.objective import PenalizedObjective
from kmrelax_lite.penalized.paths.linkage import path_linkage
from kmrelax_lite.penalized.paths.route import Clusters, Route, usual_tol
from kmrelax_lite.penalized.penalties import Penalty
from kmrelax_lite.penalized.problem import Frame, Problem, pose

__all__ = ["PathLevel", "PenalizedPath", "penalized_path"]

# The path's own grid starts where a typical point moves this share of the way to its neighbours,
FIRST_MOVE = 0.02
# or at this share of the lambda at which fusion is under way, if a tight group makes that sooner.
FINE_START = 0.1
# The grid has ten levels a decade.
GRID = 10 ** (np.arange(400) / 10)
# A rough path takes every second level, in units of the lambda at which fusion is under way.
ROUGH_GRID = 0.9 * GRID[::2]
# The default tolerance of a nested level, and that of a rough one.
FINE = 1e-5
ROUGH = 3e-2
# The default gap under a robust loss, where an unbalanced force counts in full and not squared.
ROBUST = 1e-5
# A nonconvex path jumps. A stride that leaves this many times fewer clusters is halved,
JUMP = 4
# until lambda grows by less than this factor.
LEAST_STRIDE = 1.03


@dataclass(frozen=True, eq=False)
class PathLevel:
    """The solution at one `lam` of a :class:`PenalizedPath`, with its `objective` (chapter 12).

    Examples
    --------
    >>> from kmrelax_lite import penalized_path
    >>> level = penalized_path([[0.0], [1.0], [9.0]], [1], weights=None)[0]
    >>> level.n_clusters, level.labels.tolist()
    (2, [0, 0, 1])
    """

    lam: float
    objective: float
    n_clusters: int
    _centers: Array
    _labels: Array
    _frame: Frame = field(default_factory=Frame)

    __repr__ = short_repr

    @property
    def centers(self) -> Array:
        """The centroid of each cluster, of shape (K, p)."""
        return self._frame.restore(self._centers)

    @property
    def labels(self) -> Array:
        """The cluster of each point, of shape (n,)."""
        return self._labels.astype(np.intp)

    @property
    def centroids(self) -> Array:
        """The centroid of each point, of shape (n, p)."""
        return self.centers[self._labels]


@dataclass(frozen=True, eq=False)
class PenalizedPath(Sequence[PathLevel]):
    """The sequence of solutions that :func:`penalized_path` returns.

    ``path[i]`` is a level, with ``lam``, ``objective``, ``n_clusters``, ``labels`` (n,),
    ``centroids`` (n, p) and ``centers`` (K, p).

    Attributes
    ----------
    lams, n_clusters, objectives : ndarray
        One entry for each level.
    converged : bool
        Whether every level met `tol` within `max_iter` iterations, and all within `max_time`. Each
        level of a convex path then has the minimizer's labels, but for fusions too close to call.
        A `nested` path minimizes only among centroids that keep its fusions.
    """

    levels: tuple[PathLevel, ...]
    lams: Array
    n_clusters: Array
    objectives: Array
    converged: bool

    def __len__(self) -> int:
        return len(self.levels)

    def __getitem__(self, index: Any) -> Any:
        return self.levels[index]

    def __repr__(self) -> str:
        lams, K = f"{self.lams[0]:.3g} to {self.lams[-1]:.3g}", self.n_clusters
        return f"PenalizedPath({len(self)} levels, lam {lams}, {K[0]} to {K[-1]} clusters)"

    def labels(self, index: int) -> Array:
        """The cluster of each point at a level."""
        return self.levels[index].labels

    def sizes(self, index: int) -> Array:
        """The number of points in each cluster at a level."""
        return np.bincount(self.labels(index))

    @cached_property
    def linkage(self) -> Array:
        """The fusions as a SciPy linkage, whose heights are values of lambda.

        It records first fusions, and no splits: a piece that tears off stays on its old branch.
        Clusters that are still apart at the end are joined at twice the last lambda. Within a level
        the farthest join last, so that `fcluster` can make any number of clusters.
        """
        return path_linkage(self.levels)


def penalized_path(
    X: ArrayLike,
    lams: ArrayLike | None = None,
    *,
    penalty: str | Penalty = "l2",
    loss: str | Loss = "squared",
    weights: Any = "knn",
    tol: float | None = None,
    nested: bool = False,
    rough: bool = False,
    max_iter: int = 20_000,
    progress: bool = False,
    sample_weight: ArrayLike | None = None,
    max_time: float | None = None,
) -> PenalizedPath:
    """Solve penalized clustering for growing lambda, each time from the last solution (chapter 12).

    Each level is tested like a result of :func:`solve_penalized`: by its duality gap if the penalty
    is a built-in norm, and else by its stationarity. The true path can tear a cluster apart, above
    all under l1 and linf, so a level's partition need not refine the next one's.

    Parameters
    ----------
    X : array-like of shape (n, p)
        The points.
    lams : array-like, optional
        Increasing values of lambda. By default there are ten a decade, from where the points have
        hardly moved until nothing more can fuse, and more where a nonconvex path jumps.
    penalty, loss, weights, sample_weight
        As in :func:`solve_penalized`, but the default weights are those of :func:`knn_weights`.
    tol : float, optional
        Each level's duality gap or stationarity, with the defaults of :func:`solve_penalized`, but
        1e-5 for the gap under a robust loss, and for a nested path on its contracted graph.
    nested : bool
        Whether to keep every fusion and prove none, which is many times as fast. Clusters that
        the minimizer keeps apart may then be one, under l1 and linf even if they are far apart.
    rough : bool
        Whether to save time when only the larger clusters matter. The path's own grid starts where
        fusion is under way and has five values a decade. Unless `tol` is given, the path is nested,
        and its objective is within about 1e-2.
    max_iter : int
        The most iterations for each lambda.
    progress : bool
        Whether to show a progress bar.
    max_time : float, optional
        Seconds for the whole call, after which it warns and returns the levels that it has begun.

    Returns
    -------
    PenalizedPath
        The sequence of solutions, with a ``linkage`` for :mod:`scipy.cluster.hierarchy`.

    References
    ----------
    The flows are those of Chi and Lange (2015) and the steps those of Zhu and Chan (2008), on a
    graph that contracts as in Hocking, Joulin, Bach and Vert (2011).

    Examples
    --------
    >>> from kmrelax_lite import penalized_path
    >>> path = penalized_path([[0.0], [1.0], [9.0]], [0.1, 1, 5], weights=None)
    >>> path.n_clusters.tolist(), path[1].centroids.round(2).ravel()
    ([3, 2, 1], array([1.5, 1.5, 7. ]))
    """
    deadline = Deadline(max_time)
    max_iter = check_count(max_iter, "max_iter")
    tol = None if tol is None else check_number(tol, "tol")
    if lams is not None:
        lams = as_floats(np.atleast_1d(lams), "lams", ensure_2d=False)
        if lams.ndim != 1 or lams[0] < 0 or (np.diff(lams) <= 0).any():
            raise ValueError("lams must be a list of increasing numbers, none of them negative.")
    problem = pose(X, 0, penalty=penalty, loss=loss, weights=weights, sample_weight=sample_weight)
    nested = nested or (rough and tol is None)
    if tol is None:
        tol = _default_tol(problem.f, nested, rough)

    with tqdm(total=None if lams is None else len(lams), disable=not progress) as bar:
        path = _walk(problem, lams, tol, nested, rough, Budget(max_iter, deadline), bar)
    if not path.converged:
        limit = f"max_time={max_time} seconds" if deadline.passed else f"max_iter={max_iter} steps"
        message = f"Some levels were cut short after {limit}; raise it."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return path


def _default_tol(f: PenalizedObjective, nested: bool, rough: bool) -> float:
    if nested:
        return ROUGH if rough else FINE
    return ROBUST if f.convex and not f.loss.quadratic else usual_tol(f)


def _walk(
    problem: Problem,
    lams: Array | None,
    tol: float,
    nested: bool,
    rough: bool,
    limits: Budget,
    bar: tqdm,
) -> PenalizedPath:
    """Solve for each lambda in turn, within the same `limits` for each."""
    f = problem.f
    # One coordinate of a norm often fuses only in passing, which a nested path could not undo.
    route = Route(f, f.X, stacked=f.penalty.separable and not (nested and f.convex))
    own_grid = lams is None
    grid = _grid(f, route.ascent.first_fusions, rough) if lams is None else lams
    pending = deque(map(float, grid))
    refining = own_grid and not rough and not f.convex
    levels: list[PathLevel] = []
    converged = True
    while pending:
        lam, before = pending.popleft(), route.copy() if refining else route
        clusters = (route.follow if nested else route.solve)(lam, tol, limits.afresh())
        level = _level(problem, lam, clusters)
        if refining and levels and _jumped(levels[-1], level):
            route = before
            pending.extendleft([lam, (levels[-1].lam / lam) ** 0.5 * lam])
            continue
        levels.append(level)
        converged = converged and clusters.converged
        bar.set_postfix_str(f"{level.n_clusters} clusters", refresh=False)
        bar.update()
        if own_grid and route.ascent.finished:
            break
        if pending and limits.deadline.passed:
            converged = False
            break

    return PenalizedPath(
        levels=tuple(levels),
        lams=np.array([level.lam for level in levels]),
        n_clusters=np.array([level.n_clusters for level in levels]),
        objectives=np.array([level.objective for level in levels]),
        converged=converged,
    )


def _jumped(last: PathLevel, level: PathLevel) -> bool:
    """Whether a stride fused so much that it should be halved, and is long enough for that."""
    return last.n_clusters > JUMP * level.n_clusters and level.lam > LEAST_STRIDE * last.lam


def _level(problem: Problem, lam: float, clusters: Clusters) -> PathLevel:
    """A level stores one centre a cluster, and its labels in the fewest bytes."""
    labels, old = problem.renumber(clusters.labels)
    labels = labels.astype(np.min_scalar_type(len(old)))
    centers = clusters.centers.take(old, axis=0)
    return PathLevel(lam, clusters.objective, len(old), centers, labels, problem.frame)


def _grid(f: PenalizedObjective, fusing: float, rough: bool) -> Array:
    """The path's own values of lambda, given the one at which fusion is under way."""
    if rough and fusing < np.inf:
        return fusing * ROUGH_GRID
    speed = 2 * f.weights.sum() / f.mass.sum() or 1.0
    moving = FIRST_MOVE * float(f.loss.slope(np.array(f.spacing))) / (speed * f.slope)
    return min(moving, FINE_START * fusing) * GRID
