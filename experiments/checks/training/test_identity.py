"""A checkpoint is never served for another job."""

import dataclasses
import itertools
import shutil
import time
from functools import partial

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jsarsa
from jsarsa import envs, train
from jsarsa.core.settings import walk
from jsarsa.storage import identity
from jsarsa.studies.paths import changed
from tests.helpers import KEY, Scripted, assert_same_bits, bandit, corridor, sarsa

pytestmark = pytest.mark.usefixtures("lenient")
FALLING = jsarsa.LinearSchedule(0.5, 0.2, 9)


@dataclasses.dataclass(frozen=True)
class Call:
    agent: jsarsa.Agent
    env: object
    key: object = dataclasses.field(default_factory=lambda: KEY)
    steps: int = 16
    runs: int = 2
    num_envs: int = 2
    window: int = 4
    evaluate_every: int = 8
    evaluate_episodes: int = 1
    start: object = None
    checkpoint_seconds: float = 60.0
    progress: bool = False

    def __call__(self, path):
        result = train(**vars(self), checkpoint=path)
        return result.reward_rate, result.td_error, result.evaluations, result.evaluation_steps


def neighbors(value):
    """Give other values that the same argument might have."""
    if isinstance(value, bool):
        yield not value
    elif isinstance(value, int | float):
        yield from (value + 1 if type(value) is int else value * 0.999 or 0.001, None)
    elif isinstance(value, str):
        yield from {"replacing", "episodes", "tanh", value + "\n" + "." * value.find("\n")} - {
            value
        }
    elif isinstance(value, tuple):
        yield from (value[::-1], value * 2, ())
    elif isinstance(value, np.ndarray):
        yield from (value[::-1], value.ravel(), value.reshape(value.shape[::-1]))
    elif value is None:
        yield from (1, 64)
    elif isinstance(value, jax.Array):
        yield jax.random.key(1)
    yield from (jsarsa.Sampled(), jsarsa.Greedy(), jsarsa.OneStep(), jsarsa.Softmax(), optax.sgd)


def variants(call):
    for path, value in list(walk(call))[1:]:
        for other in neighbors(value):
            try:
                yield path, changed(call, {path: other})
            except ValueError, TypeError:  # There is no such job.
                continue


