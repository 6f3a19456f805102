"""Pictures of partitions and of clustering matrices."""

from collections.abc import Callable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.decomposition import PCA

from kmrelax_lite._checks import Array, as_labels, as_points, as_square

# Seven markers against eight colours tell 56 clusters apart.
MARKERS, STYLES = "os^DvP<", 56
# Rendering takes over 50 bytes a cell, and no figure has more pixels a side than this.
MAX_CELLS = 2000


def plot_clusters(
    X: ArrayLike,
    labels: ArrayLike | None = None,
    centers: ArrayLike | None = None,
    *,
    ax: Axes | None = None,
    size: float = 16,
    legend: bool = False,
) -> Axes:
    """Draw the points with one colour and marker for each cluster, and any centres as crosses.

    Points with more than two features are drawn on their first two principal components.

    Parameters
    ----------
    X : array-like of shape (n, p)
        The points. A DataFrame's columns name the axes.
    labels : array-like of shape (n,), optional
    centers : array-like of shape (K, p), optional
    ax : Axes, optional
        By default the current axes.
    size : float
        The area of a marker, in square points.
    legend : bool
        Whether to name the clusters in a legend.

    Examples
    --------
    >>> from kmrelax_lite.plotting import plot_clusters
    >>> plot_clusters([[0, 0], [0, 1], [5, 5]], ["a", "a", "b"]).get_xlabel()
    'feature 1'
    """
    points, ax = as_points(X), ax or plt.gca()
    n, p = points.shape
    codes = np.zeros(n, dtype=int) if labels is None else as_labels(labels, n)
    flatten = set_plane(ax, X, points)
    series = scatter_clusters(ax, flatten(points), codes, size)
    if legend and labels is not None:
        names = np.asarray(labels, dtype=object)[np.unique(codes, return_index=True)[1]]
        ax.legend(series, [_plain(name) for name in names[:STYLES]], ncols=-(-len(series) // 10))
    if centers is not None:
        centers = as_points(centers, "centers")
        if centers.shape[1] != p:
            raise ValueError(f"centers has {centers.shape[1]} features, but X has {p}.")
        x, y = flatten(centers).T
        ax.scatter(x, y, s=110, color="black", marker="X", edgecolors="white")
    return ax


def set_plane(ax: Axes, X: ArrayLike, points: Array) -> Callable[[Array], Array]:
    """Name and scale the axes for X, whose checked copy is `points`; return the map onto them."""
    p = points.shape[1]
    origin, view = np.zeros(p), np.eye(p, 2)
    names = [f"feature {k + 1}" for k in range(min(p, 2))]
    if p > 2:
        origin, names = points.mean(axis=0), ["principal component 1", "principal component 2"]
        if np.ptp(points, axis=0).any():
            view = PCA(2, random_state=0).fit(points - origin).components_.T
    elif isinstance(next(iter(columns := getattr(X, "columns", [])), None), str):
        names = list(columns)
    for axis, name in zip([ax.xaxis, ax.yaxis], names):
        axis.set_label_text(_plain(name))
    # Matplotlib cannot widen the limits of axes that share both of them.
    shared = ax in ax.get_shared_x_axes() and ax in ax.get_shared_y_axes()
    ax.set_aspect("equal", adjustable="box" if shared else "datalim")
    return lambda rows: (rows - origin) @ view


def scatter_clusters(ax: Axes, flat: Array, codes: Array, size: float) -> list[PathCollection]:
    """Draw points of the plane, with one series for each cluster's style."""
    series = []
    for k in range(min(codes.max() + 1, STYLES)):
        x, y = flat[codes % STYLES == k].T
        series.append(ax.scatter(x, y, s=size, color=f"C{k}", marker=MARKERS[k % 7], linewidths=0))
    return series


def _plain(name: object) -> str:
    """Text that matplotlib will not read as a formula."""
    return str(name).replace("$", r"\$")


def plot_matrix(
    B: ArrayLike, labels: ArrayLike | None = None, *, ax: Axes | None = None, colorbar: bool = True
) -> Axes:
    """Draw a square matrix: positive entries in blue, zero in white and negative ones in red.

    With `labels`, rows and columns are sorted by cluster, which brings out the blocks. The matrix
    may be sparse. One of more than 2,000 rows is drawn as the means of 2,000 x 2,000 cells.

    Examples
    --------
    >>> from kmrelax_lite import clustering_matrix
    >>> from kmrelax_lite.plotting import plot_matrix
    >>> plot_matrix(clustering_matrix([0, 1, 0]), [0, 1, 0]).get_xlabel()
    'point, by cluster'
    """
    matrix: Any = as_square(B, "B", accept_sparse="csr")
    n, axis_name = matrix.shape[0], "point" if labels is None else "point, by cluster"
    order = np.arange(n) if labels is None else np.argsort(as_labels(labels, n), kind="stable")
    cell = np.arange(n) * min(n, MAX_CELLS) // n
    average = sparse.csr_array((1 / np.bincount(cell)[cell], (cell, order)))
    means = average @ matrix @ average.T
    means = means.toarray() if sparse.issparse(means) else means
    ax = ax or plt.gca()
    largest, extent = abs(means).max() or 1.0, (-0.5, n - 0.5, n - 0.5, -0.5)
    image = ax.imshow(means, cmap="RdBu", vmin=-largest, vmax=largest, extent=extent)
    if colorbar:
        bar = ax.figure.colorbar(image, ax=ax, shrink=0.75)
        bar.ax.set_ylim(min(means.min(), 0), largest)
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 2.5, 5, 10]))
    ax.spines[:].set_visible(True)
    ax.set(xlabel=axis_name, ylabel=axis_name)
    return ax
