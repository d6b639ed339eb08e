"""Memory and replay, each beside a plain Flax version."""

from functools import partial

import jax
import optax

import jsarsa
from experiments.accelerators.workloads import Catch
from experiments.benchmarks import with_flax
from experiments.benchmarks.rows import header, train, trained_row
from experiments.benchmarks.timing import in_alternation
from experiments.deep.agents import EXPLORING, LONG_RETURNS, dqn, recurrent
from experiments.deep.tasks import MemoryChain
from jsarsa import envs

KEY, PQN, POLE = jax.random.key(0), jsarsa.Greedy(corrected=False), envs.CartPole()
# Name: (agent, environment, num_envs, steps, runs).
PAIRS = {
    "MemoryChain, GRU of 256": (
        recurrent(256, LONG_RETURNS, 1e-3, (256,), target=PQN),
        MemoryChain(),
        32,
        102_400,
        1,
    ),
    "MemoryChain, GRU of 64, 4 runs": (
        recurrent(64, LONG_RETURNS, target=PQN),
        MemoryChain(),
        32,
        102_400,
        4,
    ),
    "DQN, CartPole": (dqn(), POLE, 4, 100_000, 1),
    "DQN, CartPole, 16 runs": (dqn(), POLE, 4, 20_000, 16),
    "DQN, images, a buffer of 160 MB": (dqn(jsarsa.ConvNet(), batch=32), Catch(), 4, 8_000, 1),
}


def beside_flax(agent, env, num_envs: int, steps: int, runs: int, **options) -> list[str]:
    peer = with_flax.recurrent_pqn if agent.has_memory else with_flax.dqn
    learn, score = (jax.jit(jax.vmap(f)) for f in peer(agent, env, num_envs, steps))
    keys, last = jax.random.split(KEY, runs), {}

    def ours():
        last["ours"] = train(agent, env, runs, steps=steps, num_envs=num_envs, **options)

    def theirs():
        last["theirs"] = jax.block_until_ready(learn(keys))[0]

    first, later = in_alternation(ours, theirs, turns=3)
    rates = [runs * steps / taken / 1e3 for taken in later]
    scores = last["ours"].evaluate(KEY).mean(), score(last["theirs"], keys).mean()
    pairs = (", ".join(f"{x:.3g}" for x in pair) for pair in (first, scores))
    return [*(f"{rate:,.1f}" for rate in rates), f"{rates[0] / rates[1]:.2f}", *pairs]


def memory_and_replay() -> None:
    print("\n| Thousand steps/s | jsarsa | Flax | Ratio | First call, s | Greedy return |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, arguments in PAIRS.items():
        print(f"| {name} | {' | '.join(beside_flax(*arguments))} |", flush=True)


def deep_parts() -> None:
    header("Parts of a deep agent")
    plain = jsarsa.Sarsa(jsarsa.Network(), EXPLORING, credit=jsarsa.LambdaReturn())
    same = jsarsa.StatefulModel(
        lambda key, obs: (jsarsa.MLP().initialize(key, POLE.spec), ()),
        lambda w, state, obs, key: (jax.vmap(lambda x: jsarsa.MLP()(w, x, POLE.spec))(obs), state),
    )
    row = partial(trained_row, env=POLE, runs=2, steps=32_000, num_envs=32)
    row("`LambdaReturn()`", plain)
    row("`History`", jsarsa.History(plain))
    row("An ε for each environment", plain.replace(policy=jsarsa.EpsilonGreedy([0.01, 0.1])))
    row("Huber's loss", plain.replace(q=jsarsa.Network(loss=optax.huber_loss)))
    row("An auxiliary loss", plain.replace(q=jsarsa.Network(auxiliary=_first_layers_output)))
    row("`StatefulModel`", plain.replace(q=jsarsa.Network(same)))
    row("`default_agent`", jsarsa.default_agent(POLE))
    for capacity in (1000, 1_000_000):
        dyna = plain.replace(q=jsarsa.Table(), credit=jsarsa.ExperienceReplay(capacity, 1, 5))
        trained_row(
            f"Dyna on the cliff, capacity {capacity:,}", dyna, envs.CliffWalking(), 2, 500_000
        )


def _first_layers_output(weights, t):
    return ((t.next_obs @ weights[0]["kernel"]) ** 2).mean()
