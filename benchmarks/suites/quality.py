"""PenalizedClustering beside its peers: agreement with known groups, false splits, and time."""

from collections.abc import Callable, Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.cluster import HDBSCAN
from sklearn.datasets import load_digits, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsClassifier, kneighbors_graph

from benchmarks.fresh import FRESH
from benchmarks.measure import in_turns, table
from benchmarks.shapes import SHAPES, sample
from benchmarks.singles import SINGLES
from kmrelax_lite import PenalizedClustering
from kmrelax_lite._checks import Array
from kmrelax_lite.datasets import make_mixture

SIZES, SEEDS = (200, 600, 2000), (101, 102)
# Single clusters: the number of samples of each size, and the numbers of features that they cycle.
SINGLE_SAMPLES = {100: 70, 300: 70, 1000: 42, 4000: 14, 20_000: 4}
FEATURES = (2, 3, 1, 5, 2, 10, 50)
COPIES, COPY_TRIALS = 4, 7
LARGE = ((10_000, 2), (100_000, 2), (10_000, 10), (30_000, 10), (10_000, 50))


def run(data: Path) -> Iterator[str]:
    yield (
        "The score is the adjusted Rand index (ARI). Only the columns marked *K* were told the "
        "number of groups. HDBSCAN is scikit-learn's with `min_cluster_size=10`, and *single* adds "
        "`allow_single_cluster=True`. PLSCAN is fast_hdbscan's, with its defaults. Their noise "
        "points take the label of the nearest other point, as our strays do. Leiden maximizes "
        "modularity on the graph of 15 neighbours. Genie has genieclust's defaults."
    )
    yield (
        "Fresh generated families (`benchmarks/fresh.py`), which played no part in the rule's "
        f"design. A row is the mean over {len(SEEDS)} samples at each n in {SIZES}."
    )
    yield _scores(_generated(FRESH, SEEDS))
    yield (
        "The generated families of `benchmarks/shapes.py`, with one new sample at each n, and the "
        "digits. These chose the rule's design, so this is not an independent test. Banana and "
        "simplex have one group, and score 1 for the answer 'one cluster' and 0 for any other."
    )
    yield _scores([*_generated(SHAPES, SEEDS[:1]), ("digits", [load_digits(return_X_y=True)])])
    for folder, about in [("labelled", "Public sets"), ("split", "Public sets of large shapes")]:
        if files := sorted((data / folder).glob("*.csv")):
            yield f"{about}, with their features as given. These too chose the design."
            arrays = {file.stem: np.loadtxt(file, delimiter=",", skiprows=1) for file in files}
            yield _scores((name, [(A[:, :-1], A[:, -1])]) for name, A in arrays.items())
        else:
            yield f"{about} were not measured, because their folder is missing."

    yield (
        "Single clusters with 1 to 50 features: how many samples of each size were wrongly split. "
        f"The last column counts the fits of {COPIES} distant copies of 500 points that "
        "found just those. Other samples of such families chose the design."
    )
    yield table(_splits(name) for name in SINGLES)
    yield (
        "Larger sets: two moons in the plane, and else five Gaussians 6 apart. The two methods "
        "take turns, and a time is the median of five."
    )
    yield table(_race(n, p) for n, p in LARGE)


def _filled(X: Array, labels: Array) -> Array:
    kept = labels >= 0
    return KNeighborsClassifier(1).fit(X[kept], labels[kept]).predict(X) if kept.any() else labels


def _hdbscan(X: Array, single: bool) -> Array:
    model = HDBSCAN(min_cluster_size=10, allow_single_cluster=single, copy=True)
    return _filled(X, model.fit_predict(X))


def _plscan(X: Array, K: int) -> Array:
    from fast_hdbscan import PLSCAN

    return _filled(X, PLSCAN().fit_predict(X))


def _leiden(X: Array, K: int) -> Array:
    import igraph
    import leidenalg

    graph = igraph.Graph(len(X), np.transpose(kneighbors_graph(X, 15).nonzero()).tolist())
    quality = leidenalg.ModularityVertexPartition
    return np.array(leidenalg.find_partition(graph.simplify(), quality, seed=0).membership)


