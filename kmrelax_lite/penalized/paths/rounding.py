"""What rounding does to points, so that the test does not take it for structure (chapter 12)."""

import numpy as np
from scipy.ndimage import median, median_filter

from kmrelax_lite._checks import Array
from kmrelax_lite._labels import components, stable_order
from kmrelax_lite.penalized.paths.weights import TIE, NeighborGraph

# Distances on a grid, and values in a layer, agree to within this share of the least distance.
SAME_STEP = 1e-3
# Fewer steps than this may part categories, and not the marks of a scale.
SCALE_STEPS = 9
# Steps are alike if they are within this factor, as after standardizing or where a mark is unused.
ALIKE = 2
# A layer is about this many times as broad as the median distance between two of its points.
BREADTH = 4


def on_grid(graph: NeighborGraph) -> Array:
    """Whether each point and its second neighbour are equally far from their first neighbours.

    This holds even if the features have different steps.
    """
    first, second_neighbor = graph.radii[:, 0], graph.nearest[:, :3][:, -1]
    return np.isclose(first[second_neighbor], first, rtol=SAME_STEP, atol=0)


def without_layers(points: Array, graph: NeighborGraph) -> Array:
    """The points, with rounded scales dithered, and with a grid's nearly equal steps made equal."""
    first, middle = graph.radii[:, [0, (graph.radii.shape[1] - 1) // 2]].T
    noise = SAME_STEP * np.median(first)
    # Whether each point shares each feature's value with its first and its second neighbour.
    shared = [abs(points - points[graph.nearest[:, :rank][:, -1]]) <= noise for rank in (2, 3)]
    in_layer = shared[0] & shared[1]
    layered = in_layer.any(axis=0) & (ALIKE * np.ptp(points, axis=0) > first.min())
    if not layered.any():
        return points

    unit = _unit(graph, np.sum(~shared[0], axis=1) == 1)
    harmless = np.where(on_grid(graph), ALIKE * first - noise, middle + noise)

    moved, part = points.copy(), components(graph.i, graph.j, len(points))
    for feature in np.flatnonzero(layered).tolist():
        values, layer = _layers(points[:, feature], noise)
        # In a part of the graph that has no layers, values are shared only by chance.
        rounded = np.isin(part, part[in_layer[:, feature]])
        marked = np.bincount(layer, rounded) > 1
        moved[:, feature] += _evening(values, marked, unit)[layer]
        step = _steps(values, marked)[layer] * rounded
        if np.any(step > harmless):
            shift, shuffle = _chance(part, feature)
            # Layers that are narrower than the step between them are clusters, however many.
            step *= (step > harmless) & (step < _breadth(points, part, layer, shuffle))
            moved[:, feature] += step * (shift - 1 / 2)
    return moved


def _unit(graph: NeighborGraph, single_step: Array) -> float:
    """The median first distance of the points that are amid a grid and take a single step, or 0."""
    # A lone point can be on a grid by chance.
    amid = on_grid(graph)[graph.nearest].mean(axis=1) > 1 / 2
    steps = graph.radii[amid & single_step, 0]
    return np.quantile(steps, 0.5, method="lower") if len(steps) else 0


def _layers(column: Array, noise: float) -> tuple[Array, Array]:
    """The values that differ by more than the noise, and each point's place among them."""
    values = np.sort(column)
    values = values[np.diff(values, prepend=-np.inf) > noise]
    return values, np.searchsorted(values, column, side="right") - 1


def _evening(values: Array, marked: Array, unit: float) -> Array:
    """The shifts of the values that make each gap of about the unit between marks equal to it."""
    gaps = np.diff(values)
    alike = (gaps < ALIKE * unit) & (unit < ALIKE * gaps) & (abs(gaps - unit) > TIE * unit)
    return np.append(0, np.cumsum((alike & marked[1:] & marked[:-1]) * (unit - gaps)))


def _steps(values: Array, marked: Array) -> Array:
    """The step of the scale at each value, or 0 if that is no mark of a scale."""
    marks, steps = values[marked], np.zeros(len(values))
    if len(marks) > SCALE_STEPS:
        gaps = np.diff(marks)
        usual = median_filter(gaps, SCALE_STEPS, mode="mirror")
        within = gaps < (ALIKE + SAME_STEP) * usual
        scale = np.append(0, np.cumsum(~within))
        length = np.bincount(scale[1:], within * gaps / usual)[scale]
        step = np.minimum(np.append(np.inf, usual), np.append(usual, np.inf))
        steps[marked] = step * (length.round() >= SCALE_STEPS)
    return steps


def _chance(part: Array, seed: int) -> Array:
    """Two rows of uniform numbers. Each point's are set by its place within its own part."""
    order, sizes = stable_order(part), np.bincount(part)
    place = np.argsort(order) - (sizes.cumsum() - sizes)[part]
    return np.random.default_rng(seed).random((sizes.max(), 2))[place].T


def _breadth(points: Array, part: Array, layer: Array, shuffle: Array) -> Array:
    """About how broad each point's layer is, within the point's part of the graph."""
    piece = np.unique(part * len(points) + layer, return_inverse=True)[1]
    order = np.lexsort([shuffle, piece])
    apart = np.linalg.norm(np.diff(points[order], axis=0), axis=1)
    apart = np.append(0, apart * (np.diff(piece[order]) == 0))
    return BREADTH * np.asarray(median(apart, piece[order], np.arange(piece.max() + 1)))[piece]
