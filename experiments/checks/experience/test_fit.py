"""Learning from logs, and what they say a policy is worth."""

import jax
import numpy as np
import pytest

import jsarsa
from experiments.offline.logs import exploring, gymnasium_log
from jsarsa import Experience, Fixed, Sarsa, Table, envs
from tests.helpers import KEY, assert_same_bits, random_trajectory, replayed

OTHER = Fixed([0.6, 0.3, 0.1])


@pytest.fixture(scope="module")
def walk():
    steps = random_trajectory(0)
    steps.terminated[-1] = True
    steps = steps._replace(probability=np.full(len(steps.action), 1 / 3))
    columns = {name: column for name, column in steps._asdict().items() if column is not None}
    return steps, Experience.from_columns(columns)


@pytest.fixture(scope="module")
def lake():
    env = envs.from_gymnasium("FrozenLake-v1")
    logging, other = (exploring(jsarsa.solve(env, 0.99), epsilon) for epsilon in (0.4, 0.1))
    log = Experience.from_columns(gymnasium_log("FrozenLake-v1", logging, 1500, 0), env.spec)
    return env, log, logging, other


@pytest.mark.parametrize(
    "parts",
    [
        {"credit": jsarsa.NStep(3)},
        {"credit": jsarsa.Traces(0.8), "policy": OTHER, "target": jsarsa.Retrace()},
    ],
    ids=["logged", "other"],
)
def test_an_epoch_is_the_agents_own_updates_over_the_rows(walk, parts):
    steps, log = walk
    agent = Sarsa(Table(0.3), discount=0.9, **parts)
    result = jsarsa.fit(agent, log, KEY, epochs=1, order="logged")
    expected = replayed(agent.replace(policy=OTHER), steps, 5, 3).values[-1]
    np.testing.assert_allclose(result.q_values()[0], expected, atol=1e-5)
    assert result.returns[0, 0] == pytest.approx(log.returns.mean(), abs=1e-5)


def test_a_fit_has_curves_and_metrics_and_resumes_only_on_its_own_log(walk, tmp_path):
    log, agent = walk[1], Sarsa(Table(0.1))
    options = {"epochs": 6, "metrics": {"size": lambda a, state: abs(a.weights(state)).sum()}}
    whole = jsarsa.fit(agent, log, KEY, **options)
    assert whole.td_error.shape == whole.metrics["size"].shape == (1, 6)
    assert whole.metrics["size"][0, -1] == pytest.approx(abs(whole.q_values()).sum())
    options["checkpoint"] = tmp_path / "fit.npz"
    assert jsarsa.fit(agent, log, KEY, callback=lambda _: True, **options).step == len(log)
    assert_same_bits(jsarsa.fit(agent, log, KEY, **options).q_values(), whole.q_values())
    edited = Experience(log.spec, log.transitions._replace(reward=-log.transitions.reward))
    with pytest.raises(ValueError, match="does not match"):
        jsarsa.fit(agent, edited, KEY, **options)
    with pytest.raises(TypeError, match="a log cannot be played"):
        whole.evaluate(KEY)


def test_both_policies_values_agree_with_the_solver(lake):
    env, log, *tables = lake
    logged, other = (
        jsarsa.estimate_value(jsarsa.default_agent(log, policy=policy), log, KEY, confidence=0.999)
        for policy in (None, Fixed(tables[1]))
    )
    exact = [jsarsa.expected_return(env, 0.99, policy=table) for table in tables]
    for estimate, value in ((logged, exact[0]), (other, exact[1]), (other - logged, np.ptp(exact))):
        assert estimate.low < value < estimate.high
        assert estimate.margin < 0.6 * value
        assert estimate.unseen == 0


def test_greedy_improves_on_the_log(lake):
    env, log, logging, _ = lake
    q = jsarsa.fit(jsarsa.default_agent(log, target=jsarsa.Greedy()), log, KEY).q_values()[0]
    found, logged = (
        jsarsa.expected_return(env, 0.99, policy=x) for x in (exploring(q, 0), logging)
    )
    assert found > 3 * logged


def one_step_log(obs, action, reward, **more):
    ends = np.ones(len(obs), bool)
    columns = {"obs": obs, "action": action, "reward": reward, "terminated": ends}
    return Experience.from_columns(columns | more)


