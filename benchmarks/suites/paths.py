"""Penalized clustering against CCMM and against cvxpy with Clarabel."""

import importlib.util
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import make_moons

from benchmarks.measure import isolated, table, timed
from kmrelax_lite import PenalizedObjective, knn_weights, penalized_path, solve_penalized
from kmrelax_lite.penalized.budget import Budget
from kmrelax_lite.penalized.reference import solve_with_cvxpy

LAMS = np.geomspace(1e-3, 100, 51)
TOL = 1e-6
# Points and features. In more dimensions Clarabel's factors fill in, so it gets fewer points.
PATHS = [(200, 2), (1_000, 2), (10_000, 2), (100_000, 2), (10_000, 10), (10_000, 50)]
SOLVES = [
    (10_000, 2, [0.01, 0.1, 1, 10, 100]),
    (1_000, 10, [0.1, 1]),
    (200, 50, [0.1, 1]),
]
PENALTIES = [(10_000, ["l1", "linf", "tlp", "mcp", "scad", "lp"]), (1_000, ["l1", "linf"])]
ROBUST = [1_000, 10_000]
# The sizes whose times are compared, by default and for a nested path.
SCALING = {False: [10_000, 100_000], True: [100_000, 1_000_000]}


def moons(n: int, p: int) -> tuple[Any, Any]:
    X = make_moons(n, noise=0.1, random_state=0)[0]
    X = np.column_stack([X, 0.1 * np.random.default_rng(0).normal(size=(n, p - 2))])
    return X, knn_weights(X, 10)


def our_path(X: Any, W: Any, **options: Any) -> Any:
    path = penalized_path(X, LAMS, weights=W, **options)
    assert path.converged
    assert len(path.linkage) == len(X) - 1  # CCMM's time includes its merge table, too
    return path.objectives


def ccmm_path(X: Any, weights: Any) -> Any:
    import ccmmpy

    solver = ccmmpy.CCMM(X, weights, scale=False)
    return solver.convex_clusterpath(LAMS, save_clusterpath=False).info["loss"].to_numpy(float)


def ccmm_weights(W: Any) -> Any:
    """Our weights in CCMM's class, which lists them column by column."""
    import ccmmpy

    entries = W.sorted_indices().tocoo()
    weights = object.__new__(ccmmpy.SparseWeights)  # its constructor would compute its own
    weights.indices = lambda: np.column_stack([entries.col, entries.row])
    weights.values = lambda: entries.data
    return weights


def path_rows(n: int, p: int, with_ccmm: bool) -> Iterator[dict[str, Any]]:
    """A row for the default path and one for the nested path, against the same run of CCMM."""
    X, W = moons(n, p)
    peer = timed(ccmm_path, X, ccmm_weights(W)) if with_ccmm else None
    for nested in (False, True):
        ours, seconds = timed(our_path, X, W, nested=nested)
        row: dict[str, Any] = {"Points": n, "Features": p, "Ours (s)": seconds}
        if peer:
            theirs, their_seconds = peer
            excess = ours / theirs - 1
            row |= {"CCMM (s)": their_seconds, "Speed-up": their_seconds / seconds}
            row |= {"Worst excess": f"{excess.max():.1e}", "Best excess": f"{excess.min():.1e}"}
        yield row


def clarabel_gap(X: Any, lam: float, W: Any) -> float:
    """Clarabel alone, at our tolerance. solver="cvxpy" would ask it for more, and find labels."""
    f = PenalizedObjective(X - X.mean(axis=0), lam, weights=W)
    mu, flows = solve_with_cvxpy(f, TOL, Budget(max_iter=200))
    return 1 - f.lower_bound(flows) / f.value(mu)


