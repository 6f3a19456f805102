from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

from kmrelax_lite import PenalizedClustering, PenalizedObjective, knn_weights, penalized_path
from kmrelax_lite.datasets import make_mixture
from kmrelax_lite.penalized.paths.path import ROUGH_GRID
from kmrelax_lite.penalized.paths.sketch import NEVER, sketch_path


def sketch_of(X, **options):
    return sketch_path(PenalizedObjective(X, 0, weights=knn_weights(X), **options))


def beside_a_far_group(X, rng):
    far = rng.normal(-1e4, 10 ** rng.uniform(-1, 2), (rng.integers(20, 400), X.shape[1]))
    return np.vstack([X, far])


@pytest.mark.parametrize("penalty", ["l2", "l1", "linf"])
def test_a_sketch_is_nested_and_near_the_proved_path(penalty):
    X = make_moons(200, noise=0.15, random_state=0)[0]
    sketch = sketch_of(X, penalty=penalty)
    path = penalized_path(X, sketch.unit[0] * ROUGH_GRID[: len(sketch.levels)], penalty=penalty)
    for finer, coarser in pairwise(sketch.levels):
        assert len(set(zip(finer, coarser))) == finer.max() + 1
    counts = np.array([labels.max() + 1 for labels in sketch.levels])
    # It is never more than two levels ahead or behind.
    assert np.all(counts[2:] <= path.n_clusters[:-2]) and np.all(counts[:-2] >= path.n_clusters[2:])
    assert counts[-1] == 1


def test_two_points_fuse_within_a_level_of_their_meeting():
    f = PenalizedObjective([[0.0], [6.0], [50.0]], 0, weights=[[0, 2, 0], [2, 0, 0], [0, 0, 0]])
    sketch = sketch_path(f)
    first, second, lone = sketch.joining_lams(2)
    assert 1.5 <= first == second < 1.5 * 1.6 and lone == np.inf
    levels = sketch.fusion_levels(np.array([0, 1]), np.array([1, 2]))
    assert levels.tolist() == [len(sketch.levels) - 1, NEVER]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([1, 2, 20]), st.sampled_from(["l2", "l1", "linf"]))
def test_a_far_group_changes_no_fusion(seed, features, penalty):
    rng = np.random.default_rng(seed)
    X, (i, j) = rng.normal(size=(150, features)), np.triu_indices(150, 1)
    alone, both = (sketch_of(Z, penalty=penalty) for Z in (X, beside_a_far_group(X, rng)))
    assert np.array_equal(alone.fusion_levels(i, j), both.fusion_levels(i, j))
    assert alone.joining_lams(3) == pytest.approx(both.joining_lams(3)[:150])


@pytest.mark.parametrize("seed", range(10))
def test_a_far_group_tips_no_close_call(seed):
    crowd = make_mixture(160, 20, 20, separation=7.5, random_state=seed)[0]
    rounded = 1.5 * make_mixture(600, 2, 3, separation=4.5, random_state=seed)[0]
    rounded[:, 0] = rounded[:, 0].round()
    for X in (crowd, rounded):
        alone = PenalizedClustering().fit(X)
        both = PenalizedClustering().fit(beside_a_far_group(X, np.random.default_rng(seed)))
        assert adjusted_rand_score(alone.labels_, both.labels_[: len(X)]) == 1
        assert alone.membership_ == pytest.approx(both.membership_[: len(X)])
