"""A Gymnasium environment that is stepped in Python."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from gymnasium.vector import AsyncVectorEnv, VectorEnv

from jsarsa.core.module import PyTree
from jsarsa.core.spec import Spec
from jsarsa.envs.gymnasium.actions import Actions
from jsarsa.envs.gymnasium.observations import as_shown, converted, described
from jsarsa.envs.gymnasium.settings import Settings, read_settings
from jsarsa.envs.gymnasium.singles import Singles
from jsarsa.envs.gymnasium.vectors import Vectors, is_envpool
from jsarsa.host.environment import HostEnvironment
from jsarsa.host.line import Copies
from jsarsa.host.messages import Reply


class GymnasiumHost(HostEnvironment):
    """A Gymnasium environment that is stepped in Python; made by `from_gymnasium`."""

    def __init__(
        self, instance: Any, make: Callable[[], Any] | None, mask: bool, name: str, reason: str
    ) -> None:
        self.is_vector = isinstance(instance, VectorEnv)
        prefix = "single_" if self.is_vector else ""
        self.actions = Actions(getattr(instance, prefix + "action_space"))
        self.space = getattr(instance, prefix + "observation_space")
        self.spec = Spec(described(self.space), len(self.actions.native))
        self.width = instance.num_envs if self.is_vector else 1
        inner, pooled = instance.unwrapped, is_envpool(instance)
        at_once = inner.config["batch_size"] if pooled else getattr(inner, "batch_size", 0)
        if (pooled or hasattr(inner, "recv")) and 0 < at_once < self.width:
            raise ValueError(f"{name} answers for only some copies in a step; leave out batch_size")
        arguments = inner.config if pooled else getattr(instance.spec, "kwargs", {})
        self.options = {"mask": mask, **arguments}
        self.instance, self.make, self.masked = None if make else instance, make, mask
        self.name, self.description = name, f"{name} is stepped on the host, because {reason}"
        self.in_use: set[int] = set()

    def __repr__(self) -> str:
        return f"<{self.description}>"

    def read_settings(self) -> Settings:
        def of_new_instance(make: Any) -> Settings:
            with closing(make()) as instance:
                return read_settings(instance, make)

        if self.make is None:
            inner = self.instance.unwrapped  # type: ignore[union-attr]
            if self.is_vector and hasattr(inner, "ale") and inner.spec is None:
                raise ValueError(
                    f"a checkpoint could not tell this {self.name} from one of another game: give "
                    "from_gymnasium a function that makes it, or use gymnasium.make_vec"
                )
            values, sources = read_settings(self.instance, None)
        else:  # What two instances differ in, such as the time, is not a setting.
            (values, sources), (others, _) = (of_new_instance(self.make) for _ in range(2))
            values = {name: text for name, text in values.items() if others.get(name) == text}
        options = {name: value for name, value in self.options.items() if name != "render_mode"}
        return {"options": options, "spec": self.spec, **values}, sources

    def wrap_policy(self, policy: Any) -> Any:
        def own(number: Any) -> Any:
            action = self.actions.native[int(number)]
            return action.copy() if action.ndim else int(action)

        def native(key: Any, obs: PyTree, mask: Any = None, **remembered: Any) -> Any:
            legal = None if mask is None else self.actions.legal(mask)
            found = policy(key, converted(self.space, obs), legal, **remembered)
            return (own(found[0]), found[1]) if remembered else own(found)

        return native

    def shown_obs(self, obs: PyTree) -> PyTree:
        """Return a batch of observations as the environment numbers them."""
        return as_shown(self.space, obs)

    def shown_actions(self) -> list[Any]:
        native = self.actions.native.tolist()
        return native if self.actions.native.ndim == 1 else list(map(str, native))

    def make_copies(self, reply: Reply, opened: ExitStack) -> Copies:
        copies = len(reply.reward)
        if copies % self.width or (self.make is None and (copies > self.width or self.in_use)):
            raise ValueError(
                f"this needs {copies} more copies of the environment, which comes {self.width} at "
                "a time: give from_gymnasium an id or a function that makes one environment"
            )
        made: list[Any]
        if self.make is None:  # The user's own instance is the user's to close.
            made = [self.instance]
        else:
            made = [opened.enter_context(_made(self.make)) for _ in range(copies // self.width)]
        for env in made:
            for inner in getattr(env.unwrapped, "envs", [env]) if self.is_vector else [env]:
                self._claim(getattr(inner, "unwrapped", inner), opened)
        return (Vectors if self.is_vector else Singles)(made, self.actions, reply)

    def _claim(self, env: Any, opened: ExitStack) -> None:
        if id(env) in self.in_use:
            raise ValueError(
                f"several copies of the environment are one and the same {type(env).__name__}, "
                "whose episodes they would mix up: the function must make a new one in each call"
            )
        self.in_use.add(id(env))
        opened.callback(self.in_use.discard, id(env))


@contextmanager
def _made(make: Callable[[], Any]) -> Iterator[Any]:
    with closing(make()) as env:
        try:
            yield env
        except BaseException as error:
            # After a signal, its own `close` would wait for workers that may hang.
            if isinstance(env.unwrapped, AsyncVectorEnv) and not isinstance(error, Exception):
                with warnings.catch_warnings(action="ignore"):
                    env.unwrapped.close(terminate=True)
            raise