def _genie(X: Array, K: int) -> Array:
    from genieclust import Genie

    # It refuses a single feature, and a column of zeros changes no distance.
    return Genie(n_clusters=K).fit_predict(np.c_[X, np.zeros(len(X))])


# Each method's package, and its labels for the points X in K groups.
METHODS: dict[str, tuple[str, Callable[[Array, int], Array]]] = {
    "Ours": ("kmrelax_lite", lambda X, K: PenalizedClustering().fit_predict(X)),
    "HDBSCAN": ("sklearn", lambda X, K: _hdbscan(X, single=False)),
    "single": ("sklearn", lambda X, K: _hdbscan(X, single=True)),
    "PLSCAN": ("fast_hdbscan", _plscan),
    "Leiden": ("leidenalg", _leiden),
    "Ours, K": ("kmrelax_lite", lambda X, K: PenalizedClustering(n_clusters=K).fit_predict(X)),
    "Genie, K": ("genieclust", _genie),
}


def _generated(shapes: list[Any], seeds: tuple[int, ...]) -> Iterator[tuple[str, Any]]:
    for shape in shapes:
        yield shape.__name__.replace("_", " "), [sample(shape, n, s) for n in SIZES for s in seeds]


def _scores(families: Iterable[tuple[str, list[tuple[Array, Array]]]]) -> str:
    """A row of mean scores for each family of samples, and a last row of their means."""
    methods = {name: call for name, (package, call) in METHODS.items() if find_spec(package)}
    rows = []
    for family, samples in families:
        row = {"data": family, "p": samples[0][0].shape[1]}
        for name, call in methods.items():
            scores = [adjusted_rand_score(y, call(X, len(set(y)))) for X, y in samples]
            row[name] = float(np.mean(scores))
        rows.append(row)
    means = {name: float(np.mean([row[name] for row in rows])) for name in methods}
    return table([*rows, {"data": "mean", "p": ""} | means])


def _splits(family: str) -> dict[str, Any]:
    fewest_features, draw = SINGLES[family]

    def points(n: int, trial: int) -> Array:
        p = max(FEATURES[trial % len(FEATURES)], fewest_features)
        return draw(n, p, np.random.default_rng([n, trial, len(family)]))

    def copies_found(X: Array) -> bool:
        copies = np.vstack([X + 100 * k * np.ptp(X) for k in range(COPIES)])
        labels = PenalizedClustering().fit_predict(copies)
        return adjusted_rand_score(np.arange(COPIES).repeat(len(X)), labels) == 1

    row, total = {"family": family}, 0
    for n, trials in SINGLE_SAMPLES.items():
        split = sum(PenalizedClustering().fit(points(n, t)).n_clusters_ > 1 for t in range(trials))
        row[f"n = {n:,}"], total = f"{split} of {trials}", total + split
    found = sum(copies_found(points(500, trial)) for trial in range(COPY_TRIALS))
    share = total / sum(SINGLE_SAMPLES.values())
    return row | {"all": f"{share:.1%}", "copies found": f"{found} of {COPY_TRIALS}"}


def _race(n: int, p: int) -> dict[str, Any]:
    moons = make_moons(n, noise=0.08, random_state=0)
    X, y = moons if p == 2 else make_mixture(n, p, 5, separation=6, random_state=0)
    calls = [PenalizedClustering().fit_predict]
    if find_spec("fast_hdbscan"):
        import fast_hdbscan

        # Compiling is not timed.
        calls.append(fast_hdbscan.HDBSCAN(min_cluster_size=10).fit(X[:5000]).fit_predict)
    row: dict[str, Any] = {"n": n, "p": p}
    columns = [("Our ARI", "Ours (s)"), ("Its ARI", "fast_hdbscan (s)")]
    for (score, time), (labels, seconds) in zip(columns, in_turns(calls, X)):
        row |= {score: adjusted_rand_score(y, _filled(X, labels)), time: seconds}
    return row
