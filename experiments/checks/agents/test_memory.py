"""`Recurrent` and `History`: what they remember, how they learn, and where their context goes."""

import chex
import flax.linen as nn
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jsarsa
from experiments.deep.tasks import CORRIDOR, EAST, TMaze
from jsarsa import Box, Discrete, LambdaReturn, Network, Recurrent, Spec, Transition, envs
from tests.helpers import KEY, assert_same_bits, sarsa

SPEC = Spec(Discrete(3), 2)
SMALL = Recurrent(4, encoder=jsarsa.MLP(()))
LSTM = nn.OptimizedLSTMCell(4)
MODELS = {
    "gru": SMALL,
    "lstm": SMALL.replace(cell=jsarsa.Cell(LSTM.init, LSTM.apply, (np.zeros(4, "f"),) * 2)),
}


class Doubled(Network):
    def values(self, state, obs):
        return 2 * super().values(state, obs)


@pytest.mark.parametrize(("name", "kind"), [("gru", Network), ("lstm", Network), ("gru", Doubled)])
def test_the_gradient_is_that_of_a_plain_unrolled_loop(lenient, name, kind):
    """Two environments, one of which ends an episode and the other skips a step."""
    agent = sarsa(kind(MODELS[name], optax.sgd, 1.0), 0.1, 0.0, credit=LambdaReturn(0, 6, 1))
    rng, first = np.random.default_rng(0), agent.init(KEY, SPEC, 2)
    obs, action, reward = (
        rng.integers(3, size=(7, 2)),
        rng.integers(2, size=(6, 2)),
        rng.normal(size=(6, 2)),
    )
    ended, valid = np.zeros((6, 2), bool), np.ones((6, 2), bool)
    ended[2, 0], valid[3, 1], obs[4, 1] = True, False, obs[3, 1]

    def contexts(state):
        begin = jax.vmap(agent.begin, (None, 0))
        context = begin(state, obs[0])
        for t in range(6):
            later = jax.vmap(agent.observe, (None, 0, 0, 0, 0))(
                state, context, action[t], reward[t], obs[t + 1]
            )
            yield t, context, later
            choose = lambda new, on, old, t=t: jnp.stack(  # noqa: E731
                [(new if ended[t, i] else on if valid[t, i] else old)[i] for i in range(2)]
            )
            context = jax.tree.map(choose, begin(state, obs[t + 1]), later, context)

    def loss(weights):
        (estimator,) = first.estimators
        state = first._replace(
            estimators=(estimator._replace(q=estimator.q._replace(weights=weights)),)
        )
        values = jnp.stack(
            [jax.vmap(agent.values, (None, 0))(state, x) for _, x, _ in contexts(state)]
        )
        taken = jnp.take_along_axis(values, action[..., None], -1)[..., 0]
        return optax.l2_loss(taken, jnp.asarray(reward)).mean(where=valid)

    state, update, before = first, jax.jit(agent.update), agent.weights(first)
    for t, now, later in contexts(first):
        step = Transition(now, action[t], reward[t], later, action[t], ended[t], valid=valid[t])
        state, _ = update(state, step)
    step = jax.tree.map(jnp.subtract, before, agent.weights(state))
    chex.assert_trees_all_close(step, jax.jit(jax.grad(loss))(before), atol=1e-5)
    assert all(abs(leaf).max() > 1e-5 for leaf in jax.tree.leaves(step["cell"]))


def test_the_built_in_cell_is_flaxs_gru(lenient):
    weights, context = SMALL.initialize(KEY, SPEC), SMALL.begin(jnp.int32(1))
    context = context._replace(hidden=jnp.linspace(-1, 1, 4), action=jnp.int32(1))
    ours = {name: np.split(x, 3, -1) for name, x in weights["cell"].items()}
    theirs = {
        f"i{g}": {"kernel": ours["kernel"][i], "bias": ours["bias"][i]} for i, g in enumerate("rzn")
    }
    theirs |= {f"h{g}": {"kernel": ours["recurrent"][i]} for i, g in enumerate("rzn")}
    theirs["hn"]["bias"] = np.zeros(4, "f")
    flax = SMALL.replace(cell=jsarsa.Cell(nn.GRUCell(4).init, nn.GRUCell(4).apply))
    found = flax(weights | {"cell": {"params": theirs}}, context, SPEC)
    np.testing.assert_allclose(SMALL(weights, context, SPEC), found, atol=1e-6)


@pytest.mark.parametrize(
    "credit", [jsarsa.OneStep(), jsarsa.NStep(), jsarsa.Traces(), jsarsa.ExperienceReplay()]
)
def test_a_rule_that_cannot_train_through_time_says_so(credit):
    with pytest.raises(ValueError, match=f"{type(credit).__name__} cannot train a recurrent q"):
        sarsa(Network(SMALL), credit=credit)


def test_minibatches_must_keep_an_environments_steps_together():
    with pytest.raises(ValueError, match="minibatches=2 must divide num_envs=3"):
        sarsa(Network(SMALL), credit=LambdaReturn(0.9, 4, 2)).init(KEY, SPEC, 3)


def test_memoryless_values_on_the_t_maze():
    """Allen et al. (2024): east's value under each cue, and in the corridor."""
    exact = {
        0.0: [1.1282, 1.1282, 1.2536],
        0.5: [1.0997, 1.0883, 1.3220],
        0.9: [1.2411, 0.8551, 1.4138],
        1.0: [1.3995, 0.6732, 1.4374],
    }
    policy = jsarsa.Fixed([[0, 0, 1, 0]] * 3 + [[2 / 3, 1 / 3, 0, 0]])
    for lambda_, values in exact.items():
        q = jsarsa.Table(jsarsa.ExponentialSchedule(0.02, 1e-4))
        agent = jsarsa.Sarsa(q, policy, 0.9, credit=jsarsa.Traces(lambda_))
        result = jsarsa.train(agent, TMaze(), KEY, steps=200_000, runs=16)
        found = result.q_values()[:, : CORRIDOR + 1, EAST].mean(0)
        np.testing.assert_allclose(found, values, atol=0.02)


