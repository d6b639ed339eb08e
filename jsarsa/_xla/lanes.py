"""How many runs to vectorize on one core of a CPU, and how many steps' random words."""

from jsarsa._xla.backend import KERNEL_BYTES, WHOLE_LOOPS

GROUP_BYTES = 2**23
"""The state that one CPU call works through."""
LIGHT_LANES = 32
"""The block for runs so small that all fit in the nearest cache. Their steps mostly wait for
their own reads, and more runs fill those waits."""
_NEAREST_CACHE = 2**15


def cpu_lanes(
    runs: int, array_bytes: list[int], num_envs: int, *, sparse: bool, linear: bool, even: bool
) -> int:
    """`array_bytes` holds the size of each array of one run. `even` runs all take as many steps."""
    if WHOLE_LOOPS and linear and not sparse and sum(array_bytes) >= 2048:
        return 1  # A pass over one run's weights already fills the vectors.
    size, sparse = sum(array_bytes), sparse and num_envs < 8
    light = sparse and even and LIGHT_LANES * size <= _NEAREST_CACHE
    if WHOLE_LOOPS and light and -runs % LIGHT_LANES < 16:
        return LIGHT_LANES
    if WHOLE_LOOPS and (sparse or max(array_bytes) < KERNEL_BYTES):
        # In one kernel, narrow blocks cost nothing extra; whole vectors are much the fastest.
        room = 16 * GROUP_BYTES if sparse else KERNEL_BYTES
        return next((n for n in (16, 8) if n * size < room and 2 * runs > n), 1)
    # Each operation is then a call of its own, which wide blocks share.
    widest = min(256 // num_envs, 16 * GROUP_BYTES // size) if num_envs < 128 else 1
    blocks = -(-runs // max(1, widest))
    return -(-runs // blocks)


def steps_ahead(lanes: int, *, sparse: bool) -> int:
    """Return for how many steps to draw at once. In one kernel, a block's runs fill the vectors."""
    return 256 if lanes == 1 else 1 if WHOLE_LOOPS and sparse and lanes >= 8 else 32
