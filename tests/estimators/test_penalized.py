import pickle
import tracemalloc
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, is_valid_linkage
from sklearn.datasets import load_digits, make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from kmrelax_lite import PenalizedClustering
from kmrelax_lite.datasets import make_mixture

X, Y = make_blobs([50, 40, 30], centers=[[0, 0], [8, 0], [0, 9]], random_state=0, shuffle=False)
SQUARE = [[0, 0], [0, 1], [1, 0], [1, 1]]


def fit(points, **options):
    return PenalizedClustering(**options).fit(points)


@pytest.fixture(scope="module")
def model():
    return fit(X)


@pytest.mark.filterwarnings("ignore:No cut gives")
@parametrize_with_checks([PenalizedClustering()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_three_blobs_are_numbered_by_size_and_have_their_means(model):
    assert np.array_equal(model.labels_, Y) and model.n_clusters_ == 3
    assert np.allclose(model.cluster_centers_, [X[k == Y].mean(axis=0) for k in range(3)])
    assert model.lam_ in model.path_.lams


def test_circles():
    points, groups = make_circles(1500, factor=0.5, noise=0.05, random_state=0)
    assert adjusted_rand_score(groups, fit(points).labels_) == 1


@pytest.mark.parametrize("shape", [(500, 2), (200, 10), (30, 300), (1000, 1)])
def test_one_gaussian_is_one_cluster(shape):
    assert fit(np.random.default_rng(0).normal(size=shape)).n_clusters_ == 1


@pytest.mark.parametrize(("scale", "offset"), [(1000, 0), (1e-6, 0), (1, 1e6)])
def test_units_offsets_and_row_order_do_not_matter(model, scale, offset):
    order = np.random.default_rng(0).permutation(len(X))
    other = fit(scale * X[order] + offset)
    assert np.array_equal(other.labels_, model.labels_[order])
    assert other.lam_ == pytest.approx(scale * model.lam_)


def test_a_single_feature_keeps_its_true_borders():
    points, groups = make_blobs(600, centers=[[0], [6], [12]], random_state=0)
    assert adjusted_rand_score(groups, fit(points).labels_) > 0.95


def test_copies():
    assert fit(np.ones((10, 3))).n_clusters_ == fit([[1.0]]).n_clusters_ == 1
    piles = np.repeat([[0, 0], [1, 1]], 500, axis=0)
    assert np.bincount(fit(piles).labels_).tolist() == [500, 500]
    assert np.array_equal(fit(np.repeat(X, 3, axis=0)).labels_, np.repeat(Y, 3))


@pytest.mark.parametrize(("n", "p", "step"), [(2000, 1, 0.5), (800, 2, 1), (4000, 2, 0.4)])
def test_rounding_neither_hides_a_valley_nor_makes_one(n, p, step):
    groups, cloud = np.arange(n) % 2, np.random.default_rng(n).normal(size=(n, p))
    points = cloud + 6 * np.outer(groups, np.eye(p)[0])
    assert adjusted_rand_score(groups, fit((points / step).round()).labels_) > 0.95
    assert fit((cloud / step).round()).n_clusters_ == 1


@pytest.mark.parametrize("seed", range(5))
def test_uneven_weights_do_not_split_a_cluster(seed):
    rng = np.random.default_rng(seed)
    points, weights = rng.random((300, 2)), rng.lognormal(0, 2, 300)
    assert PenalizedClustering().fit(points, sample_weight=weights).n_clusters_ == 1


@pytest.mark.parametrize("unit", [0.1, 0.3, 7e5])
def test_the_path_of_a_lattice_starts_alike_in_any_unit(unit):
    line = np.arange(100.0)[:, None]
    assert fit(unit * line).path_.lams[1] == pytest.approx(unit * fit(line).path_.lams[1])


def test_rounded_data_are_not_one_cluster_a_value():
    points, groups = make_blobs(3000, centers=[[0, 0], [20, 0]], cluster_std=2, random_state=0)
    assert adjusted_rand_score(groups, fit(points.round()).labels_) == 1


def test_a_disconnected_graph():
    points, groups = make_blobs(100, centers=[[0, 0], [100, 0]], random_state=0)
    assert adjusted_rand_score(groups, fit(points, n_neighbors=5).labels_) == 1


def test_a_far_point_is_a_stray_with_the_nearest_label():
    points = np.vstack([X, [[40, 0]]])
    model = fit(points)
    assert model.strays_[-1] and np.array_equal(model.labels_, [*Y, 1])
    assert np.array_equal(model.predict(points), model.labels_)
    assert model.predict([[0, 100], [-1, -1]]).tolist() == [2, 0]
    assert not fit(points, min_cluster_size=1).strays_.any()


def test_a_given_lambda():
    assert np.array_equal(fit(X, lam=fit(X, n_clusters=3).lam_ * 2).labels_, Y)
    counts = [fit([[0], [4]], lam=lam, n_neighbors=None).n_clusters_ for lam in (0, 1.9, 2.1)]
    assert counts == [2, 2, 1]


@pytest.mark.parametrize("K", [1, 2, 3, 5, 120])
def test_a_given_number_of_clusters(K):
    model = fit(X, n_clusters=K)
    assert model.n_clusters_ == K == len(set(model.labels_))
    if K <= 3:
        assert len(set(zip(Y, model.labels_))) == 3  # No blob is cut.


def test_k_is_met_where_one_level_passes_over_it():
    model = fit([[0], [1], [10], [11.02]], n_clusters=3, n_neighbors=None)
    assert not (model.path_.n_clusters == 3).any() and model.labels_.tolist() == [0, 0, 1, 2]


def test_an_unattainable_k_names_the_attainable_ones():
    with pytest.warns(UserWarning, match="attainable: 1 and 4"):
        model = fit(SQUARE, n_clusters=2, n_neighbors=None)
    assert model.n_clusters_ == 4 and is_valid_linkage(model.path_.linkage)
    with pytest.warns(UserWarning, match=r"too few distinct points \(2\).*attainable: 2"):
        assert fit([[0], [0], [1], [1]], n_clusters=3).n_clusters_ == 2


@pytest.mark.parametrize("options", [{"penalty": "mcp"}, {"penalty": "l1"}, {"loss": "huber"}])
def test_other_models(options):
    assert np.array_equal(fit(X, **options).labels_, Y)


def test_a_data_frame_with_a_constant_column_in_a_pickled_pipeline():
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": 7})
    before = frame.copy()
    pipeline = make_pipeline(StandardScaler(), PenalizedClustering()).fit(frame)
    assert np.array_equal(pickle.loads(pickle.dumps(pipeline)).predict(frame), Y)
    assert frame.equals(before)


@pytest.mark.parametrize(
    "options",
    [
        *({"n_clusters": K} for K in (0, 2.5, 121)),
        *({"lam": lam} for lam in (-1, "best", np.nan, None)),
        {"lam": 1.0, "n_clusters": 2},
        {"n_neighbors": 0},
        {"resolution": 0},
        {"min_cluster_size": "few"},
        {"penalty": "l7"},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        fit(X, **options)


@pytest.mark.parametrize("points", [[[np.nan]], [[np.inf]], np.empty((0, 2)), [["a", 1]]])
def test_bad_points(points):
    with pytest.raises(ValueError, match="X"):
        fit(points)


def test_sparse_points_and_too_many_pairs_are_refused():
    with pytest.raises(TypeError, match="dense"):
        fit(sparse.csr_array(X))
    with pytest.raises(ValueError, match="3,000"):
        fit(np.arange(100_000)[:, None], n_neighbors=None)


def test_small_distant_clumps_do_not_use_up_the_clusters():
    rng = np.random.default_rng(0)
    groups = np.repeat([0, 1, 2], [150, 150, 12])
    points = rng.normal(size=(312, 2)) + np.array([[0, 0], [40, 0], [100, 0]])[groups]
    labels = PenalizedClustering(n_clusters=2).fit_predict(points)
    assert adjusted_rand_score(groups > 0, labels) == 1


@pytest.mark.parametrize("seed", range(3))
def test_k_finds_far_groups_of_three(seed):
    rng = np.random.default_rng(seed)
    corners = [rng.normal(20 * np.array(cell) - 10, 0.2, (3, 2)) for cell in np.ndindex(2, 2)]
    points, groups = stack([rng.normal(size=(300, 2)), *corners])
    assert agree(fit(points, n_clusters=5).labels_, groups)


@pytest.mark.parametrize(("features", "separation"), [(50, 8), (200, 11)])
def test_eight_groups_of_fifteen_in_many_features(features, separation):
    points, groups = make_mixture(120, features, 8, separation=separation, random_state=0)
    assert adjusted_rand_score(groups, fit(points).labels_) > 0.95
    assert fit(np.random.default_rng(0).normal(size=(120, features))).n_clusters_ == 1


def test_a_number_in_first_place_is_explained():
    with pytest.raises(ValueError, match="write n_clusters=3"):
        PenalizedClustering(3).fit(X)


def test_a_rare_group_is_found():
    points, groups = make_blobs([600, 7], centers=[[0, 0], [9, 0]], random_state=0)
    assert np.array_equal(fit(points).labels_, groups)


@pytest.mark.parametrize(("sizes", "distance"), [([500, 12], 9), ([3000, 20], 14)])
def test_rare_groups_are_nearly_always_found(sizes, distance):
    centers = [[0, 0], [distance, 0]]
    samples = (make_blobs(sizes, centers=centers, random_state=seed) for seed in range(10))
    assert sum(np.array_equal(fit(points).labels_, groups) for points, groups in samples) >= 9


def test_discs_that_touch_are_two_and_a_long_band_is_one():
    points = np.random.default_rng(0).uniform([-2, -1], [2, 1], (1200, 2))
    discs = points[np.hypot(abs(points[:, 0]) - 0.97, points[:, 1]) < 1]
    assert adjusted_rand_score(discs[:, 0] > 0, fit(discs).labels_) > 0.95
    assert fit(points * [10, 1]).n_clusters_ == 1


def test_both_halves_of_the_digits_have_about_ten_clusters():
    images, digits = load_digits(return_X_y=True)
    for half in (slice(0, None, 2), slice(1, None, 2)):
        assert adjusted_rand_score(digits[half], fit(images[half]).labels_) > 0.6


def test_close_evenly_sampled_lines_are_kept_apart():
    points = [[x, y] for y in (0, 5.5) for x in range(80)]
    assert np.bincount(fit(points).labels_).tolist() == [80, 80]


@pytest.mark.parametrize("n", [150, 200])
def test_small_moons_are_nearly_always_two(n):
    samples = [make_moons(n, noise=0.05, random_state=seed) for seed in range(100, 120)]
    assert sum(adjusted_rand_score(y, fit(points).labels_) == 1 for points, y in samples) >= 18


def test_three_small_blobs_in_the_plane_are_mostly_found():
    corners = [[0, 0], [6, 0], [3, 5.2]]
    samples = [make_blobs(45, centers=corners, random_state=seed)[0] for seed in range(200, 240)]
    assert sum(fit(points).n_clusters_ == 3 for points in samples) >= 30


def test_large_moons_are_not_cut_in_the_middle():
    X, truth = make_moons(30_000, noise=0.06, random_state=3)
    assert adjusted_rand_score(truth, PenalizedClustering().fit_predict(X)) > 0.99


def agree(first, second):
    return adjusted_rand_score(first, second) == 1


def stack(groups):
    return np.vstack(groups), np.repeat(np.arange(len(groups)), [len(g) for g in groups])


def test_the_three_cuts_are_of_one_tree():
    points = make_blobs(500, centers=9, cluster_std=0.6, random_state=2)[0]
    auto, coarser = fit(points), None
    assert np.array_equal(fit(points, n_clusters=auto.n_clusters_).labels_, auto.labels_)
    for resolution in (0.2, 0.5, 1, 4, 20):
        model = fit(points, resolution=resolution)
        K, core = model.n_clusters_, ~model.strays_
        assert 1 + np.sum(auto.evidence_ >= 1.8 / resolution) == K
        assert agree(fcluster(auto.linkage_, K, "maxclust")[core], model.labels_[core])
        assert coarser is None or coarser < K
        coarser = K


def test_a_border_that_stood_against_the_threshold_is_not_lost_to_rounding():
    walks = np.random.default_rng(4).normal(size=(4, 1500, 2)).cumsum(axis=1)
    evidence = np.concatenate([fit(walk).evidence_ for walk in walks])
    at_threshold = evidence[np.isclose(evidence, 1.8)]
    assert len(at_threshold) and at_threshold.min() >= 1.8


def test_the_linkage_has_every_row_and_any_k():
    Z = fit(np.vstack([X, X[:7]])).linkage_
    assert is_valid_linkage(Z) and len(Z) == 126
    assert [fcluster(Z, K, "maxclust").max() for K in range(1, 121)] == [*range(1, 121)]


def test_membership_is_low_at_a_border_and_far_out():
    points, _ = make_blobs(600, centers=[[0, 0], [5, 0]], random_state=0)
    model = fit(np.vstack([points, [[0, 30]]]))
    membership, x = model.membership_[:-1], points[:, 0]
    assert model.membership_[-1] == 0 and 0 <= membership.min() <= membership.max() <= 1
    assert membership[abs(x - 2.5) < 0.3].mean() < 0.6 < membership[abs(x) < 0.5].mean()


@pytest.mark.parametrize("options", [{}, {"n_clusters": 2}, {"lam": 2.0}])
def test_sample_weights_are_repeated_rows(options):
    counts = np.random.default_rng(0).integers(0, 4, len(X))
    weighted = PenalizedClustering(**options).fit(X, sample_weight=counts)
    repeated = fit(X.repeat(counts, axis=0), **options)
    assert np.array_equal(weighted.labels_.repeat(counts), repeated.labels_)
    assert weighted.cluster_centers_ == pytest.approx(repeated.cluster_centers_)


@pytest.mark.parametrize("weight", [1e-9, 1 / 120, 1e6])
def test_the_unit_of_the_weights_does_not_matter(weight):
    assert np.array_equal(PenalizedClustering().fit(X, sample_weight=weight).labels_, Y)


def test_a_refit_with_its_lambda_repeats_the_fit(model):
    assert np.array_equal(fit(X, lam=model.lam_).labels_, model.labels_)
    corners = [[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]
    for seed in range(3):
        points = make_blobs(400, centers=corners, cluster_std=0.5, random_state=seed)[0]
        auto = fit(points)
        assert auto.n_clusters_ == 4
        assert auto.lam_ is None or np.array_equal(fit(points, lam=auto.lam_).labels_, auto.labels_)


def test_no_single_lambda_serves_groups_of_very_different_scales():
    pair = make_blobs(300, centers=[[0, 0], [5, 0]], random_state=0)[0]
    model = fit(np.vstack([pair, 1e5 * (pair + 100)]))
    assert model.n_clusters_ == 4 and model.lam_ is None


def test_two_distant_gaussians_are_two():
    r = np.random.default_rng(0)
    points, groups = stack([r.normal(0, 0.5, (1000, 5)), r.normal(50, 1, (200, 5))])
    assert agree(fit(points).labels_, groups)


def test_a_distant_group_changes_no_evidence_by_much(model):
    far = 1e4 + 30 * np.random.default_rng(0).random((900, 2))
    both = fit(np.vstack([X, far]))
    assert both.n_clusters_ == 4 and agree(both.labels_[: len(X)], Y)
    assert both.evidence_[1:3] == pytest.approx(model.evidence_[:2], rel=0.02)


def test_interlocking_combs_are_two():
    points = np.random.default_rng(0).random((6000, 2)) * [10, 16]
    x, y = points.T
    left = (x < 1.8) | ((x < 7) & (y % 5 < 1))
    right = (x > 8.2) | ((x > 3) & ((y + 2.5) % 5 < 1))
    assert agree(fit(points[left | right]).labels_, left[left | right])


def test_thin_circles_are_not_cut_at_chance_gaps():
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, (4, 1000))
    centers = [[0, 0], [3, 0], [0, 3], [3, 3]]
    points, groups = stack([np.c_[np.cos(t), np.sin(t)] + c for t, c in zip(angles, centers)])
    model = fit(points)
    assert agree(model.labels_, groups) and model.strays_.mean() < 0.01


def test_gaps_between_random_walks_rank_above_the_necks_within_them():
    walks = np.random.default_rng(0).normal(size=(4, 2000, 2)).cumsum(axis=1)
    for left, walk in pairwise(walks):
        walk += left[left[:, 0].argmax()] - walk[walk[:, 0].argmin()] + [15, 0]
    points, groups = stack(walks)
    assert agree(fit(points, n_clusters=4).labels_, groups)


def test_boxes_are_seldom_split():
    boxes = (np.random.default_rng(seed).random((300, 2)) * [5, 1] for seed in range(100))
    assert sum(fit(box).n_clusters_ > 1 for box in boxes) <= 2


@pytest.mark.parametrize("features", [2, 10])
def test_small_rings_are_seldom_split(features):
    rng, split = np.random.default_rng(features), 0
    for _ in range(50):
        ring, angle = rng.normal(0, 0.06, (100, features)), rng.uniform(0, 2 * np.pi, 100)
        ring[:, :2] += np.c_[np.cos(angle), np.sin(angle)]
        split += fit(ring).n_clusters_ > 1
    assert split <= 2


def test_noise_in_many_features_does_not_make_a_band_easier_to_cut():
    bands = np.random.default_rng(0).random((100, 150, 50)) * np.r_[15, np.ones(49)]
    assert sum(fit(band).n_clusters_ > 1 for band in bands) <= 2


@pytest.mark.parametrize("features", [20, 200])
def test_three_groups_of_eight_in_many_features(features):
    noise = np.random.default_rng(features).normal(size=(3, 8, features))
    points, groups = stack(noise + 8 * np.eye(3, features)[:, None])
    assert agree(fit(points).labels_, groups)


@pytest.mark.parametrize("sizes", [[6] * 10, [600, 8]])
def test_small_groups_in_a_hundred_features_are_mostly_found(sizes):
    groups, centers = np.repeat(np.arange(len(sizes)), sizes), 12 * np.eye(len(sizes), 100)
    samples = np.random.default_rng(0).normal(centers[groups], size=(10, len(groups), 100))
    assert sum(agree(fit(points).labels_, groups) for points in samples) >= 8


@pytest.mark.parametrize("size", [5, 6, 8, 11, 30])
def test_many_small_distant_groups(size):
    noise = np.random.default_rng(size).normal(size=(20, size, 2))
    points, groups = stack([30 * np.array(cell) + e for cell, e in zip(np.ndindex(4, 5), noise)])
    assert agree(fit(points).labels_, groups)


@pytest.mark.parametrize("copies", [[500, 100], [200, 300, 40], [50] * 9])
def test_a_few_piles_are_the_clusters(copies):
    groups = np.repeat(np.arange(len(copies)), copies)
    assert agree(fit(groups[:, None]).labels_, groups)


def test_a_heavy_outer_row_in_many_features_is_no_cluster():
    for rng in map(np.random.default_rng, range(20)):
        points, weights = rng.normal(size=(300, 10)), rng.lognormal(size=300)
        assert PenalizedClustering().fit(points, sample_weight=weights).n_clusters_ == 1


def test_a_distant_pile_is_a_cluster_beside_others():
    model = fit(np.vstack([X, [[20, 20]] * 20]))
    assert model.n_clusters_ == 4 and model.membership_[-1] > 0.9


@pytest.mark.parametrize("far", [1e12, 1e20, 1e37])
def test_fill_values_erase_no_border(far):
    centers = [[0, 0], [20, 0], [0, 20], [20, 20]]
    points, groups = make_blobs(100, centers=centers, random_state=0)
    model = fit(np.vstack([points, [[-far, 0], [0, far]]]))
    assert agree(model.labels_[:-2], groups) and model.strays_[-2:].all()


@pytest.mark.parametrize("seed", range(3))
def test_fill_values_scattered_over_the_features_erase_no_border(seed):
    points, groups = make_mixture(200, 8, 2, separation=8, random_state=seed)
    rng = np.random.default_rng(seed)
    filled = np.where(rng.random((15, 8)) < 0.3, 1e30, rng.normal(size=(15, 8)))
    assert agree(fit(np.vstack([points, filled])).labels_[:200], groups)


@pytest.mark.parametrize("noise", [1e-7, 1e-5, 1e-3])
@pytest.mark.parametrize("share", [0.3, 1])
def test_rows_measured_twice_erase_no_border(share, noise):
    rng = np.random.default_rng(0)
    for points, groups in [
        make_moons(400, noise=0.06, random_state=0),
        make_blobs(300, 10, centers=4, cluster_std=2.5, random_state=0),
    ]:
        rows = np.r_[: len(points), np.flatnonzero(rng.random(len(points)) < share)]
        assert agree(fit(rng.normal(points[rows], noise)).labels_, groups[rows])


def test_near_copies_are_copies():
    noise = 1e-12 * np.random.default_rng(0).normal(size=(360, 2))
    assert np.array_equal(fit(X.repeat(3, axis=0) + noise).labels_, Y.repeat(3))


@pytest.mark.parametrize("values", [10, 11, 12, 30])
def test_evenly_spaced_values_are_one_cluster_however_often_they_occur(values):
    assert fit(np.random.default_rng(0).integers(1, values + 1, (500, 1))).n_clusters_ == 1
    assert fit(np.eye(values).repeat(100, axis=0)).n_clusters_ == 1


def test_three_tiny_groups_at_very_different_distances():
    column = np.c_[[1, 2, 3, 50, 51, 52, 1e6, 1e6 + 1]]
    assert agree(fit(column).labels_, [0, 0, 0, 1, 1, 1, 2, 2])


def test_a_clump_that_k_leaves_out_is_strays():
    r, axes = np.random.default_rng(0), np.eye(50)
    clouds = r.normal(size=(2, 400, 50))
    points, groups = stack(
        [clouds[0], clouds[1] + 7 * axes[0], r.normal(12 * axes[1], 0.3, (12, 50))]
    )
    model = fit(points, n_clusters=2)
    assert np.array_equal(model.strays_, groups == 2)
    assert adjusted_rand_score(groups[:800], model.labels_[:800]) > 0.98


def test_a_row_at_the_mean_costs_no_more_memory():
    points, peaks = np.random.default_rng(0).normal(size=(2000, 100)), []
    for first_row in (points[0].copy(), 0):
        points[0] = first_row
        tracemalloc.start()
        assert fit(points).n_clusters_ == 1
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_patterns_of_a_few_yes_or_no_answers_are_mostly_found():
    patterns, groups = np.kron(np.eye(4), [1, 1]) > 0, np.arange(2000) % 4
    flips = np.random.default_rng(0).random((10, 2000, 8)) < 0.08
    assert sum(fit(1.0 * (patterns[groups] ^ flip)).n_clusters_ == 4 for flip in flips) >= 8


def test_the_arms_of_a_cross_mostly_stay_on():
    rng = np.random.default_rng(0)
    arms = rng.random((20, 1500)) * 1j ** rng.integers(4, size=(20, 1500))
    assert sum(fit(rng.normal(np.c_[z.real, z.imag], 0.05)).n_clusters_ > 1 for z in arms) < 10


def test_k_parts_large_groups_where_no_border_shows():
    for points in np.random.default_rng(0).normal(size=(5, 300, 6)):
        model = fit(points, n_clusters=8)
        assert model.evidence_[6] == 0 and np.bincount(model.labels_).max() < 200


def test_small_groups_in_a_crowd_are_mostly_found():
    samples = [make_mixture(160, 20, 20, separation=8, random_state=seed) for seed in range(10)]
    assert np.mean([adjusted_rand_score(y, fit(x).labels_) for x, y in samples]) > 0.6


@pytest.mark.parametrize("loss", ["absolute", "huber"])
@pytest.mark.parametrize("far", [1e12, 1e20, 1e37])
def test_under_a_robust_loss_a_fill_value_is_the_only_stray(loss, far):
    model = fit(np.vstack([X, [far, far]]), loss=loss)
    assert agree(model.labels_[:-1], Y) and model.strays_[-1] and model.strays_.sum() == 1


def test_a_notebook_displays_a_fit_without_solving_again(monkeypatch):
    model = fit(X)
    monkeypatch.setattr("kmrelax_lite.estimators.penalized.penalized_path", None)
    assert "PenalizedClustering" in model._repr_html_()
