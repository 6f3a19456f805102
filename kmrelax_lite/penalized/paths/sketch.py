"""A sketch of the path, with a grid of lambda for each component of the graph (chapter 12)."""

from dataclasses import dataclass

import numpy as np
from tqdm.auto import tqdm

from kmrelax_lite._checks import Array
from kmrelax_lite._labels import components
from kmrelax_lite.penalized.budget import Budget
from kmrelax_lite.penalized.objective import PenalizedObjective
from kmrelax_lite.penalized.paths.ascent import Ascent
from kmrelax_lite.penalized.paths.contraction import Solution
from kmrelax_lite.penalized.paths.path import ROUGH, ROUGH_GRID

# The steps at each level. A test of convergence would let one component set the pace of another.
STEPS = 8
# No fixed number suits a robust loss, so that is tested. A level that needs more ends the sketch.
ROBUST_STEPS = 3000
# The level of an edge that never fuses. It is later than any round of mergers.
NEVER = 10**6


@dataclass(frozen=True, eq=False)
class Sketch:
    """The points' labels at each of the `levels`, which only ever fuse.

    At level t, the component of point i has the lambda ``unit[i] * ROUGH_GRID[t]``.
    """

    levels: list[Array]
    unit: Array

    def fusion_levels(self, i: Array, j: Array) -> Array:
        """The first level at which each pair (i, j) has fused."""
        fusions, apart = np.full(len(i), NEVER), np.arange(len(i))
        for t, labels in enumerate(self.levels):
            fusions[apart] = t
            apart = apart[labels[i[apart]] != labels[j[apart]]]
        fusions[apart] = NEVER
        return fusions

    def joining_lams(self, least: float) -> Array:
        """The lambda from which each point lies in a cluster of `least` points, if it ever does."""
        lams = np.full(len(self.unit), np.inf)
        for lam, labels in reversed(list(zip(ROUGH_GRID, self.levels))):
            lams[np.bincount(labels)[labels] >= least] = lam
        return self.unit * lams


def sketch_path(f: PenalizedObjective, progress: bool = False) -> Sketch:
    """Follow the path of each component from its own first fusions, all side by side."""
    network = Ascent(f, Solution.at_rest(f, f.X)).network
    parts = components(f.pairs[0], f.pairs[1], len(f.X))
    # Any unit will do where nothing can fuse.
    unit = np.nan_to_num(network.first_fusions(parts), posinf=1)[parts]

    # Scaling a component's weights scales its lambda.
    f = f.at(0)
    f.weights = f.weights * unit[f.pairs[0]]
    ascent, levels = Ascent(f, Solution.at_rest(f, f.X)), []
    for lam in tqdm(iter(ROUGH_GRID), disable=not progress):
        if f.loss.quadratic:
            ascent.sketch(lam, ROUGH, STEPS)
        elif not ascent.solve(lam, ROUGH, Budget(ROBUST_STEPS)):
            break
        levels.append(ascent.solution.graph.members.astype(np.int32))
        if ascent.finished:
            break
    return Sketch(levels, unit)
