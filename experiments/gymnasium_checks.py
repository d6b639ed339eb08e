"""Agents against the real Gymnasium: python -m experiments.gymnasium_checks"""

import gymnasium
import jax
import numpy as np
from gymnasium.wrappers import TransformReward

import jsarsa
from experiments.presets import EVALUATION_KEY, KEY, trained
from experiments.reporting import check, mean_and_error
from jsarsa import envs


def play(policy, name: str, episodes: int) -> list[float]:
    env, returns, keys = (
        gymnasium.make(name),
        [],
        iter(np.array(jax.random.split(jax.random.PRNGKey(0), 10**6))),
    )
    for seed in range(episodes):
        obs, ended, earned = env.reset(seed=seed)[0], [False], 0.0
        while not any(ended):
            obs, reward, *ended, _ = env.step(int(policy(next(keys), obs)))
            earned += reward
        returns.append(earned)
    return returns


def earns_the_same(name: str, result, episodes: int, *, greedy: bool = True) -> None:
    ours, our_error = mean_and_error(result.evaluate(EVALUATION_KEY, 10 * episodes, greedy=greedy))
    theirs, error = mean_and_error(play(result.policy(greedy=greedy), name, episodes))
    line = f"{name}: compiled {ours:.3f} ± {our_error:.3f}, in Gymnasium {theirs:.3f} ± {error:.3f}"
    check(line, abs(ours - theirs) <= 3 * np.hypot(our_error, error))


def learns_on_the_host(name: str, source, agent, steps: int, episodes: int, goal: float) -> None:
    env = envs.from_gymnasium(source)
    result = jsarsa.train(agent, env, KEY, steps=steps, num_envs=16)
    mean, error = mean_and_error(result.evaluate(EVALUATION_KEY, episodes))
    check(f"{name} on the host: {mean:.3f} ± {error:.3f}, against a goal of {goal}", mean >= goal)


def expected_sarsa(step_size, epsilon, discount: float, initial: float = 0.0):
    table = jsarsa.Table(step_size, initial=initial)
    return jsarsa.Sarsa(table, jsarsa.EpsilonGreedy(epsilon), discount, jsarsa.Expected())


lake = expected_sarsa(0.1, 0.1, 0.99, initial=1)
earns_the_same("Taxi-v4", trained("taxi", 1), 2000)
earns_the_same(
    "FrozenLake-v1",
    jsarsa.train(lake, envs.from_gymnasium("FrozenLake-v1"), KEY, steps=10**6),
    2000,
)
cartpole = trained("cartpole", 1)
earns_the_same("CartPole-v1", cartpole, 50)
# A perfect score cannot show a difference, so compare a half-trained agent too.
novice = jsarsa.train(cartpole.agent, cartpole.env, KEY, steps=50_000, num_envs=32)
earns_the_same("CartPole-v1", novice, 500, greedy=False)

# Random play earns about -0.39, -770 and 0.14.
blackjack = expected_sarsa(jsarsa.VisitCount(), jsarsa.LinearSchedule(1, 0.05, 200_000), 1.0)
learns_on_the_host("Blackjack-v1", "Blackjack-v1", blackjack, 300_000, 30_000, -0.07)
taxi = expected_sarsa(0.3, jsarsa.LinearSchedule(0.1, 0, 400_000), 0.99)
learns_on_the_host(
    "The fickle Taxi",
    lambda: gymnasium.make("Taxi-v4", fickle_passenger=True),
    taxi,
    600_000,
    1000,
    4,
)
learns_on_the_host(
    "FrozenLake with rewards times 10",
    lambda: TransformReward(gymnasium.make("FrozenLake-v1"), lambda r: 10 * r),
    lake,
    400_000,
    1000,
    6.5,
)