CALLS = {
    "table": Call(
        sarsa(
            jsarsa.Table(FALLING, initial=np.arange(24).reshape(6, 4)),
            target=jsarsa.Sigma(),
            credit=jsarsa.Traces(),
        ),
        envs.GridWorld("S..\n.HG", slip=0.1, time_limit=3),
    ),
    "actor-critic": Call(
        jsarsa.Normalized(
            jsarsa.ActorCritic(
                jsarsa.Network(jsarsa.MLP((2, 3))),
                jsarsa.Sarsa(
                    jsarsa.Linear(jsarsa.TileCoding(2, (2, 3), low=-1, high=1), 0.1),
                    discount=jsarsa.AverageReward(),
                    credit=jsarsa.LambdaReturn(0.5, 2, 2),
                ),
            )
        ),
        envs.MountainCar(time_limit=3),
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_change_of_any_one_argument_is_refused_or_changes_nothing(tmp_path, name):
    stored, refused = CALLS[name](tmp_path / "run.npz"), set()
    for number, (path, other) in enumerate(variants(CALLS[name])):
        try:
            served = other(tmp_path / "run.npz")
        except (ValueError, TypeError) as error:
            refused |= {path} if "does not match" in str(error) else set()
        else:
            np.testing.assert_equal(served, stored)
            np.testing.assert_equal(other(tmp_path / f"{number}.npz"), stored, err_msg=path)
    assert {"key", "steps", "window", "evaluate_every", "evaluate_episodes"} <= refused
    assert len(refused) > 25


def check_each_refuses_the_others(tmp_path, calls, message):
    """`calls` make equal jobs each time that they are called, but never the same objects."""
    calls[0](checkpoint=tmp_path / "run.npz")
    for call in calls[1:]:
        with pytest.raises(ValueError, match=f"does not match: .*{message}"):
            call(checkpoint=tmp_path / "run.npz")
    assert calls[0](checkpoint=tmp_path / "run.npz", callback=pytest.fail).returns.size


def with_optimizer(make, **options):
    agent = sarsa(jsarsa.Network(jsarsa.MLP(()), make()))
    return train(agent, bandit(1, 2), KEY, steps=4, **options)


OPTIMIZERS = [
    lambda: optax.adam(1e-2),
    lambda: optax.nadam(1e-2),
    lambda: optax.adam(1e-2, nesterov=True),
    lambda: optax.chain(optax.clip(1.0), optax.adam(1e-2)),
]


@pytest.mark.parametrize("new_jax", [False, True])
def test_optimizers_are_told_apart_by_what_they_do(tmp_path, monkeypatch, new_jax):
    if new_jax:  # Every trace then differs, and only the trials can be compared.
        numbers = map(str, itertools.count())
        monkeypatch.setattr(identity, "libraries", lambda: {"jax": next(numbers)})
        monkeypatch.setattr(identity, "digest", lambda data: next(numbers))
    calls = [partial(with_optimizer, make) for make in OPTIMIZERS]
    check_each_refuses_the_others(tmp_path, calls, r"agent\.q\.optimizer")


def test_an_edited_reward_is_noticed_even_where_no_trial_reaches_it(tmp_path):
    def call(late, **options):
        env = Scripted(lambda time, _: {"reward": jnp.where(time > 10**6, late, 0.0)})
        return train(sarsa(), env, KEY, steps=4, **options)

    check_each_refuses_the_others(tmp_path, [partial(call, 1.0), partial(call, 2.0)], "behind env")


def test_so_is_an_edited_policy(tmp_path):
    def call(chance, **options):
        class Mine(jsarsa.Policy):
            def probabilities(self, values, mask, obs, spec):
                return jnp.array([chance, 1 - chance])

        return train(jsarsa.Sarsa(jsarsa.Table(), Mine()), bandit(1, 2), KEY, steps=4, **options)

    check_each_refuses_the_others(tmp_path, [partial(call, 0.5), partial(call, 0.501)], "policy")


def test_evaluations_and_starts_are_part_of_a_job(tmp_path):
    call = partial(train, sarsa(), corridor(3), KEY, steps=4)
    check_each_refuses_the_others(
        tmp_path, [call, partial(call, evaluate_every=2)], "evaluate_every"
    )
    first, second = call(), call(steps=5)
    starts = [partial(call, start=start) for start in (first, second, first.state, None)]
    check_each_refuses_the_others(tmp_path / "started", starts, "start")


PRIZE = 1.0


class Counted(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, bonus=0):
        self.extra, self.made_at, self.history = bonus, time.time(), []

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        self.history.append(action)
        return 0, PRIZE + self.extra, self.time > 1, False, {}


class Edited(Counted):
    def step(self, action):
        return 0, 2.0, True, False, {}


def on_host(*source, **options):
    def call(**more):
        return train(sarsa(TILES), envs.from_gymnasium(*source, **options), KEY, steps=4, **more)

    return call


TILES, REWARD = jsarsa.Linear(jsarsa.TileCoding(), 0.1), gymnasium.wrappers.TransformReward


@pytest.mark.parametrize(
    "calls",
    [
        [on_host("MountainCar-v0", max_episode_steps=steps) for steps in (50, 200)],
        [on_host(Counted), on_host(partial(Counted, 1)), on_host(Edited)],
        [
            on_host(partial(gymnasium.make_vec, "MountainCar-v0", 2, "sync", max_episode_steps=n))
            for n in (50, 200)
        ],
        [on_host(Counted()), on_host(Counted(1))],
        [on_host(lambda x=x: REWARD(Counted(), lambda r: r * x)) for x in (1, 2)],
        [
            on_host(lambda: REWARD(Counted(), lambda r: sum([r, r, r][:1]))),
            on_host(lambda: REWARD(Counted(), lambda r: sum([r, r, r][:2]))),
        ],
    ],
)
def test_host_environments_are_told_apart(tmp_path, calls):
    check_each_refuses_the_others(tmp_path, calls, "env")


def test_so_is_a_global_that_a_host_environment_reads(tmp_path, monkeypatch):
    on_host(Counted)(checkpoint=tmp_path / "run.npz")
    monkeypatch.setitem(globals(), "PRIZE", 2.0)
    with pytest.raises(ValueError, match=r"other code or data behind env\."):
        on_host(Counted)(checkpoint=tmp_path / "run.npz")


def test_a_checkpoint_can_be_moved_and_read_with_no_lock(tmp_path):
    call = partial(train, sarsa(), corridor(3), KEY, steps=4)
    first = call(checkpoint=tmp_path / "a" / "run.npz")
    shutil.copy(tmp_path / "a" / "run.npz", tmp_path / "copy.npz")
    assert_same_bits(call(checkpoint=tmp_path / "copy.npz").state, first.state)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "copy.npz"]
