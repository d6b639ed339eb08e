"""Finding out what a job has to measure, beyond the curves that every job has."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsarsa._xla.digests import trace_digest
from jsarsa.core.batching import drop_axis, each
from jsarsa.core.environment import standardized
from jsarsa.core.names import signature_of
from jsarsa.core.settings import has_foreign_code
from jsarsa.execution.recorders import WINDOW_CURVES
from jsarsa.execution.stacking import StackedLoops
from jsarsa.host.link import Link
from jsarsa.loops.loop import Draws, LoopState, take_step

Metrics = Mapping[str, Callable[[Any, Any], Any]]
RESERVED = (
    *WINDOW_CURVES,
    *("diverged", "cut", "evaluation", "evaluation_cut", "evaluations", "evaluations_cut"),
    *("run", "step", "episode", "point", "evaluation_step"),
)
"""The names of a dataset's own variables and axes."""


@dataclasses.dataclass(frozen=True)
class Metric:
    """Two are equal if they compute the same, so that a new lambda compiles nothing."""

    name: str
    shape: tuple[int, ...]
    digest: str
    function: Callable[[Any, Any], Any] = dataclasses.field(compare=False)

    def __call__(self, agent: Any, state: Any) -> Array:
        return read(self.name, self.function, agent, state)


def read(name: str, function: Callable[[Any, Any], Any], agent: Any, state: Any) -> Array:
    try:
        value = function(agent, state)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise TypeError(
            f"the metric {name!r} runs inside the compiled loop, so it must use jax.numpy, with "
            f"no float(), `if` or NumPy on its values; a callback can. {str(error).splitlines()[0]}"
        ) from error
    if not isinstance(value, jax.Array | np.ndarray | np.number | np.bool_ | int | float):
        raise TypeError(f"the metric {name!r} must return a number or an array, got {value!r}")
    return jnp.asarray(value, jnp.float32)


def check_metrics(metrics: Any) -> Metrics | None:
    if metrics is None:
        return None
    usage = 'metrics must be like {"name": lambda agent, state: ...}'
    if not isinstance(metrics, Mapping):
        raise TypeError(f"{usage}, got {metrics!r}")
    for name, function in metrics.items():
        if not (isinstance(name, str) and name and callable(function)):
            raise TypeError(f"{usage}, but it has {name!r}: {function!r}")
        try:
            signature_of(function).bind("agent", "state")
        except TypeError as error:
            raise TypeError(f"the metric {name!r} must take (agent, state): {error}") from None
    return dict(sorted(metrics.items()))


def traced_metrics(metrics: Metrics, loops: StackedLoops, like: LoopState) -> tuple[Metric, ...]:
    def traced(name: str, function: Callable[[Any, Any], Any]) -> Metric:
        def value(loops: StackedLoops, setting: Array, state: Any) -> Array:
            return read(name, function, loops.at(setting).agent, state)

        arguments = loops, np.int32(0), like.agent
        with jax.disable_jit(False):
            shape = jax.eval_shape(value, *arguments).shape
        return Metric(name, shape, trace_digest(value, *arguments), function)

    return tuple(map(traced, metrics, metrics.values(), strict=True))


def logged_numbers(
    loop: Any, loops: StackedLoops, like: LoopState, *, asked: bool
) -> tuple[str, ...]:
    """Return the names of the single numbers in a step's `info`.

    A gradient's norm can double the time of a step, so it is kept only if metrics are `asked` for.
    """
    with jax.disable_jit(False):
        whole = asked or has_foreign_code(loop.agent)
        info = (_info if whole else _shown_info).eval_shape(loops, np.int32(0), like)
    single = [name for name, column in info.items() if column.ndim == 1]
    return tuple(name for name in single if asked or name.rpartition(".")[2] != "gradient_norm")


@jax.jit
def _shown_info(loops: StackedLoops, setting: Array, state: LoopState) -> dict[str, Array]:
    """As `_info`, for the environment alone, which is quicker to trace."""
    if isinstance((loop := loops.at(setting)).env, Link):
        return {}

    def shown(world: Any) -> dict[str, Array]:
        timestep = loop.env.step(jax.random.key(0), world, jnp.int32(0))[1]
        return standardized(timestep, loop.env.spec).info or {}

    return each(shown, state.env)


@jax.jit
def _info(loops: StackedLoops, setting: Array, state: LoopState) -> dict[str, Array]:
    draws = drop_axis(Draws.ahead(state.stream, 1))
    return take_step(loops.at(setting), state, draws, None)[1].info


def check_names(metrics: Metrics, numbers: tuple[str, ...], taken: tuple[str, ...] = ()) -> None:
    for name in (*metrics, *numbers):
        if name in (*RESERVED, *taken) or (name in metrics and name in numbers):
            raise ValueError(
                f"a metric or a number in an info is called {name!r}, which is already the name "
                "of a curve or an axis; rename it"
            )
