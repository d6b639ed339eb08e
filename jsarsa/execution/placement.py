"""Choosing the devices that a job runs on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import jax

from jsarsa._xla import costs
from jsarsa._xla.backend import chosen_device, jit_is_off, local_cpu, platform_of
from jsarsa.agents.frozen import Frozen
from jsarsa.agents.pooling import can_pool
from jsarsa.core.arrays import to_numpy, with_keys
from jsarsa.core.checks import check_key
from jsarsa.execution.layout import bytes_of, cores
from jsarsa.host.link import Link
from jsarsa.loops.loop import LoopState
from jsarsa.storage.layout import LEARNED, parts_of

Device = Any
"""What users may give as `device`: None, a platform's name, a device or a list of devices."""

_from_mesh: ContextVar[list[Any] | None] = ContextVar("from_mesh", default=None)


class Placement(NamedTuple):
    """Each run's environments are split among `shares` of the `devices`."""

    devices: tuple[Any, ...]
    shares: int = 1

    @property
    def platform(self) -> str:
        return platform_of(self.devices[0])

    @property
    def spans_processes(self) -> bool:
        return len({device.process_index for device in self.devices}) > 1

    @property
    def own_device(self) -> Any:
        """The first one that this process can use."""
        return _local(self.devices)[0]

    def __str__(self) -> str:
        copies = 1 if self.spans_processes else jax.process_count()
        kinds = Counter(device.device_kind for device in self.devices * copies)
        return ", ".join(f"{count} x {kind}".removeprefix("1 x ") for kind, count in kinds.items())


def check_device(device: Device) -> Device:
    """Return a user's `device` argument, with any list as a tuple."""
    if device is None or isinstance(device, jax.Device):
        return device
    if isinstance(device, str):
        try:
            jax.devices(name := device.strip().lower() or repr(device))
        except RuntimeError as error:
            raise ValueError(f"device={device!r} is not available: {error}") from None
        return name
    listed = tuple(device) if isinstance(device, Sequence) else ()
    if not (listed and all(isinstance(one, jax.Device) for one in listed)):
        raise TypeError(
            f'device must be "cpu", "gpu", "tpu", one of jax.devices() or a list of them, '
            f"got {device!r}"
        )
    if len(set(listed)) < len(listed) or len({one.platform for one in listed}) > 1:
        raise ValueError(f"device must list different devices of one platform, got {device!r}")
    return listed


def named_devices(device: Device) -> list[Any]:
    """Return those that `device`, `jax.set_mesh` or `jax.default_device` names; none by default."""
    if device is None:
        return _from_mesh.get() or ([chosen] if (chosen := chosen_device()) else [])
    if isinstance(device, str):
        return jax.devices(device)
    return list(device) if isinstance(device, tuple) else [device]


def place(loop: Any, state: LoopState, runs: int, device: Device) -> Placement:
    """Choose for `runs` runs of `loop`, each with the shapes of `state`."""
    named, seconds = named_devices(device), _cpu_seconds(loop, state)
    devices = named or jax.devices()
    # Users who list devices mean all of them. Otherwise a share must be worth its exchanges.
    least = 0 if isinstance(device, tuple) else costs.least_share(devices[0].platform)
    for shares in range(_most_shares(loop, runs, devices), 1, -1):
        in_all_processes = jax.process_count() == 1 or runs * shares == jax.device_count(
            devices[0].platform
        )
        if (
            seconds / shares >= least
            and in_all_processes
            and can_pool(loop.agent, loop.num_envs, shares)
        ):
            return Placement(tuple(devices[: runs * shares]), shares)
    if not (own := _local(devices)):
        raise ValueError(f"device names none of process {jax.process_index()}'s own devices")
    runs = -(-runs // jax.process_count())
    small = seconds * -(-runs // cores()) < costs.ACCELERATOR_STEP
    if not named and small and own[0].platform != "cpu":
        own = [cpu] if (cpu := local_cpu()) else own
    return Placement(tuple(own[: 1 if isinstance(loop.env, Link) else runs]))


def _local(devices: Sequence[Any]) -> list[Any]:
    return [device for device in devices if device.process_index == jax.process_index()]


def _most_shares(loop: Any, runs: int, devices: list[Any]) -> int:
    learns_in_jax = not (isinstance(loop.env, Link) or isinstance(loop.agent, Frozen))
    return len(devices) // runs if learns_in_jax and not jit_is_off() else 1


def _cpu_seconds(loop: Any, state: LoopState) -> float:
    """Estimate one batch of one run."""
    parts = [] if loop.agent.sparse else parts_of(state.agent)
    dense = bytes_of([part.value for part in parts if part.role == LEARNED])
    world = bytes_of((state.env, state.episode.obs)) // loop.num_envs
    return loop.num_envs * costs.cpu_seconds(dense, world)


@contextmanager
def outside_any_mesh() -> Iterator[None]:
    """Keep the devices of a caller's `jax.set_mesh`, but not its axes: runs have their own."""
    if (mesh := jax.sharding.get_mesh()).empty:
        yield
        return
    token = _from_mesh.set(list(mesh.devices.flat))
    try:
        with jax.set_mesh(None):
            yield
    finally:
        _from_mesh.reset(token)


def own_key(key: Any) -> jax.Array:
    """Return a user's key, checked, and free of the devices that it was made on."""
    return with_keys(to_numpy(check_key(key)), key)
