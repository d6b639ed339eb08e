import jax
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from jsarsa._xla.short_axes import along_rows, rounded_down


@given(st.floats(width=32), st.integers(0, 2**24))
@example(float("nan"), 63)
@example(float("inf"), 2**23 - 1)
@example(2**23 + 1.0, 2**24)
@example(float(np.nextafter(np.float32(3), 0)), 63)
def test_rounding_down_agrees_with_numpy(number, highest):
    expected = np.clip(np.nan_to_num(np.float32(number)), 0, highest).astype(np.int32)
    assert rounded_down(np.float32(number), highest) == expected


@pytest.mark.parametrize("shape", [(1, 1), (8, 1), (5, 3), (17, 1)])
def test_factors_are_repeated_whatever_the_others_are(shape):
    factors = np.random.default_rng(0).random((2, *shape), np.float32)
    factors[0, 0, 0] = np.nan
    repeated = jax.jit(jax.vmap(lambda one: along_rows(one, 3)))(factors)
    np.testing.assert_array_equal(repeated, np.repeat(factors[..., None], 3, -1))
