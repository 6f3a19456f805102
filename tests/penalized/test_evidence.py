import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import floyd_warshall
from scipy.spatial.distance import cdist

from kmrelax_lite import knn_weights
from kmrelax_lite.penalized.paths.evidence import THRESHOLD, border_evidence, crowding
from kmrelax_lite.penalized.paths.forest import Forest
from kmrelax_lite.penalized.paths.springs import springs_of, within_two_steps
from kmrelax_lite.penalized.paths.walks import walk
from kmrelax_lite.penalized.paths.weights import neighbor_graph

FIRST, SECOND = np.array([0]), np.array([1])


def springs(X):
    return springs_of(X, np.ones(len(X)), neighbor_graph(X, 10))


def walk_into(graph, S):
    return walk(graph, 1 * S, sparse.csr_array(np.array([~S, S])), SECOND, FIRST)


def evidence(X, labels):
    return border_evidence(springs(X), 1 * labels, FIRST, SECOND)[0]


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(2, 12), st.integers(0, 100))
def test_exponents_match_cuts_taken_one_by_one(p, seed):
    X = np.random.default_rng(seed).random((120, p))
    graph, S = springs(X), X[:, 0] < np.median(X[:, 0])
    length, stiffness = np.full((120, 120), np.inf), np.zeros((120, 120))
    for ends in ((graph.i, graph.j), (graph.j, graph.i)):
        length[ends], stiffness[ends] = graph.length, graph.stiffness
    walks = floyd_warshall(np.ascontiguousarray(length[S][:, S]))
    depth = (walks + length[S][:, ~S].min(axis=1) / 2).min(axis=1)

    h = np.sort(depth)
    cuts = [
        stiffness[S][:, S][depth < at][:, depth >= at].sum()
        + stiffness[S][depth >= at][:, ~S].sum()
        for at in h
    ]
    mass = np.cumsum(cuts * np.diff(h, prepend=0))
    area = mass[0] + np.r_[0, np.cumsum((mass[1:] + mass[:-1]) / 2 * np.diff(np.log(h)))]
    points, rank, found, exponent, _ = walk_into(graph, S)
    assert np.array_equal(points, np.flatnonzero(S)[depth.argsort()])
    assert np.array_equal(rank, np.arange(1, 61)) and found == pytest.approx(h)
    assert exponent == pytest.approx(mass / area)


@pytest.mark.parametrize("power", [1, 2, 3])
def test_a_mass_that_grows_as_a_power_has_that_exponent(power):
    half = ((np.arange(2000) + 0.5) / 2000) ** (1 / power)
    x = np.r_[-half, half]
    exponent = walk_into(springs(x[:, None]), x < 0).exponent
    assert exponent[1500] == pytest.approx(power, rel=0.03)


def test_a_valley_is_real_but_a_ridge_and_a_slope_are_not():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2)) + np.repeat([[0, 0], [5, 0]], 300, axis=0)
    assert evidence(X, X[:, 0] > 2.5) > THRESHOLD > 2 * evidence(X, X[:, 1] > 0)
    slope = np.c_[rng.exponential(size=2000), rng.random(2000)]
    assert evidence(slope, slope[:, 0] > 0.6) < THRESHOLD / 2


@pytest.mark.parametrize("batch", [1, 250, 10_000])
def test_borders_tested_together_get_what_they_get_alone(batch, monkeypatch):
    monkeypatch.setattr("kmrelax_lite.penalized.paths.walks.BATCH", batch)
    X = np.random.default_rng(0).random((400, 2)) * [4, 1]
    graph, labels = springs(X), X[:, 0].astype(int)
    a, b = np.array([0, 2, 2]), np.array([1, 1, 3])
    alone = [border_evidence(graph, labels, b[[k]], a[[k]])[0] for k in range(3)]
    assert border_evidence(graph, labels, a, b) == pytest.approx(alone, abs=1e-6)


def test_an_edge_is_as_stiff_as_its_weight_per_length_for_each_end_that_chose_it():
    X = np.random.default_rng(0).normal(size=(80, 3))
    d, graph = cdist(X, X), springs(X)
    chosen = 1 * (d <= np.sort(d)[:, [10]])
    expected = (chosen + chosen.T) * knn_weights(X).toarray() / (d + np.eye(80))
    assert graph.stiffness == pytest.approx(expected[graph.i, graph.j])


def test_the_points_within_two_steps_are_counted_once():
    assert within_two_steps(neighbor_graph(np.arange(100.0)[:, None], 10).nearest)[50] == 21
    nearest = neighbor_graph(np.random.default_rng(0).random((200, 3)), 10).nearest
    counts = [len({far for near in row for far in nearest[near]}) for row in nearest]
    assert within_two_steps(nearest).tolist() == counts


