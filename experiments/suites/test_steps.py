"""Each suite's episodes in jsarsa's loop, step by step beside the suite's own calls."""

import jax
import numpy as np
import pytest

import jsarsa
from experiments.suites import tasks
from jsarsa import envs
from jsarsa.loops.loop import Draws
from tests.helpers import KEY, sarsa

pytestmark = [pytest.mark.usefixtures("lenient"), pytest.mark.filterwarnings("ignore")]
RANDOM = sarsa(jsarsa.Network(jsarsa.MLP(())), 1.0)


def compared(task, steps, num_envs=3):
    """Return the lengths of the episodes that terminated, and of those that were truncated."""
    loop = jsarsa.Loop(RANDOM, task.env, num_envs)
    start = jax.jit(loop.init)(KEY)
    log = jax.device_get(
        jax.jit(lambda x: loop.run(x, steps * num_envs, observations=True))(start)[1]
    )
    draws, reset, step = Draws.ahead(start.stream, steps), jax.jit(task.reset), jax.jit(task.step)
    step_keys, reset_keys = np.stack(draws.step, -1), np.stack(draws.reset, -1)
    obs, after = (x["grid"] if isinstance(x, dict) else x for x in (log.obs, log.next_obs))
    for env in range(num_envs):
        state = start.env[0] if isinstance(task.env, envs.TimeLimit) else start.env
        state = jax.tree.map(lambda leaf, env=env: leaf[env], state)
        for t in range(steps - 1):
            state, seen, reward, ended = step(step_keys[t, env], state, log.action[t, env])
            np.testing.assert_allclose(after[t, env], seen, atol=1e-6)
            assert log.reward[t, env] == pytest.approx(float(reward), abs=1e-6)
            assert log.ended[t, env] == ended
            if ended:
                state, seen, *_ = reset(reset_keys[t, env])
            np.testing.assert_allclose(obs[t + 1, env], seen, atol=1e-6)
    return log.lengths[log.terminated], log.lengths[log.ended & ~log.terminated]


@pytest.mark.parametrize(
    ("task", "limit", "steps"),
    [
        (lambda: tasks.jumanji(time_limit=400), 400, 2000),
        (lambda: tasks.navix("Navix-Empty-Random-5x5-v0", max_steps=30), 30, 300),
        (lambda: tasks.xminigrid("MiniGrid-EmptyRandom-5x5", max_steps=30), 30, 300),
        (lambda: tasks.craftax(max_timesteps=160), 160, 700),
    ],
    ids=["jumanji", "navix", "xminigrid", "craftax"],
)
def test_episodes_that_terminate_and_that_reach_the_limit(task, limit, steps):
    terminated, truncated = compared(task(), steps)
    assert terminated.min() < limit
    assert set(truncated) == {limit}


def test_pgx_games_terminate_and_freeways_clock_truncates():
    for name, steps in (("minatar-breakout", 100), ("2048", 400)):
        terminated, truncated = compared(tasks.pgx(name), steps)
        assert terminated.size > 0 == truncated.size
    terminated, truncated = compared(tasks.pgx("minatar-freeway"), 2510, num_envs=1)
    assert (terminated.tolist(), truncated.tolist()) == ([], [2501])


def test_jumanjis_masks_bind_and_a_state_with_no_legal_move_goes_on():
    # Snake ends at an illegal move. With masks it ends only when trapped, or on a full board.
    env = envs.from_jumanji("Snake-v1", num_rows=3, num_cols=3)
    lengths = jsarsa.train(RANDOM, env, KEY, episodes=100).lengths
    assert lengths.min() > 4


@pytest.mark.parametrize("name", ["TSP-v1", "Tetris-v0", "Maze-v0"])
def test_jumanjis_other_kinds_of_spaces(name):
    envs.check_env(envs.from_jumanji(name), episodes=2, steps=120)


def test_what_would_hide_an_end_or_a_player_is_refused():
    import jumanji
    import xminigrid
    from jumanji.wrappers import AutoResetWrapper
    from xminigrid.wrappers import GymAutoResetWrapper

    grid, params = xminigrid.make("MiniGrid-Empty-5x5")
    for call, message in (
        (lambda: envs.from_jumanji("LevelBasedForaging-v0"), "for 2 players"),
        (lambda: envs.from_jumanji("JobShop-v0"), "the limit is"),
        (lambda: envs.from_jumanji(AutoResetWrapper(jumanji.make("Maze-v0"))), "leave out Auto"),
        (lambda: envs.from_xminigrid(GymAutoResetWrapper(grid), params), "leave out GymAuto"),
        (lambda: envs.from_xminigrid(grid), "needs the params"),
        (lambda: envs.from_navix(grid), "takes an id"),
    ):
        with pytest.raises((TypeError, ValueError), match=message):
            call()


def test_a_suites_job_resumes_from_its_checkpoint_and_no_other_does(tmp_path):
    def run(limit, **options):
        env = envs.from_navix("Navix-Empty-5x5-v0", max_steps=limit)
        return jsarsa.train(RANDOM, env, KEY, steps=40, checkpoint=tmp_path / "run.npz", **options)

    assert run(4, callback=lambda _: True, callback_every=10).step == 10
    assert np.nansum(run(4).lengths) == 40
    with pytest.raises(ValueError, match="max_steps"):
        run(5)
