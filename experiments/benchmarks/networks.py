"""Large networks, beside a plain Flax PQN and beside their matrix products alone."""

import math
from functools import partial

import jax
import jax.numpy as jnp

import jsarsa
from experiments.accelerators import peers
from experiments.benchmarks.rows import train
from experiments.benchmarks.timing import in_alternation
from experiments.benchmarks.workloads import sarsa
from jsarsa import envs

KEY, NUM_ENVS = jax.random.key(0), 128
STEPS = peers.CHUNK * NUM_ENVS


def pqn(model, minibatches: int, epochs: int):
    q = jsarsa.Network(model, step_size=1e-3, max_gradient_norm=10)
    credit = jsarsa.LambdaReturn(0.65, peers.ROLLOUT, minibatches, epochs)
    return sarsa(q, 0.1, 0.99, target=jsarsa.Greedy(corrected=False), credit=credit)


def _passes(shapes: list[tuple[int, int, int]], count: int):
    """Return a call that makes `count` products of each shape, from operands as they suit best."""

    def again(carry, _):
        # Each pass changes one number of an operand, or XLA would make the products only once.
        pairs = zip(*carry, strict=True)
        operands = [(a.at[0, 0].set(jnp.tanh(made[0, 0])), b) for (a, b), made in pairs]
        return (operands, jax.lax.optimization_barrier([a @ b for a, b in operands])), None

    def repeated(operands):
        made = [jnp.zeros((len(a), b.shape[1])) for a, b in operands]
        return jax.lax.scan(again, (operands, made), length=count)[0][1]

    draw = partial(jax.random.normal, KEY)
    return partial(jax.jit(repeated), [(draw((m, k)), draw((k, n))) for m, k, n in shapes])


def products(agent, env):
    """Return a call that makes the products of `STEPS` steps, and nothing else."""
    model, rule = agent.q.model, agent.credit
    kernels = [layer["kernel"].shape for layer in jax.eval_shape(model.initialize, KEY, env.spec)]
    windows = [1] * len(kernels)
    if isinstance(model, jsarsa.ConvNet):
        windows[0] = math.prod(side - model.kernel + 1 for side in env.spec.obs.shape[:2])
    batch = rule.rollout * NUM_ENVS // rule.minibatches

    def forward(rows: int) -> list[tuple[int, int, int]]:
        return [(rows * n, *kernel) for n, kernel in zip(windows, kernels, strict=True)]

    to_weights = [(k, m, n) for m, k, n in forward(batch)]
    to_inputs = [(m, n, k) for m, k, n in forward(batch)[1:]]
    acting = _passes(forward(NUM_ENVS), peers.CHUNK)
    fitting = _passes(forward(batch) + to_weights + to_inputs, STEPS * rule.epochs // batch)
    return lambda: jax.block_until_ready((acting(), fitting()))


def large_networks() -> None:
    print("\n| Thousand steps/s | jsarsa | Flax PQN | Products alone | First call, s |")
    print("|---|--:|--:|--:|--:|")
    minatar = pqn(jsarsa.ConvNet(), 32, 2)
    for name, agent, env in (
        ("MinAtar's Breakout", minatar, envs.from_pgx("minatar-breakout")),
        ("MinAtar's Seaquest", minatar, envs.from_pgx("minatar-seaquest")),
        ("Acrobot, 512 x 512", pqn(jsarsa.MLP((512, 512)), 16, 1), envs.Acrobot()),
    ):
        start, advance = map(jax.jit, peers.pqn(agent, env, NUM_ENVS))
        first, taken = in_alternation(
            partial(train, agent, env, 1, steps=STEPS, num_envs=NUM_ENVS),
            lambda start=start, advance=advance: jax.block_until_ready(advance(start(KEY))),
            products(agent, env),
            turns=3,
        )
        ours, *others = (STEPS / seconds / 1e3 for seconds in taken)
        cells = " | ".join(f"{rate:.3g} ({ours / rate:.2f}x)" for rate in others)
        print(f"| {name} | {ours:.3g} | {cells} | {first[0]:.1f}, {first[1]:.1f} |", flush=True)
