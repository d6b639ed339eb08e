"""What the protocols can carry: memory, probabilities, replay, a model's state, and pooling."""

from typing import ClassVar, NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jsarsa
from jsarsa import Box, Discrete, Loop, Spec, TimeStep, Transition, envs
from tests.helpers import KEY, assert_same_bits, corridor, random_trajectory, sarsa


class Cue(envs.Environment):
    """Shows 0 or 1, then 2. The action at 2 pays 1 if it repeats what was shown."""

    spec = Spec(Discrete(3), 2)

    def reset(self, key):
        cue = jax.random.bernoulli(key).astype(jnp.int32)
        return (cue, False), TimeStep(cue)

    def step(self, key, state, action):
        cue, last = state
        return (cue, True), TimeStep(2, jnp.float32(last & (action == cue)), last)


class HostCue(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(3), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.last = int(self.np_random.integers(2)), False
        return self.cue, {}

    def step(self, action):
        last, self.last = self.last, True
        return 2, float(last and action == self.cue), last, False, {}


class Weights(NamedTuple):
    weights: jax.Array


class TwoObservations(jsarsa.Q):
    """A table over the last observation and the one before it."""

    def init(self, key, spec, num_envs):
        return Weights(jnp.zeros((3, 3, 2)))

    def begin(self, state, obs):
        return obs, obs

    def observe(self, state, context, action, reward, obs):
        return context[1], obs

    def values(self, state, obs):
        return state.weights[obs]

    def apply(self, state, direction, valid=None):
        return Weights(state.weights + jnp.where(valid is None or valid, 0.3, 0) * direction)


def test_a_context_follows_training_evaluation_and_checkpoints(tmp_path):
    agent = jsarsa.Normalized(sarsa(TwoObservations(), 0.5, credit=jsarsa.NStep(2)), rewards=False)
    call = {"steps": 1001, "checkpoint": tmp_path / "run.npz"}
    jsarsa.train(agent, Cue(), KEY, callback=lambda _: True, callback_every=501, **call)
    result = jsarsa.train(agent, Cue(), KEY, **call)
    assert_same_bits(result.state, jsarsa.train(agent, Cue(), KEY, steps=1001).state)
    np.testing.assert_allclose(agent.weights(result.run_state())[:2, 2], np.eye(2), atol=1e-3)
    assert jsarsa.evaluate(agent, result.run_state(), Cue(), KEY, 20).all()
    with pytest.raises(TypeError, match=r"agent\.begin"):
        agent.values(result.run_state(), 2)
    assert result.policy()(KEY, 0, memory=None)[1] is not None


def test_a_context_follows_the_dummy_steps_of_a_host_environment():
    env = envs.from_gymnasium(lambda: gymnasium.vector.SyncVectorEnv([HostCue] * 2))
    agent = sarsa(TwoObservations(), 1)
    weights = np.array(agent.weights(jsarsa.train(agent, env, KEY, steps=900).run_state()))
    np.testing.assert_allclose(weights[:2, 2], np.eye(2), atol=0.01)
    assert not weights[2].any()


def test_a_truncated_step_bootstraps_from_the_old_context_and_the_next_starts_anew():
    agent = sarsa(TwoObservations(), target=jsarsa.Expected(), double=True)
    loop = Loop(agent, corridor(3, time_limit=1))
    state = loop.init(KEY)
    known = Weights(jnp.zeros((3, 3, 2)).at[0, 1].set(10))
    both = tuple(one._replace(q=known) for one in state.agent.estimators)
    log = loop.run(state._replace(agent=state.agent._replace(estimators=both)), 1)[1]
    assert (log.value, log.td_error) == (0, 9)
    steps = [Transition(0, 0, 0, 1), Transition(1, 1, 1, 2, truncated=True), Transition(2, 0, 2, 0)]
    agent = agent.replace(double=False)
    weights = agent.weights(jsarsa.replay(agent, agent.init(KEY, loop.env.spec), steps).state)
    assert np.argwhere(weights).tolist() == [[0, 1, 1], [2, 2, 0]]


class Importance(jsarsa.Sampled):
    uses_probability: ClassVar[bool] = True

    def continuation(self, outlook):
        return outlook.taken_with


class Telling(jsarsa.Credit):
    """Keeps the last c."""

    def init(self, key, q, q_state, spec, num_envs):
        return jnp.zeros(num_envs)

    def update(self, q, q_state, memory, step):
        return q.learn(q_state, step.obs, step.action, step.error, None), step.continuation


@pytest.mark.parametrize("time_limit", [None, 2])
def test_the_probability_is_the_one_that_the_action_was_drawn_with(time_limit):
    """Each update makes the last action the worse one, after a' has been drawn."""
    agent = sarsa(jsarsa.Table(1), 0.5, 0, target=Importance(), credit=Telling())
    env = envs.FiniteMDP(np.zeros((1, 2, 1), int), 1, [[-1, -2]], time_limit=time_limit)
    loop, step = Loop(agent, env), jax.jit(lambda state: loop.run(state, 1))
    states, drawn_from = [loop.init(KEY)] * 2, []
    for time in range(8):
        state, log = step(states[-1])
        older = states[-1 if time_limit and time % time_limit == 0 else -2]
        drawn_from.append(agent.probabilities(older.agent, 0)[log.action[0, 0]])
        assert state.agent.estimators[0].memory == drawn_from[-1]
        states.append(state)
    assert len(set(map(float, drawn_from))) > 1
    with pytest.raises(ValueError, match="probability"):
        agent.update(state.agent, Transition(0, 0, 0.0, 0, 0))
    with pytest.raises(ValueError, match="transition 0 has probability = 0"):
        jsarsa.replay(agent, state.agent, [Transition(0, 0, 0.0, 0, 0, probability=0)])


class Again(jsarsa.OneStep):
    """Learns once more from the transition before the latest."""

    target_network: bool = jsarsa.static(False)

    def init(self, key, q, q_state, spec, num_envs):
        zero, no = jnp.zeros(num_envs, jnp.int32), jnp.zeros(num_envs, bool)
        return Transition(zero, zero, jnp.zeros(num_envs), zero, zero, no, no, valid=no), q_state

    def update(self, q, q_state, memory, step):
        return super().update(q, q_state, None, step)[0], memory

    def revisit(self, q, q_state, memory, step, revalue):
        old = revalue(
            KEY, q_state, memory[0], bootstrap_from=memory[1] if self.target_network else None
        )
        q_state = q.learn(q_state, old.obs, old.action, old.error, old.updates)
        return q_state, (step.transition._replace(valid=jnp.ones_like(step.ended)), memory[1])


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ({"credit": Again()}, 1 + 0.5 * 8),
        ({"credit": Again(target_network=True)}, 1 + 0.5 * 2),
        ({"credit": Again(), "discount": jsarsa.AverageReward(0)}, 1 + 8),
    ],
)
def test_a_stored_transition_is_valued_under_todays_weights_with_a_new_next_action(parts, expected):
    q = jsarsa.Table(1, initial=[[0, 0], [3, 2]])
    agent = sarsa(q, 0, **{"discount": 0.5} | parts)
    steps = [Transition(0, 0, 1, 1, 0), Transition(1, 1, 8, 0, 0, terminated=True)]
    record = jsarsa.replay(agent, agent.init(KEY, Spec(Discrete(2), 2)), steps)
    assert record.values[-1, 0, 0] == expected


