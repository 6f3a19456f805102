"""Generated groups of many kinds, which chose the design of ``lam="auto"``."""

from collections.abc import Callable

import numpy as np

from kmrelax_lite._checks import Array
from kmrelax_lite.datasets import make_centers

Random = np.random.Generator


def heavy_tails(n: int, rng: Random) -> list[Array]:
    """Four Student clouds with 4 degrees of freedom in 3 dimensions, 7 apart."""
    return [
        center + rng.normal(size=(n // 4, 3)) / np.sqrt(rng.chisquare(4, (n // 4, 1)) / 4)
        for center in make_centers(3, 4, 7.0)
    ]


def skewed(n: int, rng: Random) -> list[Array]:
    """Three clouds with gamma coordinates, each of whose tails runs into the next."""
    return [np.array([6 * k, 2 * k]) + rng.gamma(2, 0.8, (n // 3, 2)) for k in range(3)]


def lattice(n: int, rng: Random) -> list[Array]:
    """Nine overlapping Laplace clouds on a square lattice."""
    return [7 * np.array(cell) + rng.laplace(size=(n // 9, 2)) for cell in np.ndindex(3, 3)]


def waves(n: int, rng: Random) -> list[Array]:
    """Three parallel sine waves."""
    x = rng.uniform(0, 8, (3, n // 3))
    return [np.c_[t, np.sin(t) + 1.6 * k + rng.normal(0, 0.2, len(t))] for k, t in enumerate(x)]


def shells(n: int, rng: Random) -> list[Array]:
    """Two concentric spheres in 4 dimensions."""
    directions = rng.normal(size=(2, n // 2, 4))
    directions /= np.linalg.norm(directions, axis=2, keepdims=True)
    return [d * rng.normal(radius, 0.15, (n // 2, 1)) for d, radius in zip(directions, (1, 3))]


def tiles(n: int, rng: Random) -> list[Array]:
    """Four uniform squares of unequal density, with narrow gaps."""
    shares = zip(np.ndindex(2, 2), (0.1, 0.2, 0.3, 0.4))
    return [1.15 * np.array(cell) + rng.random((int(share * n), 2)) for cell, share in shares]


def sheets(n: int, rng: Random) -> list[Array]:
    """Five noisy planar patches in 30 dimensions."""
    return [
        center
        + rng.uniform(-3, 3, (n // 5, 2)) @ np.linalg.qr(rng.normal(size=(30, 2)))[0].T
        + rng.normal(0, 0.4, (n // 5, 30))
        for center in make_centers(30, 5, 3.0)
    ]


def counts(n: int, rng: Random) -> list[Array]:
    """Six groups of Poisson counts in 50 dimensions."""
    return [rng.poisson(rng.gamma(8, 0.5, 50), (n // 6, 50)).astype(float) for _ in range(6)]


def rare(n: int, rng: Random) -> list[Array]:
    """Triangular clouds that hold 85%, 10% and 5% of the points."""
    shares = zip(make_centers(2, 3, 2.0), (0.85, 0.1, 0.05))
    return [center + rng.triangular(-1, 0, 1, (int(share * n), 2)) for center, share in shares]


def rounded(n: int, rng: Random) -> list[Array]:
    """Three logistic clouds in 3 dimensions, rounded to integers, so with ties and copies."""
    return [np.round(c + rng.logistic(size=(n // 3, 3))) for c in make_centers(3, 3, 10.0)]


def banana(n: int, rng: Random) -> list[Array]:
    """One curved cloud."""
    x, y = rng.normal(size=(2, n))
    return [np.c_[x, y / 2 + x**2 / 2]]


def simplex(n: int, rng: Random) -> list[Array]:
    """One cloud of proportions in 8 dimensions."""
    return [rng.dirichlet(np.full(8, 2.0), n)]


def turned(points: Array, p: int, rng: Random) -> Array:
    """The points, laid in a random subspace of p dimensions."""
    return points @ np.linalg.qr(rng.normal(size=(p, points.shape[1])))[0].T


def ellipses(n: int, rng: Random) -> list[Array]:
    """Six Gaussians of random shapes, directions and sizes."""
    shares = zip(np.ndindex(2, 3), rng.dirichlet(np.full(6, 5)))
    return [
        8 * np.array(cell) + turned(rng.normal(0, [1.8, 0.6], (int(share * n) + 5, 2)), 2, rng)
        for cell, share in shares
    ]


def honeycomb(n: int, rng: Random) -> list[Array]:
    """Twelve Gaussians on a hexagonal lattice, 4.5 standard deviations apart."""
    centers = [4.5 * np.array([a + b % 2 / 2, 0.866 * b]) for a, b in np.ndindex(4, 3)]
    return [center + rng.normal(size=(n // 12, 2)) for center in centers]


def horseshoes(n: int, rng: Random) -> list[Array]:
    """Two thick horseshoes, one inside the other, round a ball."""
    angles = rng.uniform(0, 5, (2, n // 3))
    arcs = [
        np.c_[np.cos(t), np.sin(t)] * rng.uniform(radius, radius + 1, (len(t), 1))
        for t, radius in zip(angles, (2.5, 5))
    ]
    return [*arcs, rng.normal(0, 0.5, (n // 3, 2))]


def letters(n: int, rng: Random) -> list[Array]:
    """The solid letters E, T and H."""
    glyphs = [
        ["####", "#...", "###.", "#...", "####"],
        ["#####", "..#..", "..#..", "..#..", "..#.."],
        ["#..#", "#..#", "####", "#..#", "#..#"],
    ]
    cells = [np.argwhere(np.array([list(row) for row in glyph]) == "#") for glyph in glyphs]
    return [
        rng.choice(cell, n // 3) + rng.random((n // 3, 2)) + [0, start]
        for cell, start in zip(cells, (0, 5.5, 12))
    ]


def helices(n: int, rng: Random) -> list[Array]:
    """A noisy double helix."""
    t = rng.uniform(0, 9, (2, n // 2))
    strands = [np.c_[np.cos(s + np.pi * k), np.sin(s + np.pi * k), s / 2] for k, s in enumerate(t)]
    return [strand + rng.normal(0, 0.12, strand.shape) for strand in strands]


def scales(n: int, rng: Random) -> list[Array]:
    """Four Gaussians in 4 dimensions, each twice as wide as the last."""
    return [2**k * (rng.normal(size=(n // 4, 4)) + 6 * np.eye(4)[k]) for k in range(4)]


def factors(n: int, rng: Random) -> list[Array]:
    """Eight groups in 40 dimensions, each with three factors of its own."""
    return [
        center + turned(rng.normal(0, 2, (n // 8, 3)), 40, rng) + rng.normal(size=(n // 8, 40))
        for center in make_centers(40, 8, 8.0)
    ]


def topics(n: int, rng: Random) -> list[Array]:
    """Counts of 60 words out of 200 on five topics, as rows of length 1."""
    common = rng.dirichlet(np.ones(200))
    mixes = 0.6 * common + 0.4 * rng.dirichlet(np.full(200, 0.1), 5)
    counts = [rng.multinomial(60, mix, n // 5) for mix in mixes]
    return [rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in counts]


def answers(n: int, rng: Random) -> list[Array]:
    """Four groups' answers to 16 questions, on a scale of 1 to 5."""
    means = rng.uniform(1.5, 4.5, (4, 16))
    return [rng.normal(mean, 0.9, (n // 4, 16)).round().clip(1, 5) for mean in means]


def waiting(n: int, rng: Random) -> list[Array]:
    """Three groups of unequal size on a line."""
    shares = zip((0, 5, 11), (0.5, 0.3, 0.2))
    return [rng.logistic(center, 0.5, (int(share * n), 1)) for center, share in shares]


def comets(n: int, rng: Random) -> list[Array]:
    """Four dense heads, each with a widening tail that points outwards."""
    groups = []
    for direction in 1j ** np.arange(4):
        along = rng.exponential(size=n // 4)
        noise = rng.normal(size=(n // 4, 2)) @ [1, 1j]
        groups.append(direction * (1 + along + (0.2 + 0.15 * along) * noise))
    return [np.c_[z.real, z.imag] for z in groups]


def chevrons(n: int, rng: Random) -> list[Array]:
    """Four solid chevrons, stacked one inside the next."""
    x = rng.uniform(-1.5, 1.5, (4, n // 4))
    return [np.c_[t, abs(t) / 2 + 1.1 * k + rng.uniform(0, 0.6, len(t))] for k, t in enumerate(x)]


def pebbles(n: int, rng: Random) -> list[Array]:
    """Eight solid balls of unequal radius, at the corners of a cube."""
    balls = []
    for corner in np.ndindex(2, 2, 2):
        rays = rng.normal(size=(n // 8, 3))
        reach = rng.uniform(0.3, 0.48) * np.cbrt(rng.random((n // 8, 1)))
        balls.append(corner + reach * rays / np.linalg.norm(rays, axis=1, keepdims=True))
    return balls


def hoop(n: int, rng: Random) -> list[Array]:
    """A noisy hoop in 3 dimensions, with a Gaussian at its centre and one on either side."""
    t = rng.uniform(0, 2 * np.pi, 2 * n // 5)
    ring = rng.normal(np.c_[np.cos(t), np.sin(t), 0 * t], 0.08)
    return [ring, *(rng.normal([0, 0, z], 0.16, (n // 5, 3)) for z in (-0.9, 0, 0.9))]


def lifetimes(n: int, rng: Random) -> list[Array]:
    """Three Weibull groups on a line, each later and wider than the last."""
    laws = zip((0, 2.5, 6.5), (1, 1.8, 3))
    return [start + scale * rng.weibull(2.5, (n // 3, 1)) for start, scale in laws]


def species(n: int, rng: Random) -> list[Array]:
    """Five groups of unequal size, whose six measurements all grow with the animal."""
    shares = zip(make_centers(6, 5, 6.0), (0.35, 0.25, 0.2, 0.12, 0.08))
    return [rng.normal(at + rng.normal(0, 0.8, (int(s * n), 1))) for at, s in shares]


def baskets(n: int, rng: Random) -> list[Array]:
    """The logarithms of six kinds of shoppers' overdispersed counts of 25 goods."""
    tastes = rng.lognormal(1, 0.9, (6, 25))
    return [np.log1p(rng.negative_binomial(4, 4 / (4 + mean), (n // 6, 25))) for mean in tastes]


def series(n: int, rng: Random) -> list[Array]:
    """Four seasonal patterns at 36 times, each with a random drift and noise."""
    shape = (n // 4, 36)
    return [
        rng.normal(np.tile(season, 3) + rng.normal(0, 0.15, shape).cumsum(axis=1), 0.8)
        for season in rng.normal(0, 0.8, (4, 12))
    ]


def sprites(n: int, rng: Random) -> list[Array]:
    """Ten random pictures of 81 pixels, at varying contrast, with a sixth of the pixels lost."""
    return [
        picture * rng.uniform(0.6, 1, (n // 10, 1)) * (rng.random((n // 10, 81)) > 1 / 6)
        for picture in rng.random((10, 81)) < 0.4
    ]


def ribbons(n: int, rng: Random) -> list[Array]:
    """Three noisy, twisted ribbons in random subspaces of 20 dimensions."""
    along, across = rng.uniform(-1, 1, (2, 3, n // 3))
    return [
        rng.normal(
            center + turned(np.c_[3 * s, w * np.cos(2 * s), w * np.sin(2 * s)], 20, rng), 0.3
        )
        for center, s, w in zip(make_centers(20, 3, 2.5), along, across)
    ]


SHAPES: list[Callable[[int, Random], list[Array]]] = [
    heavy_tails,
    skewed,
    lattice,
    waves,
    shells,
    tiles,
    sheets,
    counts,
    rare,
    rounded,
    banana,
    simplex,
    ellipses,
    honeycomb,
    horseshoes,
    letters,
    helices,
    scales,
    factors,
    topics,
    answers,
    waiting,
    comets,
    chevrons,
    pebbles,
    hoop,
    lifetimes,
    species,
    baskets,
    series,
    sprites,
    ribbons,
]


def sample(shape: Callable[[int, Random], list[Array]], n: int, seed: int) -> tuple[Array, Array]:
    """About n points of a shape, and their groups."""
    groups = shape(n, np.random.default_rng([n, seed]))
    return np.vstack(groups), np.repeat(np.arange(len(groups)), [len(g) for g in groups])