def solve_rows() -> Iterator[dict[str, Any]]:
    solve_penalized([[0], [1]], 1, solver="cvxpy")  # so that loading cvxpy is not timed
    for n, p, lams in SOLVES:
        X, W = moons(n, p)
        for lam in lams:
            ours, seconds = timed(solve_penalized, X, lam, weights=W, tol=TOL)
            their_gap, their_seconds = timed(clarabel_gap, X, lam, W)
            yield {
                "Points": n,
                "Features": p,
                "lambda": lam,
                "Clusters": ours.n_clusters,
                "Ours (s)": seconds,
                "Our gap": f"{ours.gap:.0e}",
                "Clarabel (s)": their_seconds,
                "Its gap": f"{their_gap:.0e}",
                "Speed-up": their_seconds / seconds,
            }


def penalty_rows() -> Iterator[dict[str, Any]]:
    for n, penalties in PENALTIES:
        X, W = moons(n, 2)
        names = ["l2", *penalties]
        proved = {name: timed(our_path, X, W, penalty=name)[1] for name in names}
        nested = {name: timed(our_path, X, W, nested=True, penalty=name)[1] for name in names}
        for name in names:
            yield {
                "Points": n,
                "Penalty": name,
                "Default (s)": proved[name],
                "Against l2": proved[name] / proved["l2"],
                "Nested (s)": nested[name],
                "Against nested l2": nested[name] / nested["l2"],
            }


def loss_rows() -> Iterator[dict[str, Any]]:
    for n, penalty in product(ROBUST, ["l2", "l1"]):
        X, W = moons(n, 2)
        row = {"Points": n, "Penalty": penalty}
        for loss in ["squared", "huber", "absolute"]:
            row[f"{loss} (s)"] = timed(our_path, X, W, penalty=penalty, loss=loss)[1]
        yield row


def whole_job(n: int, nested: bool) -> float:
    start = time.perf_counter()
    our_path(*moons(n, 2), nested=nested)
    return time.perf_counter() - start


def scaling_rows() -> Iterator[dict[str, Any]]:
    for nested, sizes in SCALING.items():
        runs = [isolated(whole_job, n, nested) for n in sizes]
        for n, (seconds, peak) in zip(sizes, runs):
            yield {
                "Path": "nested" if nested else "default",
                "Points": n,
                "Time (s)": seconds,
                "Ratio": seconds / runs[0][0],
                "Peak (GB)": peak,
            }


def run(data: Path) -> Iterator[str]:
    with_ccmm = importlib.util.find_spec("ccmmpy") is not None
    yield (
        "The data are two moons with noise 0.1; any further features are noise of the same size. "
        "All contenders get the weights of `knn_weights` with 10 neighbours. A path has 51 values "
        "of lambda from 0.001 to 100, and its time includes the linkage."
    )
    if with_ccmm:
        yield (
            "The default l2 path, which proves a gap of 1e-6 at each level, against CCMM, which "
            "keeps every fusion and proves nothing. CCMM is written in C++ and runs with its "
            "default tolerances and `scale=False`, storing no centroids. The excess is our "
            "objective over CCMM's, less 1; the table gives its largest and least value along the "
            "path."
        )
    else:
        yield "CCMM's package `ccmmpy` is not installed, so the l2 path is timed alone."
    proved, nested = zip(*(path_rows(n, p, with_ccmm) for n, p in PATHS))
    yield table(proved)
    yield "The same with `nested=True`, which does the job that CCMM does, about as accurately."
    yield table(nested)
    yield (
        f"One l2 solve from a cold start, against cvxpy with Clarabel. Each has the tolerance "
        f"{TOL:g}, and both gaps come from the same dual bound on the full graph. With 10 and 50 "
        "features there are fewer points, to keep Clarabel's time within reach."
    )
    yield table(solve_rows())
    yield "The other penalties with their defaults, in the plane."
    yield table(penalty_rows())
    yield "The default path under each loss, in the plane. The robust ones prove a gap of 1e-5."
    yield table(loss_rows())
    yield "The whole job in the plane, in a new process: data, weights, l2 path and linkage."
    yield table(scaling_rows())
