"""Penalized clustering that finds the number of clusters itself (chapter 12)."""

from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from kmrelax_lite._checks import (
    SKLEARN_LOCK,
    Array,
    as_points,
    as_weights,
    check_choice,
    check_count,
    check_n_clusters,
    check_number,
)
from kmrelax_lite._labels import first_members, in_order
from kmrelax_lite.kmeans.centers import centers_of
from kmrelax_lite.penalized.losses import Loss
from kmrelax_lite.penalized.paths.evidence import THRESHOLD
from kmrelax_lite.penalized.paths.linkage import linkage_matrix
from kmrelax_lite.penalized.paths.membership import adopt_strays, loyalty, outnumbered, promptness
from kmrelax_lite.penalized.paths.neighbors import nearest_points
from kmrelax_lite.penalized.paths.path import PenalizedPath, penalized_path
from kmrelax_lite.penalized.paths.sketch import sketch_path
from kmrelax_lite.penalized.paths.springs import springs_of
from kmrelax_lite.penalized.paths.tree import FusionTree, grow_tree
from kmrelax_lite.penalized.paths.weights import (
    NeighborGraph,
    check_edges,
    distinct_graph,
    neighbor_graph,
)
from kmrelax_lite.penalized.penalties import Penalty
from kmrelax_lite.penalized.problem import pose
from kmrelax_lite.penalized.solve import solve_penalized

__all__ = ["PenalizedClustering"]

# The default number of neighbours, and least size of a cluster.
NEIGHBORS = 10
LEAST_SIZE = 3
# In small data, both are at most the number of distinct points over this, but at least 2.
SMALL_SHARE = 6
# So many copies make a pile. Among fewer than NEIGHBORS distinct points, piles are the clusters.
PILE = 5


