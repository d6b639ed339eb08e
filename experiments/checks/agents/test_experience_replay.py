"""`ExperienceReplay` and its buffer."""

import chex
import jax
import numpy as np
import optax
import pytest
import rlax
from hypothesis import given
from hypothesis import strategies as st

import jsarsa
from jsarsa import Discrete, ExperienceReplay, Spec, Transition, envs
from jsarsa.agents.buffer import Buffer
from jsarsa.agents.inputs import as_arrays
from tests.helpers import KEY, ONE_HOT_KINDS, assert_same_bits, one_hot_q, replayed, sarsa

NUMBERED = Spec(Discrete(1000), 2)
extended = jax.jit(lambda buffer, t: buffer.extended(as_arrays(t, NUMBERED, (2,)), t.valid))
sampled = jax.jit(lambda buffer: buffer.sample(KEY, 6000))


@given(
    st.lists(st.lists(st.sampled_from("cccTUjx"), min_size=2, max_size=2), min_size=1, max_size=20)
)
def test_the_buffer_gives_the_newest_transitions_evenly_and_nothing_else(script):
    """Each step continues, Terminates, is trUncated, jumps elsewhere, or is not valid."""
    buffer, here, stored = Buffer.empty(NUMBERED, 7, 2), np.array([0, 500]), []
    for kinds in map(np.array, script):
        here = here + 3 * (kinds == "j")
        step = Transition(
            here, here % 2, here, here + 1, None, kinds == "T", kinds == "U", valid=kinds != "x"
        )
        buffer, stored = extended(buffer, step), [*stored, *here[step.valid]]
        here = here + step.valid + 3 * np.isin(kinds, ["T", "U"])
    drawn = jax.device_get(sampled(buffer))
    t = jax.tree.map(lambda column: column[drawn.valid], drawn)
    assert (t.reward == t.obs).all()
    assert (t.action == t.obs % 2).all()
    assert (t.next_obs == t.obs + 1)[~t.terminated].all()
    seen, counts = np.unique(t.obs, return_counts=True)
    for own in ([x for x in stored if x < 500], [x for x in stored if x >= 500]):
        kept = [x for x in own if x in seen]
        assert kept == own[len(own) - len(kept) :]
        assert len(kept) >= min(len(own), 3)
    assert set(seen) <= set(stored)
    assert not stored or counts.min() > 0.7 * counts.max()


def test_an_image_is_stored_once_in_its_own_dtype():
    spec = Spec(jsarsa.Box(0, 255, (84, 84, 4), "uint8"), 6)
    agent = sarsa(jsarsa.Network(jsarsa.ConvNet()), credit=ExperienceReplay(10_000))
    memory = jax.eval_shape(lambda: agent.init(KEY, spec, 4)).estimators[0].memory
    size = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(memory))
    assert 1 < size / (10_000 * 84 * 84 * 4) < 1.01
    loop = jsarsa.Loop(sarsa(credit=ExperienceReplay(100)), envs.GridWorld("S..G"), 2)
    state = jax.jit(lambda: loop.run(loop.init(KEY), 400)[0])()
    assert state.agent.estimators[0].memory.buffer.slots.used.sum() == 98


