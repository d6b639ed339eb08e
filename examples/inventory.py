"""An inventory problem with illegal orders, learned by differential Sarsa and solved exactly."""

import jax
import numpy as np
from scipy.stats import poisson

import jsarsa

CAPACITY, MEAN_DEMAND = 8, 3
PRICE, UNIT_COST, DELIVERY_COST, STORAGE_COST = 4, 2, 2, 0.2

# Outcome k is a demand of k; the last stands for every demand that empties a full shelf.
stock, order, demand = np.indices((CAPACITY + 1,) * 3)
shelf = np.minimum(stock + order, CAPACITY)
sold = np.minimum(shelf, demand)
env = jsarsa.envs.FiniteMDP(
    next_state=shelf - sold,
    probability=np.where(
        demand < CAPACITY, poisson.pmf(demand, MEAN_DEMAND), poisson.sf(CAPACITY - 1, MEAN_DEMAND)
    ),
    reward=PRICE * sold - UNIT_COST * order - DELIVERY_COST * (order > 0) - STORAGE_COST * shelf,
    mask=(stock + order)[..., 0] <= CAPACITY,
)

q = jsarsa.Table(jsarsa.ExponentialSchedule(0.1, 0.001, 2_000_000))
agent = jsarsa.Sarsa(q, jsarsa.EpsilonGreedy(0.1), jsarsa.AverageReward(0.001), jsarsa.Expected())
result = jsarsa.train(agent, env, jax.random.key(0), steps=3_000_000, runs=2)

earned = result.reward_rate[:, -30:].mean()
best = jsarsa.expected_return(env, jsarsa.AverageReward(), epsilon=0.1)
print(f"earned {earned:.3f} a day; the best ε-greedy policy earns {best:.3f}")
print("learned orders:", np.where(env.mask, result.q_values()[0], -np.inf).argmax(1))
print("optimal orders:", np.nanargmax(jsarsa.solve(env, jsarsa.AverageReward()), axis=1))
