import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsarsa
from jsarsa import Loop, envs
from tests.helpers import KEY, assert_same_bits, corridor, sarsa


def run(loop, *chunks):
    state, logs, advance = loop.init(KEY), [], jax.jit(Loop.run, static_argnums=2)
    for steps in chunks:
        state, log = advance(loop, state, steps)
        logs.append(log)
    return state, jax.tree.map(lambda *parts: np.concatenate(parts), *logs)


@pytest.mark.parametrize("time_limit", [None, 7])
def test_the_next_action_of_each_target_is_the_one_executed(time_limit):
    """With α = 0 and Q(s, a) = a, the bootstrap shows which a' was used."""
    agent = sarsa(jsarsa.Table(0, initial=np.tile([0, 1], (10, 1))), epsilon=1)
    _, log = run(Loop(agent, corridor(10, time_limit=time_limit)), *[250] * 4)
    used, inside = log.td_error + log.value - log.reward, ~log.ended[:-1]
    np.testing.assert_array_equal(used[:-1][inside], log.action[1:][inside])
    assert 0.4 < log.action.mean() < 0.6
    assert set(log.lengths[log.ended]) == {time_limit or 10}
    # At a truncation a' is drawn too, and independently of the next episode's first action.
    at_ends = used[:-1][~inside], log.action[1:][~inside]
    assert (0.3 < np.mean(np.equal(*at_ends)) < 0.7) if time_limit else not at_ends[0].any()


def test_truncation_bootstraps_from_the_last_observation_and_not_the_first():
    agent = sarsa(jsarsa.Table(0, initial=[[-5, -5], [10, 10]]), discount=0.9)
    _, log = run(Loop(agent, corridor(2, time_limit=1)), 3)
    np.testing.assert_allclose(log.td_error + log.value, -1 + 0.9 * 10)


def test_without_a_next_action_the_choice_follows_the_update():
    """One state, where each step makes the action just taken the worse of the two."""
    agent = sarsa(jsarsa.Table(0.5), epsilon=0, discount=0, target=jsarsa.Expected())
    _, log = run(Loop(agent, envs.FiniteMDP(np.zeros((1, 2, 1), int), 1, -1)), 20)
    assert log.action.reshape(10, 2).sum(1).tolist() == [1] * 10


def test_chunks_and_vmap_change_nothing_and_masks_hold():
    loop = Loop(sarsa(discount=0.9, credit=jsarsa.NStep(3)), envs.GridWorld(), num_envs=2)
    whole, log = run(loop, 200)
    assert_same_bits(run(loop, 74, 126)[0], whole)
    assert np.isfinite(log.td_error).all()
    both = jax.jit(jax.vmap(lambda key: loop.run(loop.init(key), 200)[0]))(
        jnp.stack([KEY, jax.random.key(1)])
    )
    assert_same_bits(jax.tree.map(lambda leaf: leaf[0], both), whole)
