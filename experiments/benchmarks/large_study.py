"""What a large study costs beyond its training, and how fast the tools around one are."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import jax

import jsarsa
from experiments.benchmarks.rows import header, row
from experiments.benchmarks.timing import seconds
from jsarsa import analysis
from jsarsa.cli.sources import read_source
from jsarsa.cli.study import Study

RUNS = 30_000


def large_study() -> None:
    """The training alone is `train` for each of the three settings, once it is compiled."""
    study, training = Study.build(read_source("cliff"), Path(), None), 0.0
    for target in study.sweep["target"]:
        train = partial(jsarsa.train, study.agent.replace(target=target), study.env, study.key)
        train(episodes=study.options["episodes"], runs=512)
        training += seconds(partial(train, episodes=study.options["episodes"], runs=RUNS))
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "jsarsa", "run", "cliff", "--set", f"runs={RUNS}"]
        whole = seconds(
            partial(subprocess.run, command, cwd=folder, check=True, capture_output=True)
        )
        size = sum(file.stat().st_size for file in Path(folder).rglob("*.*")) / 1e9
    print(
        f"\n`jsarsa run cliff --set runs={RUNS}` takes {whole:.1f} s, which is "
        f"{whole / training:.2f} times its training, and writes {size:.1f} GB"
    )


def records_and_comparisons() -> None:
    header("On the windy grid")
    env, key = jsarsa.envs.WindyGridWorld(), jax.random.key(0)
    agent = jsarsa.Sarsa(jsarsa.Table(0.5), jsarsa.EpsilonGreedy(), discount=1.0)
    result = jsarsa.train(agent, env, key, episodes=500)
    for episodes in (10, 100_000):
        row(
            f"`record`, {episodes:,} episodes",
            partial(result.record, key, episodes, greedy=False),
            len,
        )
    grid = {"q.step_size": [0.1, 0.3, 0.5, 0.7]}
    agents = {"a": (agent, grid), "b": (agent.replace(target=jsarsa.Expected()), grid)}
    compare = partial(analysis.compare, agents, env, key, steps=50_000, runs=100)
    row("`compare`, 2 agents x 4 settings x 100 runs", compare, 2 * 5 * 100 * 50_000)