@pytest.mark.parametrize(("r", "ratio"), [(2, 3.0), (5, 1.0), (20, 0.1)])
def test_the_surprise_of_a_gap_is_its_tail_probability_on_a_line(r, ratio):
    x = np.random.default_rng(0).exponential(size=(100_000, r)).cumsum(axis=1)
    gap, span = x[:, 0], x[:, -1] - x[:, 0]
    assert np.mean(gap > ratio * span) == pytest.approx((1 + ratio) ** (1 - r), rel=0.05)


def test_a_wider_gap_has_more_evidence():
    X = np.random.default_rng(0).random((600, 2)) * [2, 1]
    right = X[:, 0] > 1
    found = [evidence(X + np.outer(right, [gap, 0]), right) for gap in (0, 0.3, 1, 10, 1000)]
    assert found[0] < THRESHOLD < found[1] and np.all(np.diff(found) > 0)


def test_a_gap_is_real_between_rows_side_by_side_but_not_end_to_end():
    row, second = np.c_[np.arange(30.0), np.zeros(30)], np.arange(60) >= 30
    beside, beyond = (np.vstack([row, row + shift]) for shift in ([0, 5], [34, 0]))
    assert evidence(beyond, second) < THRESHOLD < evidence(beside, second)


@pytest.mark.parametrize("sizes", [(20, 30), (8, 200), (150, 300)])
def test_gap_scores_match_spans_taken_one_by_one(sizes, monkeypatch):
    monkeypatch.setattr("kmrelax_lite.penalized.paths.evidence._valley_scores", lambda *_: 0)
    S = np.arange(sum(sizes)) < sizes[0]
    X = np.random.default_rng(0).random((len(S), 2)) * [8, 0.3] + np.outer(S, [0, 2])
    graph, d = springs(X), cdist(X, X)
    first, second, last = np.log(np.sort(d)[:, [1, 2, 10]].T)
    ratios = np.where(second - first > np.log(7), 2 * (last - second), second - first)
    rho, reached = np.minimum(ratios, np.log(7)).mean(), np.exp(graph.texture[:, 2].mean())
    delta = (np.exp(second[S].mean()) + np.exp(second[~S].mean())) / 2
    grain = (1 + 2 * rho) * delta

    def score(own, other):
        g, span = 2 * own.depth[0], own.depth - own.depth[0]
        for r, point in enumerate(own.points[:90] if other else []):
            straight = d[point, other.points[:90]].min() - g
            span[r] = np.median([straight, span[r] / 2, span[r]])
        spans = sorted(span)[: len(S) // 2]
        surprise = max(r * np.log((L + g) / (L + grain)) for r, L in enumerate(spans))
        return np.sqrt(2 * surprise / np.log(len(S)))

    small, large = walk_into(graph, S), walk_into(graph, ~S)
    if sizes[1] > 10 * sizes[0]:
        expected = score(small, None)
        deepest = small.depth[-1] * (sizes[1] / sizes[0]) ** max(rho, 1 / 6)
    else:
        expected = np.sqrt(score(small, large) * score(large, small))
        deepest = max(small.depth[-1], large.depth[-1])
    beta = max(reached / 21, 1.2 * min(2 * reached / len(S), 1)) ** min(3 * rho, 1)
    gamma = np.sqrt(1 + (4.5 * delta / deepest) ** 2)
    assert evidence(X, S) == pytest.approx(beta * gamma * expected)


def test_crowding_has_the_values_of_the_chapter():
    borders, counts = np.array([[8, 9, 2], [12, 8, 7]]), np.array([[10, 2000, 10], [50, 900, 10]])
    assert crowding(borders, counts) == pytest.approx([1.75, 1.04, 1], abs=0.005)


def test_a_border_is_weighed_among_the_clusters_that_are_left():
    X = np.random.default_rng(0).normal(8 * np.eye(8).repeat(8, axis=0))
    graph = springs(X)
    forest = Forest(np.ones(64), graph.i, graph.j, graph.stiffness, 0 * graph.i)
    forest.settle(graph, 3, THRESHOLD)
    labels = forest.labels
    assert np.bincount(labels).tolist() == [8] * 8

    cuts = np.zeros((8, 8))
    np.add.at(cuts, (labels[graph.i], labels[graph.j]), graph.stiffness)
    cuts = (cuts + cuts.T) * (1 - np.eye(8))
    borders = np.sqrt(cuts).sum(axis=1) ** 2 / cuts.sum(axis=1)
    q = np.maximum(np.minimum(borders[forest.a], borders[forest.b]) / 2, 1)
    eta = np.sqrt((1 / 8 + 1 / 90) / (1 / (8 * q) + 1 / 90))
    alone = border_evidence(graph, labels, forest.a, forest.b)
    assert eta.max() > 1.2 and forest.evidence == pytest.approx(eta * alone)
