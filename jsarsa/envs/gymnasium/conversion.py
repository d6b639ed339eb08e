"""Gymnasium environments: compiled from their tables where that is exact, else stepped."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jsarsa.core.extras import import_extra
from jsarsa.envs.finite import FiniteMDP
from jsarsa.envs.gymnasium.settings import wrappers_of

logger = logging.getLogger("jsarsa")


class Recipe(NamedTuple):
    """The call that made an environment, so that a sweep can vary its arguments."""

    arguments: dict[str, Any]

    def made(self, **changes: Any) -> Any:
        return from_gymnasium(**self.arguments | changes)

    @property
    def is_label(self) -> bool:
        """Whether its text tells the environment, as that of a bare function may not."""
        return isinstance(self.arguments["env"], str) or len(self.arguments) > 3

    def __str__(self) -> str:
        usual = {"env": self.arguments["env"], "mask": False, "compile": True}
        given = [f"{k}={v}" for k, v in self.arguments.items() if k not in usual or usual[k] != v]
        source = self.arguments["env"]
        return getattr(source, "__name__", str(source)) + (f"({', '.join(given)})" if given else "")


def from_gymnasium(
    env: str | Callable[[], Any] | Any, *, mask: bool = False, compile: bool = True, **options: Any
) -> Any:
    """Convert a Gymnasium environment or vector environment with discrete actions.

    The result is a `FiniteMDP` if the environment's `P` table describes it exactly as wrapped.
    Otherwise the real environment is stepped on the host, and the result's `description` says
    why. The choice is also logged to the `jsarsa` logger.

    Args:
        env: An id, a function that makes the environment, or an instance. On the host, several
            runs or environments need an id or a function.
        mask: Obey `info["action_mask"]`, or else an `action_masks()` method.
        compile: Set to false to step the real environment in any case.
        **options: Passed to `gymnasium.make` with an id, as in `map_name="8x8"`, or to the
            function. A sweep can vary them, as `"env.map_name"`.

    Examples:
        >>> print(jsarsa.envs.from_gymnasium("FrozenLake-v1").spec)
        Spec(obs=Discrete(size=16), num_actions=4)
    """
    can_make = isinstance(env, str) or callable(env)
    if options and not can_make:
        raise TypeError(f"from_gymnasium takes {', '.join(options)} only with an id or a function")
    converted = _converted(env, mask, compile, options)
    if can_make:
        vars(converted)["recipe"] = Recipe({"env": env, "mask": mask, "compile": compile} | options)
    return converted


def _converted(env: Any, mask: bool, compile: bool, options: dict[str, Any]) -> Any:
    gymnasium = import_extra("gymnasium")
    from jsarsa.envs.gymnasium.host import GymnasiumHost

    kinds = (gymnasium.Env, gymnasium.vector.VectorEnv)
    make: Any = None
    if isinstance(env, str):
        make = partial(_make, gymnasium, env, options)
    elif callable(env) and not isinstance(env, kinds):
        make = partial(env, **options) if options else env
    instance = make() if make else env
    if not isinstance(instance, kinds):
        old = any(kind.__module__.startswith("gym.") for kind in type(instance).__mro__)
        raise TypeError(
            f"from_gymnasium needs an id, a factory or a gymnasium.Env, got {instance!r}"
            + "; it has the old Gym API, which the Shimmy package converts" * old
        )
    try:
        name = getattr(instance.spec, "id", type(instance.unwrapped).__name__)
        obstacle = _obstacle(instance, gymnasium) if compile else "compile is false"
        if obstacle is None:
            logger.info("%s is compiled from its transition table", name)
            return _compile(instance, gymnasium, mask)
        host = GymnasiumHost(instance, make, mask, name, obstacle)
        surprising = compile and hasattr(instance.unwrapped, "P")
        logger.log(logging.WARNING if surprising else logging.INFO, "%s", host.description)
        return host
    finally:
        if make:
            instance.close()


def _make(gymnasium: Any, name: str, options: dict[str, Any]) -> Any:
    try:
        return gymnasium.make(name, **options)
    except gymnasium.error.Error as error:
        raise ValueError(str(error)) from error


def _obstacle(env: Any, gymnasium: Any) -> str | None:
    """Return why the table cannot stand in for the environment, or None if it can."""
    inner = env.unwrapped
    if not hasattr(inner, "P"):
        return "it has no transition table"
    from gymnasium.envs import toy_text

    known = (toy_text.FrozenLakeEnv, toy_text.TaxiEnv, toy_text.CliffWalkingEnv)
    methods = [getattr(getattr(inner, name), "__func__", None) for name in ("step", "reset")]
    if not any(methods == [kind.step, kind.reset] for kind in known):
        return "its own step or reset may depart from its table"
    if getattr(inner, "fickle_passenger", False):
        return "the fickle passenger is not in its table"
    wrappers = gymnasium.wrappers
    harmless = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker)
    for wrapper in wrappers_of(env):
        if type(wrapper) not in harmless:
            return f"the {type(wrapper).__name__} wrapper is not in its table"
    return None


def _compile(env: Any, gymnasium: Any, mask: bool) -> FiniteMDP:
    inner = env.unwrapped
    if mask and not hasattr(inner, "action_mask"):
        raise ValueError("mask=True, but this environment gives no action_mask")
    # `env.spec` shows only the outermost limit, and none for an environment made by hand.
    timers = [one for one in wrappers_of(env) if type(one) is gymnasium.wrappers.TimeLimit]
    limits = [timer._max_episode_steps for timer in timers]  # noqa: SLF001
    return FiniteMDP.from_lists(
        inner.P,
        start=inner.initial_state_distrib,
        mask=np.array([inner.action_mask(s) for s in range(len(inner.P))]) if mask else None,
        time_limit=min(limits, default=None),
    )
