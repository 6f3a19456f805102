"""What rounding does to points, so that the test does not take it for structure (chapter 12)."""

import numpy as np
from scipy.ndimage import median_filter

from kmrelax_lite._checks import Array
from kmrelax_lite.penalized.paths.weights import TIE, NeighborGraph

# Two distances on a grid are equal if they agree to within this share.
SAME_STEP = 1e-3
# Fewer distinct values than this may be categories, and not the marks of a scale.
SCALE_VALUES = 10
# Their steps are alike if they are within this factor of the grid's, as after standardizing.
ALIKE = 2


def on_grid(graph: NeighborGraph) -> Array:
    """Whether each point is as near to its first neighbour as its second neighbour is to its own.

    This holds even if the features have different steps.
    """
    first, second_neighbor = graph.radii[:, 0], graph.nearest[:, :3][:, -1]
    return np.isclose(first[second_neighbor], first, rtol=SAME_STEP, atol=0)


def without_layers(points: Array, graph: NeighborGraph) -> Array:
    """The points, moved so that a coarsely rounded feature leaves no gaps between its values."""
    first, middle = graph.radii[:, [0, (graph.radii.shape[1] - 1) // 2]].T
    shared = points == points[graph.nearest[:, :2][:, -1]]
    # On a grid, most points differ from their first neighbour in just one feature.
    unit = np.quantile(first * (np.sum(~shared, axis=1) == 1), 0.5, method="lower")
    ranges = np.ptp(points, axis=0)
    # Layers that are narrower than the step between them are clusters, however many there are.
    breadth = np.sort(np.append(ranges, 0))[-2]

    moved, rng = points.copy(), np.random.default_rng(0)
    for feature in np.flatnonzero(shared.any(axis=0) & (ALIKE * ranges > first.min())):
        values, index = np.unique(points[:, feature], return_inverse=True)
        if len(values) < SCALE_VALUES:
            moved[:, feature] = _evened(values, unit)[index]
        else:
            step = _steps(values)[index].clip(max=breadth)
            step *= step > (1 + SAME_STEP) * middle
            moved[:, feature] += step * rng.uniform(-0.5, 0.5, len(points))
    return moved


def _evened(values: Array, unit: float) -> Array:
    """The values, with each step that is about the unit made equal to it."""
    gaps = np.diff(values)
    alike = (gaps < ALIKE * unit) & (unit < ALIKE * gaps) & (abs(gaps - unit) > TIE * unit)
    return values + np.append(0, np.cumsum(alike * (unit - gaps)))


def _steps(values: Array) -> Array:
    """Each value's distance to the nearest other, but at most the median of the steps around."""
    gaps = np.diff(values)
    gaps = np.minimum(gaps, median_filter(gaps, SCALE_VALUES - 1, mode="mirror"))
    return np.minimum(np.append(np.inf, gaps), np.append(gaps, np.inf))
