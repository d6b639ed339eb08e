"""First guesses, schedules that span the budget, and an ε for each environment."""

import json

import jax
import numpy as np
import optax
import pytest

import jsarsa
from jsarsa import Box, Discrete, LinearSchedule, Spec, envs
from jsarsa.cli.sources import first_guess
from jsarsa.storage.description import describe
from jsarsa.studies.points import labelled_points
from tests.helpers import KEY, bandit, corridor, sarsa

FALLING = sarsa(epsilon=LinearSchedule(1, 0))
QUARTERS = [0.75, 0.5, 0.25, 0]


def epsilon(agent, state):
    return agent.epsilon(state)


def test_a_schedule_spans_each_calls_budget_with_no_new_compile(compiles):
    first = jsarsa.train(FALLING, corridor(4), KEY, steps=64, window=16, num_envs=2)
    compiles.clear()
    longer = jsarsa.train(FALLING, corridor(4), KEY, steps=640, window=160, num_envs=2)
    assert not compiles
    more = (
        jsarsa.train(FALLING, corridor(4), KEY, steps=32, window=8, start=x)
        for x in (first, first.state)
    )
    for result in (first, longer, *more):
        np.testing.assert_allclose(result.epsilon[0], QUARTERS, atol=1e-6)


def test_a_share_of_a_budget_of_episodes():
    agent = sarsa(epsilon=LinearSchedule(1, 0, 0.5, unit="budget"))
    result = jsarsa.train(agent, corridor(3), KEY, episodes=8, metrics={"rate": epsilon})
    np.testing.assert_allclose(result.metrics["rate"][0], [*QUARTERS, 0, 0, 0, 0], atol=1e-6)
    with pytest.raises(ValueError, match=r"share of the budget must be a number in \(0, 1\]"):
        LinearSchedule(1, 0, 1000, unit="budget")


@pytest.mark.filterwarnings("ignore:a host environment's state")
@pytest.mark.parametrize("compiled", [True, False])
def test_a_resumed_job_goes_on_in_its_budget(tmp_path, compiled):
    env = envs.from_gymnasium("FrozenLake-v1", compile=compiled)
    options = {"steps": 64, "window": 16, "checkpoint": tmp_path / "run.npz"}
    jsarsa.train(FALLING, env, KEY, **options, callback=bool)
    np.testing.assert_allclose(jsarsa.train(FALLING, env, KEY, **options).epsilon[0], QUARTERS)


def test_your_own_loop_is_told_its_budget():
    loop = jsarsa.Loop(FALLING, corridor(4))
    with pytest.raises(ValueError, match=r"loop.init\(key, steps="):
        loop.init(KEY)
    assert FALLING.epsilon(loop.run(loop.init(KEY, steps=8), 2)[0].agent) == 0.75


def test_with_no_budget_a_networks_step_size_is_a_thousandth():
    loop = jsarsa.Loop(sarsa(jsarsa.Network(jsarsa.MLP(()))), bandit(1, 1))
    state = loop.init(KEY)
    before, after = (loop.agent.weights(x.agent)[0]["bias"] for x in (state, loop.run(state, 1)[0]))
    assert abs(after - before).max() == pytest.approx(0.001, rel=1e-3)  # As Adam's first step is.


@pytest.mark.parametrize("num_envs", [1, 3, 37, 128, 1000])
def test_more_environments_never_mean_fewer_updates(num_envs):
    rollout, minibatches, _ = jsarsa.LambdaReturn().sizes(jsarsa.Network(), num_envs)
    assert rollout * num_envs / minibatches in range(8, 33)


def test_each_environment_explores_and_bootstraps_by_its_own_epsilon():
    rates = np.array([0, 0.4, 1])
    agent = sarsa(jsarsa.Table(0, initial=[[0, 10]] * 2), rates, target=jsarsa.Expected())
    loop = jsarsa.Loop(jsarsa.Normalized(agent, rewards=False), corridor(2), 6)
    _, log = jax.jit(lambda: loop.run(loop.init(KEY), 6 * 4000))()
    np.testing.assert_allclose(1 - np.mean(log.action, 0, "f"), np.tile(rates / 2, 2), atol=0.03)
    np.testing.assert_allclose((log.td_error + log.value)[0], np.tile(9 - 5 * rates, 2))
    assert agent.epsilon(agent.init(KEY, loop.env.spec)) == pytest.approx(rates.mean())
    with pytest.raises(ValueError, match=r"epsilon has 3 numbers.*got 4"):
        jsarsa.train(agent, corridor(2), KEY, steps=8, num_envs=4)
    with pytest.raises(ValueError, match="epsilon must be a number in"):
        jsarsa.EpsilonGreedy([0.1, 2])


