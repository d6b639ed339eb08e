import jax
import jax.extend.random
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jsarsa
from jsarsa._xla import series
from jsarsa._xla.indexing import put, take
from jsarsa._xla.keys import threefry
from jsarsa.core import actions
from jsarsa.core.arithmetic import Sum
from jsarsa.core.random import Stream, as_key, shuffled
from tests.helpers import KEY


def test_threefry_is_jaxs_own():
    key, left, right = np.split(np.array(jax.random.bits(KEY, (202,), jnp.uint32)), [2, 102])
    theirs = jax.extend.random.threefry_2x32(key, np.concatenate([left, right]))
    np.testing.assert_array_equal(np.concatenate(threefry(tuple(key), (left, right))), theirs)


def test_every_use_of_a_drawn_key_is_uniform_and_independent_of_the_others():
    def uses(data):
        key = as_key(data)
        others = (*jax.random.split(key), jax.random.fold_in(key, 0), jax.random.fold_in(key, 1))
        scalars = jnp.stack([jax.random.uniform(one) for one in (key, *others)])
        return jnp.concatenate([scalars, jax.random.uniform(key, (2,))])

    stream = Stream.start((jnp.uint32([1]), jnp.uint32([2])))
    draws = np.array(jax.vmap(uses)(jnp.concatenate(stream.ahead(0, 20_000), axis=1)))
    assert min(stats.kstest(column, "uniform").pvalue for column in draws.T) > 1e-4
    assert abs(np.corrcoef(draws.T) - np.eye(7)).max() < 4.5 / np.sqrt(len(draws))


def test_a_stream_carries_past_two_to_the_32():
    start = Stream.start((jnp.uint32([1]), jnp.uint32([2])))
    late = start.advance(np.uint32(2**32 - 2))
    words = late.ahead(0, 4)[0]
    np.testing.assert_array_equal(words[2:], late.advance(2).ahead(0, 2)[0])
    assert words[2] != start.ahead(0, 1)[0][0]


def test_sums_count_exactly_past_two_to_the_31():
    start = Sum.zeros().add(2.0**33)
    end = jax.lax.fori_loop(0, 100_001, lambda _, total: total.add(1), start)
    assert float(end.total) - float(end.excess) == 2**33 + 100_001


def test_schedules():
    linear, exponential = (
        jsarsa.LinearSchedule(1, 0.2, 100),
        jsarsa.ExponentialSchedule(1, 0.01, 10),
    )
    assert [linear(t) for t in (0, 50, 100, 10**10)] == pytest.approx([1, 0.6, 0.2, 0.2])
    assert [exponential(t) for t in (0, 5, 99)] == pytest.approx([1, 0.1, 0.01])


@pytest.mark.parametrize("operation", ["add", "set", "max"])
def test_flat_access_equals_jaxs_under_nested_vmap(operation):
    rng = np.random.default_rng(0)
    tables, rows = (
        rng.normal(size=(2, 3, 12)).astype("f"),
        rng.normal(size=(2, 3, 2, 3)).astype("f"),
    )
    index = rng.permuted(np.broadcast_to(np.arange(4, dtype="i"), (2, 3, 4)), axis=-1)[..., :2]

    def ours(table, index, rows):
        return take(table, index, 3), put(operation, table, index, rows)

    def theirs(table, index, rows):
        table = table.reshape(4, 3)
        return table[index], getattr(table.at[index], operation)(rows).ravel()

    results = (jax.vmap(jax.vmap(f))(tables, index, rows) for f in (ours, theirs))
    jax.tree.map(np.testing.assert_array_equal, *results)


def test_table_reads_can_be_differentiated():
    gradient = jax.grad(lambda table: take(table, jnp.array([1, 1, 2])).sum())(jnp.zeros(3))
    np.testing.assert_array_equal(gradient, [0, 2, 1])


@pytest.mark.parametrize(("rows", "columns"), [(1, 7), (8, 4), (3, 5), (8, 128)])
def test_a_shuffle_is_a_permutation_that_favors_no_place_and_no_pair(rows, columns):
    size, keys = rows * columns, jax.random.split(KEY, 4000)
    orders = np.array(jax.jit(jax.vmap(lambda key: shuffled(key, rows, columns)))(keys))
    places = np.argsort(orders.reshape(len(keys), size), axis=1)
    assert (np.sort(orders.reshape(len(keys), size)) == np.arange(size)).all()
    assert stats.chisquare(np.bincount(places[:, 0], minlength=size)).pvalue > 1e-3
    for other in (1, size - 1):
        together = int((places[:, 0] // columns == places[:, other] // columns).sum())
        assert stats.binomtest(together, len(keys), (columns - 1) / (size - 1)).pvalue > 1e-3


@pytest.mark.parametrize("name", ["sin", "cos"])
@pytest.mark.parametrize("reach", [0.01, 4, 1000])
def test_waves_agree_with_numpy(name, reach):
    angles = np.linspace(-reach, reach, 200_001, dtype=np.float32)
    found = jax.jit(getattr(series, name))(angles)
    np.testing.assert_allclose(found, getattr(np, name)(angles.astype(float)), rtol=0, atol=3e-7)


def test_the_exponential_agrees_with_numpy_and_never_overflows():
    powers = np.linspace(-87, 87, 200_001, dtype=np.float32)
    error = np.asarray(jax.jit(series.exp)(powers)) / np.exp(powers.astype(float)) - 1
    assert (abs(error) < 3e-7 * (1 + abs(powers))).all()
    tiny, one, huge = np.asarray(series.exp(jnp.array([-1e30, 0, 1e30])))
    assert 0 <= tiny < 1e-37
    assert one == 1
    assert 1e37 < huge < np.inf


@pytest.mark.parametrize("size", [1, 3, 12])
def test_an_action_picks_the_same_value_alone_as_in_a_batch(size):
    values, chosen = np.arange(size, dtype=np.float32) + 5, np.arange(-2, size + 2, dtype=np.int32)
    expected = np.pad(values, 2, constant_values=np.nan)
    np.testing.assert_array_equal([actions.pick(values, one) for one in chosen], expected)
    np.testing.assert_array_equal(jax.vmap(actions.pick, (None, 0))(values, chosen), expected)
    np.testing.assert_array_equal(jax.grad(actions.pick)(values, size - 1), np.eye(size)[-1])
