"""Reading users' Python classes and functions, for environments that cannot be traced."""

import dis
import inspect
import site
import sys
from collections.abc import Iterator
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

_MUTATING = {"append", "appendleft", "extend", "insert", "pop", "remove", "clear", "update", "add"}


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _functions(kind: type) -> Iterator[FunctionType]:
    for member in (member for base in kind.__mro__ for member in vars(base).values()):
        member = getattr(member, "fget", None) or getattr(member, "__func__", member)
        if isinstance(member, FunctionType):
            yield member


class Variables:
    """Tells the settings of some classes from the variables that their methods change."""

    def __init__(self, kinds: list[type]) -> None:
        self.assigned: set[str] = set()
        self.maybe_mutated: set[str] = set()
        for function in (function for kind in kinds for function in _functions(kind)):
            self.note(function)

    def note(self, function: FunctionType) -> None:
        for code in _codes(function.__code__):
            steps = list(dis.get_instructions(code))
            building = function.__name__ == "__init__"
            stores = ["STORE_GLOBAL"] if building else ["STORE_GLOBAL", "STORE_ATTR"]
            for step in steps:
                outer = step.opname == "STORE_DEREF" and step.argval in code.co_freevars
                if outer or step.opname in stores:
                    self.assigned.add(step.argval)
            if _MUTATING & set(code.co_names) or any(s.opname == "STORE_SUBSCR" for s in steps):
                self.maybe_mutated |= {*code.co_freevars, *([] if building else code.co_names)}

    def is_setting(self, name: str, value: Any) -> bool:
        mutable = isinstance(value, list | dict | set | np.ndarray)
        return name not in self.assigned and not (mutable and name in self.maybe_mutated)


def as_text(value: Any) -> str | None:
    """Return data as text, or None if it holds anything but numbers and strings."""
    if value is None or isinstance(value, str | bytes | int | float | np.generic):
        return repr(value.item() if isinstance(value, np.generic) else value)
    if isinstance(value, slice):  # One like [1:3] is among a function's constants.
        return as_text([value.start, value.stop, value.step])
    if isinstance(value, np.ndarray):
        return as_text(value.tolist())
    if isinstance(value, dict | list | tuple | set | frozenset):
        items = [as_text(item) for item in (value.items() if isinstance(value, dict) else value)]
        texts = [item for item in items if item is not None]
        ordered = sorted(texts) if isinstance(value, set | frozenset) else texts
        return f"[{', '.join(ordered)}]" if len(texts) == len(items) else None
    return None


def is_installed(thing: Any) -> bool:
    module = str(getattr(thing, "__module__", None))
    file = str(getattr(sys.modules.get(module), "__file__", None))
    installed = file.startswith((*site.getsitepackages(), site.getusersitepackages()))
    return installed or module.partition(".")[0] in sys.stdlib_module_names


def source_of(value: Any, variables: Variables, seen: set[int]) -> Iterator[str]:
    """Give the bytecode of a class or function, with the settings and functions that it reads.

    Installed packages are named and not read.
    """
    if (text := as_text(value)) is not None:
        yield text
    elif isinstance(value, partial):
        for inner in (value.func, *value.args, *value.keywords.values()):
            yield from source_of(inner, variables, seen)
    elif isinstance(value, MethodType | staticmethod | classmethod | property):
        inner = value.fget if isinstance(value, property) else value.__func__
        yield from source_of(inner, variables, seen)
    elif callable(value) and id(value) not in seen:
        seen.add(id(value))
        if is_installed(value):
            yield getattr(value, "__qualname__", type(value).__qualname__)
            return
        for name, inner in _read_by(value, variables):
            if variables.is_setting(name, inner):
                yield from source_of(inner, variables, seen)


def _read_by(value: Any, variables: Variables) -> Iterator[tuple[str, Any]]:
    if isinstance(value, type):
        yield from (("", base) for base in value.__bases__)
        members = vars(value).items()
        yield from ((k, v) for k, v in members if callable(v) or not k.startswith("__"))
    elif isinstance(value, FunctionType):
        variables.note(value)
        for code in _codes(value.__code__):
            constants = [x for x in code.co_consts if as_text(x) and x != value.__doc__]
            yield "", (code.co_code, code.co_names, tuple(constants))
            yield from ((k, value.__globals__[k]) for k in code.co_names if k in value.__globals__)
        yield from inspect.getclosurevars(value).nonlocals.items()
        yield from (("", default) for default in value.__defaults__ or ())
        yield from (value.__kwdefaults__ or {}).items()
    else:
        yield from (("", type(value)), *getattr(value, "__dict__", {}).items())
