"""The l_q norms of the rows of an array, and projection onto the balls of their duals."""

from functools import cache

import numpy as np

from kmrelax_lite._checks import Array

# NumPy loops slowly along rows that are shorter than this, so those take other routes.
SHORT = 24
VERY_SHORT = 3
# Work on many rows goes through about this many numbers at a time, so that they stay in the cache.
BLOCK = 2**16
_COMPLEX = {4: np.complex64, 8: np.complex128}
_ones = cache(np.ones)


def packed(rows: Array) -> Array:
    """A view of contiguous rows. In the plane each is one complex number, which is quickest."""
    return rows.view(_COMPLEX[rows.itemsize])[:, 0] if rows.shape[1] == 2 else rows


def lengths(z: Array) -> Array:
    """The Euclidean length of each row."""
    p = z.shape[1]
    if p == 2 and z.dtype == np.float32:
        return np.abs(packed(np.ascontiguousarray(z)))
    return np.abs(z[:, 0]) if p == 1 else np.sqrt(dots(z, z))


def norms(z: Array, q: float) -> Array:
    """The l_q norm of each row."""
    if q == 2 or z.shape[1] == 1:
        return lengths(z)
    if q == 1:
        return row_sums(np.abs(z))
    largest = np.abs(z, order="F").max(axis=1)
    if q == np.inf:
        return largest
    largest = np.maximum(largest, np.finfo(z.dtype).tiny)  # keeps the powers finite
    return largest * np.linalg.norm(z / largest[:, None], q, axis=1)


def dual_norms(flows: Array, q: float) -> Array:
    """The norm dual to l_q, of each row."""
    return norms(flows, np.inf if q == 1 else 1 / (1 - 1 / q))


def dots(a: Array, b: Array) -> Array:
    """The inner product of each row of a with that of b."""
    return row_sums(a * b) if a.shape[1] < SHORT else np.einsum("ij,ij->i", a, b)


def row_sums(a: Array) -> Array:
    """The sum of each row."""
    return a[:, 0] + a[:, 1] if a.shape[1] == 2 else a.dot(_ones(a.shape[1], a.dtype))


def across(numbers: Array, p: int) -> Array:
    """One number a row, in the shape that is quickest to combine with rows of length p."""
    return numbers.repeat(p).reshape(-1, p) if 1 < p < SHORT else numbers[:, None]


def scale_rows(a: Array, factors: Array) -> Array:
    """Multiply each row, in place, by its factor."""
    if a.shape[1] == 2 and a.flags.c_contiguous and a.dtype == factors.dtype:
        numbers = packed(a)
        numbers *= factors
    elif a.shape[1] <= VERY_SHORT:
        for column in a.T:
            column *= factors
    else:
        a *= across(factors, a.shape[1])
    return a


def project(flows: Array, radii: Array, q: float) -> Array:
    """Replace the rows, in place, by the nearest ones with dual norms of at most the `radii`."""
    p = flows.shape[1]
    if q == p == 2 and flows.flags.c_contiguous:
        numbers = packed(flows)
        numbers *= radii / np.maximum(np.abs(numbers), radii)
        return flows
    if q == 1 or p == 1:
        limits = across(radii, p)
        np.minimum(flows, limits, out=flows)
        return np.maximum(flows, -limits, out=flows)
    if q == np.inf and p == 2 and flows.flags.c_contiguous:
        numbers = packed(flows)  # The ball is a square that stands on a corner, so turn it.
        numbers *= 1 + 1j
        project(flows, radii, 1)
        numbers *= (1 - 1j) / 2
        return flows
    if q == np.inf:
        np.copysign(_shrink(np.abs(flows.T, order="C"), radii).T, flows, out=flows)
    elif q != 2:
        over = np.flatnonzero(dual_norms(flows, q) > radii)
        unit = radii[over, None].astype(float)
        flows[over] = np.copysign(unit * _onto_sphere(abs(flows[over]) / unit, q), flows[over])
    # For l_2 this is the projection. Otherwise it makes the result feasible despite rounding.
    sizes = lengths(flows) if q == 2 else dual_norms(flows, q)
    return scale_rows(flows, radii / np.maximum(sizes, radii))


def _shrink(sizes: Array, radii: Array) -> Array:
    """Lower each column's entries alike, stopping at zero, until their sum is within its radius.

    Michelot's method shares the excess among the entries that are still positive.
    """
    # First the largest entry comes down to the radius, in a way that keeps the radius's digits.
    largest = sizes.max(axis=0)
    sizes -= largest
    sizes += np.minimum(largest, radii)
    np.maximum(sizes, 0, out=sizes)
    for _ in range(len(sizes) - 1):
        positive = np.maximum(np.sign(sizes).sum(axis=0), 1)
        sizes -= np.maximum(sizes.sum(axis=0) - radii, 0) / positive
        if sizes.min() >= 0:
            break
        np.maximum(sizes, 0, out=sizes)
    return sizes


def _onto_sphere(v: Array, q: float) -> Array:
    """Solve ``y + theta y^(r - 1) = v`` and ``|y|_r = 1`` by Newton's method in the logarithms."""
    r = q / (q - 1)
    log_v = np.log(np.maximum(v, 1e-300))
    log_y = log_v - np.logaddexp.reduce(r * log_v, axis=1, keepdims=True) / r
    log_theta = np.log(norms(v - np.exp(log_y), q) + 1e-300)[:, None]
    for _ in range(30):
        total = np.logaddexp(log_y, log_theta + (r - 1) * log_y)
        share = -np.expm1(log_y - total)
        slope, excess = 1 + (r - 2) * share, total - log_v
        log_size = np.logaddexp.reduce(r * log_y, axis=1, keepdims=True)
        weight = np.exp(r * log_y - log_size) / slope
        change = log_size / r - (weight * excess).sum(axis=1, keepdims=True)
        change = np.clip(change / ((weight * share).sum(axis=1, keepdims=True) + 1e-6), -2, 2)
        step = (excess + share * change) / slope
        log_y, log_theta = log_y - step, log_theta + change
        if np.abs(step * np.exp(np.minimum(log_y, 0))).max(initial=0) < 1e-5:
            break
    return np.exp(np.minimum(log_y, 0))
