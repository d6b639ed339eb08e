"""The base of every configured object: a frozen dataclass that is also a pytree."""

import dataclasses
from abc import ABC
from collections.abc import Iterable
from typing import Any, ClassVar, Literal, Self, dataclass_transform

import jax

from jsarsa.core.names import suggesting_keywords

type PyTree = Any
type Number = Any
"""A float as users give it, a traced scalar inside a program, or a schedule where allowed."""


def static(default: Any = dataclasses.MISSING) -> Any:
    """Declare a field that shapes the program: it must be hashable, and a new value recompiles.

    Examples:
        >>> class Sized(jsarsa.OneStep):
        ...     rate: float = 0.5
        ...     size: int = jsarsa.static(8)
        >>> print(jax.tree.leaves(Sized()))
        [0.5]
    """
    return dataclasses.field(default=default, metadata={"static": True})


def derived(*, init: Literal[False] = False) -> Any:
    """Declare a field that `__post_init__` computes from the others."""
    return dataclasses.field(init=init, repr=False)


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(derived,))
class Module(ABC):  # noqa: B024
    """Base class of agents, their parts and environments.

    A subclass is a frozen dataclass and a pytree. Its fields are leaves, which can be traced
    and swept without a new compile, unless they are declared with `static`. One that
    lacks an abstract method cannot be made.
    """

    _settings_of_parts: ClassVar[tuple[str, ...]] = ()
    """Paths to suggest to someone who gives a part's setting to the whole."""
    _filled_in: ClassVar[tuple[str, ...]] = ()
    """Fields that `__post_init__` chooses if they are None."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        own_constructor = "__init__" in vars(cls)
        dataclasses.dataclass(frozen=True, eq=False)(cls)
        if not own_constructor:
            cls.__init__ = suggesting_keywords(cls.__init__, cls._settings_of_parts)  # type: ignore[method-assign]
        _register(cls)

    def __post_init__(self) -> None:
        for field in fields(self):
            if check := field.metadata.get("check"):
                label = f"{type(self).__name__}: {field.name}"
                self._set(**{field.name: check(label, getattr(self, field.name))})

    def _set(self, **values: Any) -> None:
        """Fill in fields during construction."""
        vars(self).update(values)

    def replace(self, **changes: Any) -> Self:
        """Return a checked copy with some fields changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]


def fields(module: Any) -> list[dataclasses.Field[Any]]:
    """Return the fields that the constructor takes."""
    return [field for field in dataclasses.fields(module) if field.init]


def is_built_in(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == "jsarsa"


def replaced_code(kind: type, base: type) -> set[str]:
    """Return the methods of `base` that users' classes replace on the way down to `kind`."""
    return {
        name
        for between in kind.__mro__[: kind.__mro__.index(base)]
        if not is_built_in(between)
        for name, member in vars(between).items()
        if hasattr(base, name) and not name.startswith("__")
        if callable(member) or isinstance(member, property)
    }


def replaces(module: Any, base: type, *methods: str) -> bool:
    """Return whether `module` has its own version of any of these `methods` of `base`."""
    return any(getattr(type(module), name) is not getattr(base, name) for name in methods)


def _register(cls: type[Any]) -> None:
    # Not `register_dataclass`: `jit` has been seen to confuse two classes registered with it.
    everything = dataclasses.fields(cls)
    fixed = [field.name for field in everything if field.metadata.get("static")]
    traced = [field.name for field in everything if field.name not in fixed]
    keys = [jax.tree_util.GetAttrKey(name) for name in traced]

    def flatten(module: Any) -> tuple[list[Any], tuple[Any, ...]]:
        values = vars(module)
        return [values[name] for name in traced], tuple(values[name] for name in fixed)

    def flatten_with_keys(module: Any) -> tuple[list[Any], tuple[Any, ...]]:
        children, statics = flatten(module)
        return list(zip(keys, children, strict=True)), statics

    def unflatten(statics: tuple[Any, ...], children: Iterable[Any]) -> Any:
        module = object.__new__(cls)  # No checks: JAX unflattens placeholders too.
        vars(module).update(zip([*fixed, *traced], [*statics, *children], strict=True))
        return module

    jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)
