"""Rough costs of a step, by which a job is placed.

The CPU's are fitted to docs/speed.md. The accelerator's is an estimate from its launches.
"""

ACCELERATOR_STEP = 40e-6
"""The seconds that a step takes there, however little it does."""


def cpu_seconds(dense_bytes: int, environment_bytes: int) -> float:
    """Estimate a transition on one core, from the dense weights and the environment's state."""
    return 20e-9 + 20e-12 * dense_bytes + 250e-12 * environment_bytes


def least_share(platform: str) -> float:
    """Return the work, in `cpu_seconds`, that pays for a step's exchange between devices."""
    return 1e-3 if platform == "cpu" else 50e-3