@pytest.mark.parametrize(
    ("obs", "kind"),
    [
        ((Discrete(32), Discrete(11)), "Table"),
        (Box(0, 3, (2,), "int32"), "Table"),
        (Discrete((100, 100, 100)), "MLP"),
        (Box(-1, 1, (2,)), "TileCoding"),
        (Box(-np.inf, np.inf, (2,)), "MLP"),
        ({"x": Box(-1, 1, ()), "kind": Discrete(3)}, "MLP"),
        (Box(0, 1, (4, 4)), "MLP"),
        (Box(0, 1, (6, 7, 12)), "ConvNet"),
        (Box(0, 255, (4, 84, 84), "uint8"), "512"),
        ({"view": Box(0, 255, (210, 160, 3), "uint8"), "fuel": Box(0, 1, (1,))}, "512"),
    ],
)
def test_the_default_agent_fits_the_spec_and_prints_as_code(obs, kind):
    agent = jsarsa.default_agent(spec := Spec(obs, 3))
    assert kind in str(agent)
    assert max(map(len, str(agent).splitlines())) <= 88
    assert describe(eval(str(agent), {"jsarsa": jsarsa, "optax": optax})) == describe(agent)
    values = jax.eval_shape(lambda: agent.values(agent.init(KEY, spec), spec.example()))
    assert values.shape == (3,)


def test_the_default_agent_needs_a_converted_environment():
    with pytest.raises(TypeError, match="from_gymnasium"):
        jsarsa.default_agent("Taxi-v4")


def test_the_command_takes_a_gymnasium_id(cli, tmp_path):
    assert json.loads(cli("run CliffWalking-v1 --json --set steps=200000"))[0]["greedy"] == -13
    (tmp_path / "own.toml").write_text(cli("show CartPole-v1"))
    cli("run own.toml --set steps=64 --set evaluate_episodes=1 --set inner.q.loss=huber_loss")
    assert "CartPole" in cli("run CartPol-v1", status=1)
    assert first_guess("FrozenLake-v1", ["env.map_name=8x8"])["env"]["map_name"] == "8x8"


def test_settings_that_were_left_out_stay_out_of_labels():
    values = [jsarsa.Network(), jsarsa.LambdaReturn(), jsarsa.LambdaReturn(epochs=1)]
    labels = labelled_points({"part": values})[2]["part"].tolist()
    assert labels == ["Network()", "LambdaReturn()", "LambdaReturn(epochs=1)"]


def test_an_experiment_file_takes_memory_replay_and_rates_as_people_type_them(cli, tmp_path):
    (tmp_path / "study.toml").write_text("""
        env = { type = "GridWorld", layout = "S.G", time_limit = 9 }
        train = { steps = 2000, num_envs = 2 }
        [agent]
        type = "history"
        length = 2
        inner.q = { type = "Table", step_size = { type = "LinearSchedule", start = 1, end = 0 } }
        inner.policy = { type = "EpsilonGreedy", epsilon = [0, 1] }
        inner.credit = { type = "ExperienceReplay", capacity = 1e3, batch = 1 }
    """)
    assert json.loads(cli("run study.toml --json"))[0]["greedy"] == 2


def test_a_checkpoint_knows_left_out_sizes_by_what_they_come_to(tmp_path):
    def train(*sizes):
        agent = sarsa(credit=jsarsa.LambdaReturn(0.9, *sizes))
        return jsarsa.train(agent, corridor(4), KEY, steps=64, checkpoint=tmp_path / "run.npz")

    np.testing.assert_array_equal(train(32, 8, 1).q_values(), train().q_values())
    with pytest.raises(ValueError, match=r'minibatches = "8", and this has "4"'):
        train(32, 4)
