"""The one agent that these experiments train, with PQN's way of learning."""

import jsarsa


def batched(model, steps: int, step_size=1e-3, discount=0.99, epsilon=0.05, **credit):
    q = jsarsa.Network(
        model, step_size=jsarsa.LinearSchedule(step_size, 0, steps), max_gradient_norm=10
    )
    policy = jsarsa.EpsilonGreedy(jsarsa.LinearSchedule(1, epsilon, steps // 5))
    usual = {"lambda_": 0.8, "rollout": 16, "minibatches": 8, "epochs": 2}
    return jsarsa.Sarsa(q, policy, discount, credit=jsarsa.LambdaReturn(**usual | credit))