def test_a_value_that_rests_on_unseen_pairs_is_no_estimate():
    log = one_step_log([0, 0, 0, 1] * 10, [0, 1, 1, 0] * 10, [-5.0] * 40)
    estimate = jsarsa.estimate_value(jsarsa.default_agent(log, policy=Fixed([0, 1])), log, KEY)
    assert estimate.unseen == 0.25
    assert np.isnan([estimate.value, estimate.low, estimate.high]).all()
    assert str(estimate) == "no estimate: the log never shows 25% of the policy's behaviour"
    greedy = jsarsa.fit(jsarsa.default_agent(log, target=jsarsa.Greedy()), log, KEY)
    assert greedy.q_values()[0, 1].argmax() == 0


def test_real_observations_are_valued_by_a_network_and_pooled_for_coverage():
    rng = np.random.default_rng(0)
    x = rng.uniform(100, 300, 4000)
    action = (x > 200) & (rng.random(4000) < 0.5)
    log = one_step_log(x, action.astype(int), np.where(action, x / 100, 1))

    def estimate(rule):
        agent = jsarsa.default_agent(log, policy=jsarsa.PolicyFunction(rule))
        return jsarsa.estimate_value(agent, log, KEY, epochs=20, resamples=2)

    assert estimate(lambda obs: obs > 250).value == pytest.approx(0.75 + 0.25 * 2.75, abs=0.05)
    assert estimate(lambda obs: obs < 150).unseen == pytest.approx(0.25, abs=0.03)


def test_what_a_log_cannot_serve_is_refused(walk):
    steps, log = walk
    bare = Experience(log.spec, log.transitions._replace(probability=None))
    with pytest.raises(ValueError, match="needs the probability of each logged action"):
        jsarsa.fit(Sarsa(Table(), OTHER, target=jsarsa.Retrace()), bare, KEY)
    with pytest.raises(TypeError, match="from_columns"):
        jsarsa.fit(Sarsa(Table()), steps._asdict(), KEY)
    with pytest.raises(ValueError, match="at least 10 episodes"):
        jsarsa.estimate_value(Sarsa(Table()), one_step_log([0], [0], [0]), KEY)
    real = one_step_log([0.5, 1.5], [0, 1], [0, 0])
    result = jsarsa.fit(Sarsa(jsarsa.Linear(jsarsa.TileCoding(), 0.1)), real, KEY, epochs=1)
    assert result.policy()(jax.random.key(1), 0.5) in (0, 1)
    with pytest.raises(ValueError, match="cannot act"):
        result.policy(greedy=False)


@pytest.mark.parametrize("order", ["logged", "shuffled"])
@pytest.mark.parametrize("num_envs", [1, 4])
def test_every_epochs_curves_are_the_logs_own(walk, order, num_envs):
    """Also where a place in the log starts in the middle of an episode."""
    log = walk[1]
    assert len(log) % num_envs == 0
    result = jsarsa.fit(Sarsa(Table()), log, KEY, epochs=2, order=order, num_envs=num_envs)
    np.testing.assert_allclose(result.returns, log.returns.mean(), atol=1e-5)
    np.testing.assert_allclose(result.lengths, log.lengths.mean(), atol=1e-5)
    np.testing.assert_allclose(result.reward_rate, log.transitions.reward.mean(), atol=1e-5)


@pytest.mark.parametrize("column", ["obs", "action", "next_obs", "next_action"])
def test_an_index_that_was_edited_out_of_range_is_not_clamped(walk, column):
    log = walk[1]
    wrong = np.where(np.arange(len(log)) % 8, getattr(log.transitions, column), 77)
    edited = Experience(log.spec, log.transitions._replace(**{column: wrong.astype(np.int32)}))
    target = jsarsa.Expected() if column != "next_action" else jsarsa.Sampled()
    policy = OTHER if column != "next_action" else None
    with pytest.warns(RuntimeWarning, match="diverged"):
        jsarsa.fit(Sarsa(Table(), policy, target=target), edited, KEY, epochs=1)


def test_a_logging_policy_that_is_only_known_by_its_actions_is_not_played():
    env, q = envs.MountainCar(time_limit=5), jsarsa.Linear(jsarsa.TileCoding(2, 2), 0.1)
    log = jsarsa.train(Sarsa(q, jsarsa.EpsilonGreedy()), env, KEY, steps=5).record(KEY, episodes=2)
    fitted = jsarsa.fit(Sarsa(q), log, KEY, epochs=1)
    assert (jsarsa.evaluate(fitted.agent, fitted.state, env, KEY, episodes=2) == -5).all()
    with pytest.raises(ValueError, match="cannot act"):
        jsarsa.evaluate(fitted.agent, fitted.state, env, KEY, greedy=False)
    with pytest.raises(ValueError, match="cannot act"):
        jsarsa.train(fitted.agent, env, KEY, steps=5)
