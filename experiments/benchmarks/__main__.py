"""python -m experiments.benchmarks [SECTION ...], with the names of functions in `SECTIONS`."""

import os
import sys

import jax

from experiments.benchmarks import (
    breadth,
    deep,
    features,
    host,
    interfaces,
    large_study,
    networks,
    offline,
    peers,
)

SECTIONS = (
    peers.rates,
    peers.time_to_solve,
    networks.large_networks,
    features.by_interface,
    breadth.agents,
    breadth.sizes,
    breadth.environments,
    deep.memory_and_replay,
    deep.deep_parts,
    offline.logs_and_swift,
    offline.resamples,
    interfaces.interfaces,
    interfaces.calls,
    interfaces.studies,
    large_study.large_study,
    large_study.records_and_comparisons,
    host.on_the_host,
)

if __name__ == "__main__":
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Child processes share a GPU.
    print(f"jax {jax.__version__} on {jax.devices()[0].device_kind}, {os.cpu_count()} cores\n")
    for section in SECTIONS:
        if section.__name__ in sys.argv[1:] or not sys.argv[1:]:
            section()
