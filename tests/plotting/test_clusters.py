import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from scipy.spatial.distance import pdist

from kmrelax_lite import clustering_matrix
from kmrelax_lite.plotting import plot_clusters, plot_matrix


@pytest.fixture
def ax():
    return Figure().subplots()


def drawn(ax):
    return [collection.get_offsets().tolist() for collection in ax.collections]


def test_one_series_for_each_cluster_and_one_for_the_centres(ax):
    plot_clusters([[0, 1], [2, 3], [4, 5]], ["b", "a", "b"], [[9, 9]], ax=ax)
    assert drawn(ax) == [[[2, 3]], [[0, 1], [4, 5]], [[9, 9]]]


def test_one_feature_is_drawn_on_a_line(ax):
    assert drawn(plot_clusters([[1], [2]], ax=ax)) == [[[1, 0], [2, 0]]]


def test_a_plane_in_many_dimensions_keeps_its_distances(ax):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10, 2)) @ rng.normal(size=(2, 6)) + 100
    points, centers = drawn(plot_clusters(X, centers=X[:1], ax=ax))
    assert np.allclose(pdist(points), pdist(X)) and np.allclose(centers, points[:1])
    assert ax.get_xlabel() == "principal component 1"


def test_no_point_is_lost_among_many_clusters(ax):
    plot_clusters(np.ones((200, 2)), np.arange(200), ax=ax)
    assert sum(map(len, drawn(ax))) == 200


def test_a_matrix_is_sorted_by_cluster_with_zero_in_the_middle_of_the_scale(ax):
    (image,) = plot_matrix(clustering_matrix([1, 0, 1]), [1, 0, 1], ax=ax).images
    assert np.array_equal(image.get_array(), clustering_matrix([0, 1, 1]))
    assert image.norm(0) == 0.5


def test_a_zero_matrix_draws(ax):
    assert plot_matrix(np.zeros((2, 2)), ax=ax).images[0].norm(0) == 0.5


def test_labels_must_match_the_points(ax):
    with pytest.raises(ValueError, match="labels"):
        plot_clusters([[0, 0], [1, 1]], [0], ax=ax)


def test_names_from_a_data_frame_stay_text(ax):
    X = pd.DataFrame({r"$\bad{$": [0, 1, 2], "cost": [0, 1, 3]})
    plot_clusters(X, ["b", "$^$", "b"], ax=ax, legend=True).figure.draw_without_rendering()
    assert ax.get_ylabel() == "cost"
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [r"\$^\$", "b"]


def test_a_large_sparse_matrix_is_drawn_as_the_means_of_cells(ax):
    (image,) = plot_matrix(sparse.eye_array(100_000), np.arange(100_000) % 2, ax=ax).images
    assert np.allclose(image.get_array(), np.eye(2000) / 50)
    assert ax.get_xlim() == (-0.5, 99_999.5)


def test_a_matrix_can_be_drawn_on_axes_with_fixed_ticks(ax):
    ax.set_xticks([0.25])
    assert (plot_matrix(np.eye(4), ax=ax).get_xticks() % 1 == 0).all()


def test_axes_that_share_both_limits_are_drawn_to_scale():
    figure = Figure()
    for ax in figure.subplots(1, 2, sharex=True, sharey=True):
        plot_clusters([[0, 0], [4, 1]], ax=ax)
    figure.draw_without_rendering()
    origin, corner = ax.transData.transform([[0, 0], [1, 1]])
    assert np.isclose(*(corner - origin))