@pytest.mark.parametrize("loss", [None, optax.huber_loss])
def test_an_update_is_the_gradient_of_rlaxs_dqn_loss(lenient, monkeypatch, loss):
    rng, spec = np.random.default_rng(0), Spec(jsarsa.Box(-9, 9, (3,)), 4)
    obs, later = rng.normal(size=(2, 16, 3)).astype("f")
    batch = Transition(obs, rng.integers(4, size=16), 3 * obs[:, 0], later, None, obs[:, 1] > 0.5)
    monkeypatch.setattr(Buffer, "sample", lambda *_: as_arrays(batch, spec, (16,)))
    q = jsarsa.Network(jsarsa.MLP((8,)), optax.sgd, 0.5, loss=loss)
    credit = ExperienceReplay(batch=16, target_period=2)
    agent = sarsa(q, 0.1, 0.9, target=jsarsa.Greedy(), credit=credit)
    values = jax.vmap(lambda weights, x: q.model(weights, x, spec), (None, 0))

    @jax.jit
    @jax.grad
    def gradient(weights, target):
        discount = 0.9 * ~batch.terminated
        errors = jax.vmap(rlax.q_learning)(
            values(weights, obs), batch.action, batch.reward, discount, values(target, later)
        )
        return (rlax.l2_loss if loss is None else rlax.huber_loss)(errors).mean()

    state, update = agent.init(KEY, spec), jax.jit(agent.update)
    weights = agent.weights(state)
    for step in range(5):
        target = weights if step % 2 == 0 else target  # noqa: F821
        weights = jax.tree.map(lambda w, g: w - 0.5 * g, weights, gradient(weights, target))
        state, _ = update(state, Transition(obs[0], 0, 0.0, obs[1]))
        chex.assert_trees_all_close(agent.weights(state), weights, atol=1e-4)


@pytest.mark.parametrize("kind", ONE_HOT_KINDS)
def test_a_stored_next_action_is_never_used_again(kind):
    """The walk took action 0 in state 1, but the policy has since moved to action 1."""
    q = one_hot_q(kind, 0.5, [[0, 0], [0, 0], [0, 0]])
    agent = sarsa(q, 0.0, credit=ExperienceReplay(10, 4, updates=100, target_period=1))
    walk = [Transition(0, 0, 0, 1, 0), Transition(1, 0, 1, 2, terminated=True)]
    walk += [Transition(1, 1, 5, 2, terminated=True)] * 2
    np.testing.assert_allclose(replayed(agent, walk, 3).values[-1, :2], [[5, 0], [1, 5]], atol=0.01)


def test_replayed_targets_obey_their_masks():
    agent = sarsa(
        jsarsa.Table(1.0, initial=[[0, 0], [9, 2]]),
        target=jsarsa.Greedy(),
        credit=ExperienceReplay(10, 1),
    )
    step = Transition(0, 0, 0, 1, next_mask=[False, True], truncated=True)
    assert replayed(agent, [step] * 2, 2).values[-1, 0, 0] == 2


@pytest.mark.parametrize(("num_envs", "updates"), [(1, 2), (1, 0.25), (8, 0.25), (8, 1)])
def test_the_updates_for_each_transition_do_not_depend_on_num_envs(num_envs, updates):
    agent = sarsa(jsarsa.Network(jsarsa.MLP(())), credit=ExperienceReplay(50, 4, updates))
    state = jsarsa.train(agent, envs.CartPole(), KEY, steps=64, num_envs=num_envs).run_state()
    assert optax.tree.get(state.estimators[0].q.optimizer, "count") == int(64 * updates)


def test_the_buffer_outlives_a_resume_and_a_new_start(tmp_path):
    agent = sarsa(credit=ExperienceReplay(500, 2, target_period=7), double=True)
    arguments, size = (agent, envs.CliffWalking(), KEY), {"steps": 200, "runs": 2, "num_envs": 2}
    whole, file = jsarsa.train(*arguments, **size), tmp_path / "run.npz"
    jsarsa.train(*arguments, **size, checkpoint=file, callback=bool, callback_every=74)
    assert_same_bits(jsarsa.train(*arguments, **size, checkpoint=file).state, whole.state)
    more = jsarsa.train(*arguments, steps=200, start=whole.state).run_state()
    assert sum(one.memory.buffer.slots.used.sum() for one in more.estimators) == 400


def test_a_capacity_that_holds_no_transition_is_refused():
    with pytest.raises(ValueError, match="capacity=10 must be at least 3 for each of num_envs=8"):
        sarsa(credit=ExperienceReplay(10)).init(KEY, NUMBERED, 8)
