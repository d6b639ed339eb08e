"""The pictures of the README and of the page on comparisons."""

import shutil
import subprocess
import sys
import tempfile

import jax

import jsarsa
from experiments.reporting import GALLERY
from jsarsa import analysis

agent = jsarsa.Sarsa(jsarsa.Table(0.1, initial=1.0), jsarsa.EpsilonGreedy(0.1), discount=0.9)
job = agent, jsarsa.envs.GridWorld(), jax.random.key(0)
analysis.animate_learning(*job, GALLERY / "learning.gif", steps=20_000)

with tempfile.TemporaryDirectory() as folder:
    study = GALLERY.parents[1] / "examples/taxi_comparison.toml"
    subprocess.run([sys.executable, "-m", "jsarsa", "run", study, "--out", folder], check=True)
    shutil.copy(f"{folder}/curves.png", GALLERY / "taxi.png")
