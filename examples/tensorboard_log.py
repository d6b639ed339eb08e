"""Curves sent to TensorBoard during training. It needs `pip install tensorboardX`.

Watch them with `tensorboard --logdir runs`.
"""

import jax
from tensorboardX import SummaryWriter

import jsarsa

env, key = jsarsa.envs.CartPole(), jax.random.key(0)
agent = jsarsa.Sarsa(jsarsa.Network(), jsarsa.EpsilonGreedy())
metrics = {"greedy": lambda agent, state: jsarsa.evaluate(agent, state, env, key, 4).mean()}


def log(result):
    for name, curve in {"returns": result.returns, **result.metrics}.items():
        writer.add_scalar(name, curve[:, -1].mean(), result.step)


with SummaryWriter("runs/cartpole") as writer:
    result = jsarsa.train(agent, env, key, steps=20_000, window=2000, metrics=metrics, callback=log)