class PenalizedClustering(ClusterMixin, BaseEstimator):
    """Clusters of any shape and number, by fusing the centroids of neighbours (chapter 12).

    The path gives a tree of fusions, and each fusion's border gets an *evidence*: how clearly the
    two sides thin out towards it. The clusters are a cut of that tree. They do not depend on the
    unit, the origin or the order of the points. Groups that share no neighbours are clustered
    independently, within the limits that chapter 12 gives.

    A *stray* is a point that joins a cluster of `min_cluster_size` points only at 100 times the
    lambda that is usual there, or never. So is a group that `n_clusters` puts with one over ten
    times its size. A stray takes the label of the nearest point that is not one, as new points do
    in `predict`. To treat strays as noise, use ``np.where(model.strays_, -1, model.labels_)``.

    Copies of a point add to its weight. They count as separate draws only on a grid, where rounding
    has gathered them. If there are under ten distinct points, and piles of five or more copies
    hold most of the rows, the piles are clusters. Up to ten rows that differ by a millionth of the
    distance to the next are copies. Ten or more roughly evenly spaced values of a feature are taken
    for a rounded scale, whose gaps are not borders, if the points at each value spread wider than
    the step. Give each category of a coded feature its own column. Distances are Euclidean, so
    standardize features that have different units.

    Parameters
    ----------
    penalty : str or Penalty
        As in :func:`solve_penalized`.
    lam : "auto" or float
        "auto" keeps the borders whose evidence is at least ``1.8 / resolution``. So each cluster
        has its own lambda, and there may be only one. A number is passed to
        :func:`solve_penalized`; if it leaves most points in small clusters, none is a stray.
    n_clusters : int, optional
        Keep the ``n_clusters - 1`` borders with the most evidence, and go below `min_cluster_size`
        if need be. If borders tie there, a warning names the attainable numbers, and the larger is
        used. It needs ``lam="auto"``.
    resolution : float
        Above 1, weaker borders stand, and there are more clusters; below 1, fewer. It has no
        effect if `lam` or `n_clusters` is given.
    loss : str or Huber
        As in :func:`solve_penalized`.
    n_neighbors : "auto", int or None
        For :func:`knn_weights`; None gives weight 1 to all pairs. "auto" is 10, or a sixth of the
        distinct points if that is less, but at least 2. Borders are always tested on the "auto"
        number.
    min_cluster_size : "auto" or int
        "auto" is as for `n_neighbors`, but at most 3 unless `lam` is a number.
    progress : bool
        Whether to show a progress bar.

    Attributes
    ----------
    labels_ : ndarray of shape (n,)
        Each point's cluster, numbered from the largest.
    strays_ : ndarray of shape (n,)
        Whether each point is a stray.
    membership_ : ndarray of shape (n,)
        How firmly each point belongs, from 0 for a stray to 1. It is the share of the weight of its
        edges that stays in its cluster, reduced in proportion if it joins later than the median.
    cluster_centers_ : ndarray of shape (n_clusters_, p)
        The means of the clusters. The mean of a curved cluster may lie outside it.
    n_clusters_ : int
        The number of clusters.
    evidence_ : ndarray or None
        The evidence of each tested border, from the strongest, unless `lam` is a number. The first
        ``n_clusters_ - 1`` stand. The choice was close if the next is nearly as strong.
    converged_ : bool
        Whether the solver met its tolerance, if `lam` is a number. Otherwise it is True.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_moons
    >>> from kmrelax_lite import PenalizedClustering
    >>> model = PenalizedClustering().fit(make_moons(400, noise=0.06, random_state=0)[0])
    >>> model.n_clusters_, np.bincount(model.labels_).tolist()
    (2, [200, 200])
    """

    evidence_: Array | None
    _tree: FusionTree | None

    def __init__(
        self,
        penalty: str | Penalty = "l2",
        lam: str | float = "auto",
        n_clusters: int | None = None,
        *,
        resolution: float = 1.0,
        loss: str | Loss = "squared",
        n_neighbors: str | int | None = "auto",
        min_cluster_size: str | int = "auto",
        progress: bool = False,
    ) -> None:
        self.penalty = penalty
        self.lam = lam
        self.n_clusters = n_clusters
        self.resolution = resolution
        self.loss = loss
        self.n_neighbors = n_neighbors
        self.min_cluster_size = min_cluster_size
        self.progress = progress

    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of X, each as if repeated `sample_weight` times; y is ignored."""
        rows = as_points(X)
        with SKLEARN_LOCK:
            validate_data(self, X, skip_check_array=True)
        row_weights = as_weights(sample_weight, len(rows))
        self._check_settings(len(rows))
        distinct, graph = distinct_graph(rows, row_weights, NEIGHBORS)
        self._points, self._mass, self._index = distinct.points, distinct.weights, distinct.index
        if self._few() < NEIGHBORS:
            graph = neighbor_graph(self._points, self._few())
        self._model = self._model_on(graph)

        if self.lam == "auto":
            labels, firmness = self._cut_tree(graph)
            self.converged_ = True
            self._known: dict[str, Any] = {}
        else:
            labels, strays, self.converged_ = self._solve(float(self.lam))
            firmness, self._known = 1.0 - strays, {"lam": float(self.lam), "path": None}
            self.evidence_ = self._tree = None

        self._core = firmness > 0
        labels = adopt_strays(self._points, labels, self._core)
        sizes = np.bincount(labels, self._mass)
        self._labels = np.argsort(np.argsort(-sizes, kind="stable"))[labels]
        self.labels_, self.n_clusters_ = self._labels[self._index], len(sizes)
        self.strays_ = ~self._core[self._index]
        self.membership_ = (firmness * loyalty(graph, self._mass, labels))[self._index]
        self.cluster_centers_ = centers_of(rows, self.labels_, self.n_clusters_, row_weights)[0]
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Return, for each row of X, the label of the nearest fitted point that is no stray."""
        check_is_fitted(self)
        rows = as_points(X)
        with SKLEARN_LOCK:
            validate_data(self, X, reset=False, skip_check_array=True)
        nearest = nearest_points(self._points[self._core], rows, 1)[1][:, 0]
        return self._labels[self._core][nearest]

    @property
    def lam_(self) -> float | None:
        """A lambda with which a refit gives the same `labels_`, or None if the path shows none.

        Each cluster has its own lambda, so there may be no such value. The first use of this
        attribute makes the refit, to be sure.
        """
        check_is_fitted(self)
        if "lam" not in self._known:
            self._known["lam"] = self._single_lambda()
        return self._known["lam"]

    @property
    def path_(self) -> PenalizedPath | None:
        """The model's rough path, unless `lam` is a number.

        Its first use computes it, since the fit follows only a sketch of it.
        """
        check_is_fitted(self)
        if "path" not in self._known:
            path = penalized_path(self._points, rough=True, progress=self.progress, **self._model)
            levels = tuple(replace(level, _labels=level._labels[self._index]) for level in path)
            self._known["path"] = replace(path, levels=levels)
        return self._known["path"]

    @property
    def linkage_(self) -> Array | None:
        """The tree as a SciPy linkage of the rows, unless `lam` is a number.

        Its heights are evidence. Its cuts are the fits, except that strays keep their branches.
        """
        check_is_fitted(self)
        if self._tree is None:
            return None
        first = first_members(self._index)
        copies = np.delete(np.arange(len(self._index)), first)
        i, j = np.r_[copies, first[self._tree.i]], first[np.r_[self._index[copies], self._tree.j]]
        # Only copies are joined at 0, so that all else can be cut apart.
        heights = np.maximum(self._tree.evidence, np.finfo(float).eps)
        return linkage_matrix(i, j, np.r_[np.zeros(len(copies)), heights])

    def __dir__(self) -> list[str]:
        """Without the costly attributes, since scikit-learn reads all that it lists or displays."""
        names = set(object.__dir__(self)) - {"lam_", "path_"}
        return [name for name in names if hasattr(self, name)]

    def _check_settings(self, n: int) -> None:
        if isinstance(self.penalty, Integral):
            raise ValueError(f"The first argument is the penalty; write n_clusters={self.penalty}.")
        K = None if self.n_clusters is None else check_n_clusters(self.n_clusters, n)
        if isinstance(self.lam, str):
            check_choice(self.lam, "lam", ["auto"])
        elif K:
            raise ValueError(f"Give either lam or n_clusters, not lam={self.lam} and {K} clusters.")
        else:
            check_number(self.lam, "lam", allow_zero=True)
        check_number(self.resolution, "resolution")
        if self.min_cluster_size != "auto":
            check_count(self.min_cluster_size, "min_cluster_size")
        if self.n_neighbors not in ("auto", None):
            check_count(self.n_neighbors, "n_neighbors")
        check_edges(n, self._neighbors(NEIGHBORS))

    def _neighbors(self, default: int) -> Any:
        return default if self.n_neighbors == "auto" else self.n_neighbors

    def _few(self) -> int:
        return min(max(len(self._points) // SMALL_SHARE, 2), NEIGHBORS)

    def _least(self, default: int) -> float:
        """The least size of a cluster. By default, repeating the whole table does not lower it."""
        if self.min_cluster_size == "auto":
            return default * max(self._mass.min(), 1)
        return float(self.min_cluster_size)

    def _model_on(self, graph: NeighborGraph) -> dict[str, Any]:
        """The arguments that state the objective to a solver."""
        k = self._neighbors(self._few())
        if k not in (None, self._few()):
            graph = neighbor_graph(self._points, k)
        return {
            "penalty": self.penalty,
            "loss": self.loss,
            "weights": graph.matrix(self._mass) if k else None,
            "sample_weight": self._mass,
        }

    def _solve(self, lam: float) -> tuple[Array, Array, bool]:
        """The labels at one lambda, which points are strays, and whether the solver finished."""
        result = solve_penalized(self._points, lam, progress=self.progress, **self._model)
        return result.labels, self._in_small_clusters(result.labels), result.converged

    def _in_small_clusters(self, labels: Array) -> Array:
        small = np.bincount(labels, np.maximum(self._mass, 1))[labels] < self._least(self._few())
        return small & (np.average(small, weights=self._mass) < 1 / 2)

    def _cut_tree(self, graph: NeighborGraph) -> tuple[Array, Array]:
        """The labels, and how promptly each point joins its cluster, which is 0 for a stray."""
        sketch = sketch_path(pose(self._points, 0, **self._model).f, self.progress)
        least, threshold = self._least(min(self._few(), LEAST_SIZE)), THRESHOLD / self.resolution
        piled = np.average(self._mass >= PILE, weights=self._mass) > 1 / 2
        if piled and len(self._points) < NEIGHBORS:  # No two sides could be measured.
            least, threshold = PILE if self.min_cluster_size == "auto" else least, 0
        springs, sizes = springs_of(self._points, self._mass, graph), np.maximum(self._mass, 1)
        tree = self._tree = grow_tree(springs, sketch, sizes, least)
        K = tree.attainable(self.n_clusters) if self.n_clusters else tree.count(threshold)
        labels = tree.cut(K)
        self.evidence_ = tree.evidence[tree.evidence >= 0][::-1]

        firmness = promptness(sketch.joining_lams(least / sizes.min()), labels)
        if self.n_clusters:
            firmness[outnumbered(tree.cut(max(K, tree.count(THRESHOLD))), labels, sizes)] = 0
        return labels, firmness

    def _single_lambda(self) -> float | None:
        """Refit at the middle one of the path's levels that show the clusters."""

        def agrees(labels: Array) -> bool:
            core = ~self._in_small_clusters(labels)
            return len(np.unique(labels[core])) == self.n_clusters_ and np.array_equal(
                adopt_strays(self._points, labels, core), in_order(self._labels)
            )

        first = first_members(self._index)
        lams = [level.lam for level in self.path_ or () if agrees(level.labels[first])]
        return next(
            (lam for lam in lams[len(lams) // 2 :][:1] if agrees(self._solve(lam)[0])), None
        )
