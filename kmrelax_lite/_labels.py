"""How clusters are numbered: from 0, in the order of their first points."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from kmrelax_lite._checks import Array


def first_members(labels: Array) -> Array:
    """The index of each cluster's first point."""
    first = np.full(labels.max() + 1, len(labels))
    np.minimum.at(first, labels, np.arange(len(labels)))
    return first


def in_order(labels: Array) -> Array:
    """The same partition, its clusters numbered as they first appear."""
    return np.argsort(np.argsort(first_members(labels)))[labels]


def components(i: Array, j: Array, n: int) -> Array:
    """The connected component of each of n nodes under the edges (i, j)."""
    order = stable_order(i)
    starts = np.zeros(n + 1, dtype=np.int32)
    np.bincount(i, minlength=n).cumsum(out=starts[1:])
    edges = sparse.csr_array((np.ones(len(i)), j.take(order).astype(np.int32), starts), (n, n))
    return connected_components(edges, directed=False)[1].astype(np.intp)


def group_pairs(a: Array, b: Array, n: int) -> tuple[Array, ...]:
    """The distinct pairs i < j among (a, b), an order that groups equal ones, and their starts."""
    keys = np.minimum(a, b) * n + np.maximum(a, b)
    order = keys.argsort()
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    return *np.divmod(keys[order[starts]], n), order, starts


def order_within(groups: Array, values: Array) -> Array:
    """The order by group and then by value. Five times as fast as `np.lexsort`, but not stable."""
    order = values.argsort()
    return order[stable_order(groups[order])]


def stable_order(keys: Array) -> Array:
    """A stable argsort of integers below 2^31 in size. A plain sort is several times as fast."""
    return np.sort(keys.astype(np.int64) << 32 | np.arange(len(keys))) & (2**32 - 1)