def on_the_maze(model):
    policy = jsarsa.EpsilonGreedy(jsarsa.LinearSchedule(1, 0, 0.7, unit="budget"))
    q = Network(model, step_size=jsarsa.LinearSchedule(0.01, 0))
    return jsarsa.Sarsa(q, policy, 0.9, credit=LambdaReturn())


MAZE = envs.TimeLimit(TMaze(), 50)
REMEMBERING = {
    "history": jsarsa.History(on_the_maze(jsarsa.MLP((32,))), 7),
    "recurrent": on_the_maze(Recurrent(16, encoder=jsarsa.MLP(()))),
}


@pytest.mark.parametrize("name", REMEMBERING)
def test_a_memory_finds_the_t_mazes_optimum_and_follows_the_agent_everywhere(tmp_path, name):
    agent, size = REMEMBERING[name], {"steps": 100_000, "num_envs": 8}
    result = jsarsa.train(agent, MAZE, KEY, **size)
    jsarsa.save(tmp_path / "agent.npz", result.state)
    state = jsarsa.load(tmp_path / "agent.npz", agent, MAZE.spec, run=0)
    starts = [agent.values(state, agent.begin(state, cue)).max() for cue in (0, 1)]
    np.testing.assert_allclose(starts, 4 * 0.9**6, atol=0.05)
    assert (result.evaluate(KEY, 20) == 4).all()
    assert (jsarsa.evaluate(agent, state, MAZE, KEY, 20) == 4).all()
    policy = result.policy()
    for cue in (0, 1):
        memory = None
        for obs in [cue, *[CORRIDOR] * 5, 3]:
            action, memory = policy(KEY, obs, memory=memory)
        assert action == cue
    with pytest.raises(TypeError, match="memory"):
        policy(KEY, 0)
    file = tmp_path / "run.npz"
    jsarsa.train(agent, MAZE, KEY, **size, checkpoint=file, callback=bool, callback_every=1000)
    assert_same_bits(jsarsa.train(agent, MAZE, KEY, **size, checkpoint=file).state, result.state)


def test_a_truncated_step_bootstraps_from_the_old_episodes_context():
    initial = np.arange(16 * 4, dtype="f").reshape(16, 4)
    agent = jsarsa.History(
        jsarsa.Sarsa(jsarsa.Table(0, initial=initial), jsarsa.Fixed([0, 0, 1, 0]), 1), 2
    )
    loop = jsarsa.Loop(agent, envs.TimeLimit(TMaze(), 2))
    _, log = jax.jit(lambda: loop.run(loop.init(KEY), 4, observations=True))()
    cues, worth = log.obs[::2, 0], initial[:, EAST].reshape(4, 4)
    np.testing.assert_array_equal(log.value[::2, 0], worth[cues, cues])
    np.testing.assert_array_equal((log.value + log.td_error)[1::2, 0], worth[CORRIDOR, CORRIDOR])


@pytest.mark.parametrize(
    ("space", "joined", "q"),
    [
        (Discrete((2, 3)), (6,), jsarsa.Table()),
        (Box(0, 1, ()), (3,), jsarsa.Linear(jsarsa.TileCoding(), 0.1)),
        (Box([0, -2], [1, 2]), (6,), jsarsa.Linear(jsarsa.Fourier(1), 0.1)),
        (Box(0, 1, (5, 5)), (5, 5, 3), Network(jsarsa.ConvNet())),
        (Box(0, 255, (6, 6, 2), "uint8"), (6, 6, 6), Network(jsarsa.ConvNet())),
        (Box(0, 1, (1, 5, 5)), (3, 5, 5), Network(jsarsa.ConvNet())),
        (Discrete(2), (3,), Network(SMALL)),
    ],
)
def test_history_joins_every_kind_of_observation_for_every_q(space, joined, q):
    agent = jsarsa.History(sarsa(q, credit=LambdaReturn(0.5, 2)), 3)
    spec = Spec(space, 2)
    assert agent.inner_spec(spec).obs.shape == joined
    state, old, new = agent.init(KEY, spec), spec.example(), spec.example() + 1
    steps = [Transition(old, 0, 0, new, 1), Transition(new, 1, 1, old, 0, terminated=True)]
    learned = jsarsa.replay(agent, state, steps).state
    context = agent.observe(state, agent.begin(state, old), 0, 0.0, new)
    assert context.memory.obs.sum() == new.size
    assert context.memory.obs.ravel()[-1] == 1
    assert agent.values(learned, context)[1] > agent.values(state, context)[1]


def test_a_memory_plays_in_gymnasiums_own_loop():
    agent = jsarsa.Normalized(sarsa(Network(SMALL), credit=LambdaReturn(), double=True))
    env, theirs = envs.from_gymnasium("CartPole-v1"), gymnasium.make("CartPole-v1")
    result = jsarsa.train(agent, env, KEY, steps=200, num_envs=2)
    policy, state, obs = result.policy(), result.run_state(), theirs.reset(seed=0)[0]
    context, memory, reward = agent.begin(state, obs), None, 0
    for _ in range(5):
        action, memory = policy(KEY, obs, memory=memory, reward=reward)
        assert type(action) is int
        chex.assert_trees_all_close(memory[0], context, atol=1e-5)
        obs, reward = theirs.step(action)[:2]
        context = agent.observe(state, context, action, reward, obs)
