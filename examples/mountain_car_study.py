"""Step size against λ on the mountain car: a heat map, and the winner run again."""

import jax

import jsarsa
from jsarsa import analysis

q = jsarsa.Linear(jsarsa.TileCoding(tilings=8, tiles=8), step_size=0.1)
agent = jsarsa.Sarsa(q, jsarsa.EpsilonGreedy(0), 1.0, credit=jsarsa.Traces(kind="replacing"))
grid = {"q.step_size": [0.025, 0.05, 0.1, 0.15], "credit.lambda": [0.0, 0.6, 0.9, 0.96]}
study = agent, jsarsa.envs.MountainCar.textbook(), jax.random.key(0), grid

data = jsarsa.sweep(*study, episodes=50, runs=20)
analysis.heat_map(data, "q.step_size", "credit.lambda", "lengths").figure.savefig("study.png")

again = analysis.rerun_best(data, *study, episodes=50, runs=100)
fresh = analysis.summarize(again, "lengths", over_time=True)
print(
    f"α = {again['q.step_size']:g}, λ = {again['credit.lambda']:g}: "
    f"{fresh['low']:.0f} to {fresh['high']:.0f} steps"
)
