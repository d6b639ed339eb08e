"""What a large study costs beyond its training."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import jsarsa
from experiments.benchmarks.timing import seconds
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
