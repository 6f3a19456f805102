"""Generated groups that played no part in the design of ``lam="auto"``."""

import numpy as np

from benchmarks.shapes import Random, turned
from kmrelax_lite._checks import Array
from kmrelax_lite.datasets import make_centers


def petals(n: int, rng: Random) -> list[Array]:
    """Five long Gaussians that point away from a common centre."""
    places = rng.normal(size=(5, n // 5, 2)) @ [0.7, 0.25j] + 2.2
    turns = np.exp(2j * np.pi * np.arange(5) / 5)
    return [np.c_[z.real, z.imag] for z in places * turns[:, None]]


def bricks(n: int, rng: Random) -> list[Array]:
    """Six solid bricks in two staggered rows, with mortar between them."""
    corners = [np.array([2.3 * k + 1.15 * row, 1.3 * row]) for row, k in np.ndindex(2, 3)]
    return [corner + rng.random((n // 6, 2)) * [2, 1] for corner in corners]


def orbits(n: int, rng: Random) -> list[Array]:
    """A Gaussian inside two noisy ellipses that lie in different planes."""
    s, t = rng.uniform(0, 2 * np.pi, (2, 2 * n // 5))
    inner = np.c_[1.5 * np.cos(s), np.sin(s), 0 * s]
    outer = np.c_[2.4 * np.cos(t), 0 * t, 1.6 * np.sin(t)]
    return [rng.normal(0, 0.2, (n // 5, 3)), rng.normal(inner, 0.1), rng.normal(outer, 0.1)]


def islands(n: int, rng: Random) -> list[Array]:
    """Seven Gaussians of very unequal numbers, one at the centre of a hexagon of the others."""
    places = np.r_[0, 5.5 * np.exp(2j * np.pi * np.arange(6) / 6)]
    shares = zip(places, (0.4, 0.2, 0.12, 0.1, 0.08, 0.06, 0.04))
    return [rng.normal([z.real, z.imag], 1, (int(share * n), 2)) for z, share in shares]


def incomes(n: int, rng: Random) -> list[Array]:
    """Three lognormal groups on a line, in whole units."""
    shares = zip((100, 220, 500), (0.5, 0.35, 0.15))
    return [np.round(at * rng.lognormal(0, 0.14, (int(share * n), 1))) for at, share in shares]


def recipes(n: int, rng: Random) -> list[Array]:
    """Five groups of proportions of nine ingredients."""
    return [rng.dirichlet(1 + 30 * mix, n // 5) for mix in rng.dirichlet(np.full(9, 1.5), 5)]


def sensors(n: int, rng: Random) -> list[Array]:
    """Four states of 12 correlated sensors, of which one reading in 50 is wild."""
    mixing = np.eye(12) + rng.normal(0, 0.15, (12, 12))
    noise = rng.normal(size=(4, n // 4, 12)) @ mixing
    noise *= np.where(rng.random(noise.shape) < 0.02, 5, 1)
    return list(make_centers(12, 4, 6.5)[:, None] + noise)


def genotypes(n: int, rng: Random) -> list[Array]:
    """Five populations' counts of an allele, from 0 to 2, at 120 sites."""
    common = rng.uniform(0.2, 0.8, 120)
    rates = rng.beta(8 * common, 8 * (1 - common), (5, 120))
    return [rng.binomial(2, rate, (n // 5, 120)).astype(float) for rate in rates]


def spectra(n: int, rng: Random) -> list[Array]:
    """Six noisy spectra at 60 wavelengths, each with two peaks that shift a little."""
    groups = []
    for peaks in rng.uniform(5, 55, (6, 2)):
        places = rng.normal(peaks, 0.8, (n // 6, 2))
        lines = np.exp(-((places[:, :, None] - np.arange(60)) ** 2) / 18)
        groups.append(rng.normal(lines.sum(axis=1), 0.15))
    return groups


def saddles(n: int, rng: Random) -> list[Array]:
    """Three noisy saddles, one above another, in a subspace of 8 dimensions."""
    x, y = rng.uniform(-1, 1, (2, 3 * (n // 3)))
    heights = x * y + 0.9 * np.arange(3).repeat(n // 3)
    return np.split(rng.normal(turned(np.c_[x, y, heights], 8, rng), 0.06), 3)


FRESH = [petals, bricks, orbits, islands, incomes, recipes, sensors, genotypes, spectra, saddles]
