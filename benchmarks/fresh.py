"""Generated groups that played no part in the design of ``lam="auto"``."""

import numpy as np

from benchmarks.shapes import Random, turned
from kmrelax_lite._checks import Array
from kmrelax_lite.datasets import make_centers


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


FRESH = [comets, chevrons, pebbles, hoop, lifetimes, species, baskets, series, sprites, ribbons]