class Tracked(NamedTuple):
    weights: jax.Array
    total: jax.Array


class Tracking(jsarsa.Q):
    """Adds up the observations that it learns from, beside its weights."""

    def init(self, key, spec, num_envs):
        return Tracked(jnp.zeros(spec.num_actions), jnp.int32(0))

    def values(self, state, obs):
        return state.weights

    def predict(self, state, obs, valid):
        total = state.total + (obs if valid is None else jnp.where(valid, obs, 0)).sum()
        return super().predict(state._replace(total=total), obs, valid)

    def apply(self, state, direction, valid=None):
        return state._replace(weights=state.weights + 0.1 * direction)


@pytest.mark.parametrize(
    "credit", [jsarsa.OneStep(), jsarsa.NStep(3), jsarsa.Traces(), jsarsa.LambdaReturn(0.5, 6, 2)]
)
def test_a_models_own_state_sees_each_pair_once_under_every_rule(credit):
    agent, steps = sarsa(Tracking(), credit=credit), random_trajectory(0, 40)
    state = jsarsa.replay(agent, agent.init(KEY, Spec(Discrete(5), 3)), steps).state
    assert agent.restart(state).estimators[0].q.total == steps.obs.sum()


NETWORK = jsarsa.Network(jsarsa.MLP((4,)), optax.sgd, 0.05)
POOLED = {
    "table": sarsa(jsarsa.Table(jsarsa.VisitCount()), discount=jsarsa.AverageReward(), double=True),
    "network": jsarsa.Normalized(
        sarsa(
            NETWORK,
            jsarsa.LinearSchedule(1, 0, 99),
            0.9,
            target=jsarsa.Expected(),
            credit=jsarsa.NStep(2),
        )
    ),
}


def check_pooled(inner, over=lambda learn: jax.vmap(learn, axis_name="device"), copies=2):
    """Copies that each get two of the environments learn what one agent does from all."""
    spec, num_envs = Spec((Discrete(5), Box(0, 4, ())), 3), 2 * copies
    rows = [random_trajectory(env, 30) for env in range(num_envs)]
    whole = jax.tree.map(lambda *each: np.stack(each, 1), *rows)
    whole = whole._replace(valid=np.random.default_rng(0).random((30, num_envs)) < 0.6)
    if inner.sparse:
        spec = Spec(Discrete(5), 3)
    else:
        whole = whole._replace(obs=(whole.obs,) * 2, next_obs=(whole.next_obs,) * 2)

    def learn(agent, key, batches):
        state = agent.init(key, spec, batches.action.shape[1])
        return agent.weights(agent.restart(jax.lax.scan(agent.update, state, batches)[0]))

    keys = jax.random.split(KEY, copies)
    shared_out = jax.tree.map(lambda x: np.stack(np.split(x, copies, 1)), whole)
    found = jax.jit(over(lambda *given: learn(jsarsa.Pooled(inner, "device"), *given)))(
        keys, shared_out
    )
    alone = jax.jit(learn)(inner, keys[0], whole)
    for each, one in zip(jax.tree.leaves(found), jax.tree.leaves(alone), strict=True):
        assert one.any()
        np.testing.assert_allclose(each, np.stack([one] * copies), atol=2e-5)


@pytest.mark.parametrize("name", POOLED)
def test_pooled_copies_learn_what_one_agent_would(name):
    """experiments/checks has the other rules, and real devices."""
    check_pooled(POOLED[name])


def test_a_pooled_agent_needs_its_axis():
    with pytest.raises(ValueError, match="no axis 'device'"):
        jsarsa.train(jsarsa.Pooled(sarsa(), "device"), corridor(2), KEY, steps=1)


def test_a_rules_own_values_are_bootstrapped_from():
    class Hopeful(jsarsa.OneStep):
        def values(self, q, q_state, memory, obs):
            return q.values(q_state, obs) + 10

    agent = sarsa(credit=Hopeful())
    state = agent.init(KEY, jsarsa.Spec(jsarsa.Discrete(2), 2))
    assert agent.update(state, jsarsa.Transition(0, 0, 1, 1, 0))[1].target == 11
