"""The quick sorts against NumPy's own."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kmrelax_lite._labels import stable_order


@given(st.lists(st.integers(-3, 3) | st.integers(-(2**31) + 1, 2**31 - 1)))
def test_stable_order_is_a_stable_argsort(keys):
    keys = np.array(keys, dtype=int)
    assert stable_order(keys).tolist() == np.argsort(keys, kind="stable").tolist()
