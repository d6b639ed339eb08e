"""The agents with a memory or a replay buffer that are checked and timed."""

import jsarsa

EXPLORING = jsarsa.EpsilonGreedy(jsarsa.LinearSchedule(1, 0.02, 0.1, unit="budget"))


def recurrent(size: int, credit, step_size=3e-3, hidden=(64,), **parts):
    model = jsarsa.Recurrent(size, encoder=jsarsa.MLP(hidden))
    q = jsarsa.Network(model, step_size=jsarsa.LinearSchedule(step_size, 0), max_gradient_norm=10)
    return jsarsa.Sarsa(q, EXPLORING, credit=credit, **parts)


def dqn(model=jsarsa.MLP(), **replay):  # noqa: B008
    credit = jsarsa.ExperienceReplay(**{"updates": 0.25, "target_period": 500} | replay)
    q = jsarsa.Network(model, max_gradient_norm=10)
    return jsarsa.Sarsa(q, EXPLORING, target=jsarsa.Greedy(), credit=credit)


LONG_RETURNS = jsarsa.LambdaReturn(0.95, rollout=128, minibatches=16, epochs=4)
