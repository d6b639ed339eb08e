"""Deep Sarsa as it is usually written: PyTorch, Gymnasium and a Python loop."""

import gymnasium
import numpy as np
import torch
from torch import nn


def cartpole(steps: int, trace_decay: float) -> float:
    """Return the last error; 64 x 64 with LayerNorm and Adam, with traces if `trace_decay`."""
    torch.set_num_threads(1)  # Faster than more threads, at this size.

    def hidden(inputs: int) -> list[nn.Module]:
        return [nn.Linear(inputs, 64), nn.LayerNorm(64, elementwise_affine=False), nn.ReLU()]

    q, env = nn.Sequential(*hidden(4), *hidden(64), nn.Linear(64, 2)), gymnasium.make("CartPole-v1")
    optimizer, rng = torch.optim.Adam(q.parameters(), 1e-3), np.random.default_rng(0)
    traces = [torch.zeros_like(weight) for weight in q.parameters()]

    @torch.no_grad()
    def choose(obs: np.ndarray) -> tuple[int, float]:
        values = q(torch.from_numpy(obs))
        action = int(rng.integers(2) if rng.random() < 0.1 else values.argmax())
        return action, float(values[action])

    obs, action, decay = env.reset(seed=0)[0], 0, 0.0
    for _ in range(steps):
        next_obs, reward, terminated, truncated, _ = env.step(action)
        next_action, next_value = choose(next_obs)
        value = q(torch.from_numpy(obs))[action]
        error = reward + 0.99 * next_value * (not terminated) - value.item()
        optimizer.zero_grad()
        (value if trace_decay else -error * value).backward()
        if trace_decay:
            for weight, trace in zip(q.parameters(), traces, strict=True):
                torch.mul(trace.mul_(decay).add_(weight.grad), -error, out=weight.grad)
        optimizer.step()
        obs, action, decay = next_obs, next_action, 0.99 * trace_decay
        if terminated or truncated:
            obs, decay = env.reset()[0], 0.0
            action, _ = choose(obs)
    return error
