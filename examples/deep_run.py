"""Five deep runs that are killed half-way and resumed. The best is exported to plain JAX.

It needs `pip install gymnasium flatbuffers`; JAX serializes its exports with the latter.
"""

import os
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium
import jax

import jsarsa

STEPS = 480 * 1024
agent = jsarsa.Normalized(
    jsarsa.Sarsa(
        jsarsa.Network(step_size=jsarsa.LinearSchedule(3e-3, 0, STEPS), max_gradient_norm=10),
        jsarsa.EpsilonGreedy(jsarsa.LinearSchedule(1, 0.05, STEPS / 5)),
        credit=jsarsa.LambdaReturn(0.65, 32, 8),
    ),
    observations=False,
)


def train(**options):
    env, key = jsarsa.envs.CartPole(), jax.random.key(0)
    return jsarsa.train(
        agent, env, key, steps=STEPS, runs=5, num_envs=32, checkpoint="run.npz", **options
    )


if sys.argv[1:] == ["doomed"]:
    train(
        checkpoint_seconds=0,
        callback_every=STEPS // 2,
        callback=lambda _: os.kill(os.getpid(), signal.SIGKILL),
    )
    sys.exit()  # Reached only if an earlier run has already finished.
subprocess.run([sys.executable, __file__, "doomed"], check=False)
result = train()  # The same call picks up from the checkpoint.
scores = result.evaluate(jax.random.key(1), episodes=20).mean(1)
print("greedy returns:", scores)

key, policy = jax.random.PRNGKey(0), jax.jit(result.policy(scores.argmax()))
Path("policy.bin").write_bytes(
    jax.export.export(policy)(key, result.env.spec.example()).serialize()
)

exported = jax.jit(jax.export.deserialize(bytearray(Path("policy.bin").read_bytes())).call)
env, steps_balanced = gymnasium.make("CartPole-v1"), 0
for seed in range(10):
    obs, ended = env.reset(seed=seed)[0], [False]
    while not any(ended):
        obs, _, *ended, _ = env.step(int(exported(key, obs)))
        steps_balanced += 1
print(f"the exported policy balances Gymnasium's pole for {steps_balanced / 10} steps on average")
