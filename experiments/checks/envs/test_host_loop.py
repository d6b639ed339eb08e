"""Python environments inside the compiled loop: threads, halts and errors."""

import threading
from functools import partial

import chex
import gymnasium
import jax
import numpy as np
import pytest

import jsarsa
from jsarsa import envs
from jsarsa._xla import one_thread
from jsarsa._xla.backend import compiling_for
from jsarsa.host import line
from tests.helpers import KEY, assert_same_bits, sarsa

TILES = sarsa(jsarsa.Linear(jsarsa.TileCoding(), 0.05), credit=jsarsa.Traces(0.9))
NETWORK = sarsa(jsarsa.Network(jsarsa.MLP((32,))), credit=jsarsa.LambdaReturn(0.8, 8, 2))


class Watched(gymnasium.Wrapper):
    def __init__(self, watch, name="MountainCar-v0"):
        super().__init__(gymnasium.make(name, max_episode_steps=20))
        self.watch = watch

    def reset(self, **options):
        self.watch("reset")
        return super().reset(**options)

    def step(self, action):
        self.watch("step")
        return super().step(action)


@pytest.fixture
def handed_over(monkeypatch):
    steps, hand_over = [], line.Line._hand_over

    def watched(self, resets, message):
        steps.extend([] if resets else [None])
        hand_over(self, resets, message)

    monkeypatch.setattr(line.Line, "_hand_over", watched)
    return steps


def outcome(agent, env, **options):
    result = jsarsa.train(agent, env, KEY, **{"steps": 400, "window": 200} | options)
    return result.returns, result.td_error, result.reward_rate, result.state


@pytest.mark.parametrize(
    ("agent", "num_envs"), [(TILES, 1), (NETWORK, 4)], ids=["tiles", "network"]
)
def test_the_callers_thread_steps_and_halts_change_no_bit(
    agent, num_envs, handed_over, monkeypatch
):
    threads = set()
    env = envs.from_gymnasium(lambda: Watched(lambda _: threads.add(threading.get_ident())))
    usual = outcome(agent, env, num_envs=num_envs)
    assert not handed_over
    # Now every call seems to be past its deadline after a step, and then to be in another thread.
    with monkeypatch.context() as patch:
        patch.setattr(line, "monotonic", lambda: np.inf)
        assert_same_bits(outcome(agent, env, num_envs=num_envs), usual)
    calls = iter(range(10**9))
    monkeypatch.setattr(line, "get_ident", lambda: threading.get_ident() + (next(calls) == 70))
    assert_same_bits(outcome(agent, env, num_envs=num_envs), usual)
    assert handed_over
    assert threads == {threading.get_ident()}


def test_an_accelerators_way_to_call_the_host_gives_the_same_results():
    env = envs.from_gymnasium("Blackjack-v1")
    usual = outcome(sarsa(), env, runs=2)
    with compiling_for("gpu"):
        assert_same_bits(outcome(sarsa(), env, runs=2), usual)


@pytest.mark.parametrize("dense", [False, True])
def test_it_agrees_with_the_same_task_compiled(dense):
    """Nothing here is random but the actions, which come from the same stream."""
    constant = np.random.default_rng(0).normal(size=(48, 20)).astype(np.float32)
    features = jsarsa.FeatureFunction(lambda obs: jax.numpy.asarray(constant)[obs])
    agent = sarsa(jsarsa.Linear(features, 0.01) if dense else None, credit=jsarsa.NStep(3))
    make = partial(envs.from_gymnasium, "CliffWalking-v1", max_episode_steps=30)
    compiled, stepped = (outcome(agent, make(compile=it), num_envs=2) for it in (True, False))
    chex.assert_trees_all_close(stepped, compiled, rtol=1e-4 * dense, atol=1e-4 * dense)


def test_an_error_arrives_as_it_was_raised_with_the_environments_name():
    error, steps = KeyError("lost"), []

    def watch(what):
        steps.append(what)
        if len(steps) == 9:
            raise error

    env = envs.from_gymnasium(lambda: Watched(watch, "Blackjack-v1"))
    with pytest.raises(KeyError, match="in the environment Blackjack-v1") as caught:
        jsarsa.train(sarsa(), env, KEY, steps=400, window=200)
    assert (caught.value, len(steps)) == (error, 9)
    assert "watch" in [entry.name for entry in caught.traceback]


def test_episodes_are_not_played_past_their_number():
    seen = []
    env = envs.from_gymnasium(lambda: Watched(seen.append, "Blackjack-v1"))
    result = jsarsa.train(sarsa(), env, KEY, episodes=7)
    assert seen.count("step") == result.lengths.sum()


def test_a_loop_of_ones_own_under_jit_and_vmap():
    env = envs.from_gymnasium("Blackjack-v1")

    def play(copies, keys):
        loop = jsarsa.Loop(sarsa(), copies, 2)
        return jax.jit(jax.vmap(lambda key: loop.run(loop.init(key), 40)[1]))(keys)

    keys = jax.random.split(KEY, 3)
    with env.open(6) as copies:
        log = jax.device_get(play(copies, keys))
    assert set(log.returns[log.ended]) == {-1, 0, 1}
    with pytest.raises(jax.errors.JaxRuntimeError, match="the environment is closed"):
        jax.block_until_ready(play(copies, keys))
    with pytest.raises(ValueError, match="2 copies are open"), env.open(2) as copies:
        jax.block_until_ready(play(copies, keys))


def test_arguments_of_an_id_or_a_function_can_be_swept_with_one_compile(compiles):
    def make(limit=9):
        return gymnasium.make("CliffWalking-v1", max_episode_steps=limit)

    for source, name in (("CliffWalking-v1", "max_episode_steps"), (make, "limit")):
        env = envs.from_gymnasium(source, compile=False)
        data = jsarsa.sweep(sarsa(), env, KEY, {f"env.{name}": [2, 3, 4]}, episodes=2)
        assert data["lengths"].mean(["run", "episode"]).values.tolist() == [2, 3, 4]
    assert sum("advance_group" in event["fun_name"] for event in compiles) <= 1


def test_grouping_keeps_the_kernels_and_their_order_at_eight_to_a_computation():
    lines = [f"  %x{i + 1} = f32[] add(%x{i}, %x{i // 2})" for i in range(100)]
    ends = "  %x0 = f32[] parameter(0)", "  ROOT %out = (f32[]) tuple(%x100)\n}"
    module = "\n".join(["HloModule m\n\nENTRY %main {", ends[0], *lines, ends[1]])
    text = one_thread.grouped(module)
    assert [line for line in text.splitlines() if " add(" in line] == lines
    assert max(block.count(" add(") + block.count(" call(") for block in text.split("\n\n")) == 8
