"""Building objects from TOML tables. The constructors' own signatures are the only schema."""

import dataclasses
import importlib
import inspect
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import optax

import jsarsa
from jsarsa import envs
from jsarsa.core.extras import import_extra
from jsarsa.core.module import Module, fields
from jsarsa.core.names import matching, signature_of, suggestion


def _public_types() -> dict[str, Callable[..., Any]]:
    types = {name: getattr(envs, name) for name in envs.__all__ if name.startswith("from_")}
    types["from_gymnax"] = _gymnax
    for package in (jsarsa, envs):
        for name in package.__all__:
            if isinstance(kind := vars(package).get(name), type) and issubclass(kind, Module):
                makers = (key for key, item in vars(kind).items() if isinstance(item, classmethod))
                types |= {name: kind, **{f"{name}.{key}": getattr(kind, key) for key in makers}}
    return types


def _gymnax(env: str) -> Any:
    return envs.from_gymnax(*import_extra("gymnax").make(env))


def _paths(table: Mapping[str, Any]) -> Iterator[str]:
    for key, value in table.items():
        yield key
        if isinstance(value, Mapping):
            yield from (f"{key}.{path}" for path in _paths(value))


def canonical(
    table: Any,
    names: Collection[str],
    owner: str,
    *,
    others: bool = False,
    elsewhere: Collection[str] = (),
) -> dict[str, Any]:
    """Return `table` with its keys spelled as in `names`; keep unknown ones only with `others`."""
    if not isinstance(table, Mapping):
        raise ValueError(f"{owner} must be a table of settings, got {table!r}")
    spelled = {}
    for key, value in table.items():
        name = matching(key, names) or (key if others else None)
        if name is None:
            known = [*names, *(path for path in _paths(table) if "." in path), *elsewhere]
            raise ValueError(f"{owner} has no setting {key!r}; {suggestion(key, known)}")
        if name in spelled:
            raise ValueError(f"{owner} sets {name} twice")
        spelled[name] = value
    return spelled


@dataclasses.dataclass(frozen=True)
class Builder:
    """`modules` are the only ones that a table may import from; None allows any.

    They are looked for among the installed ones, then in `folder`, then in the current folder.
    """

    modules: Collection[str] | None
    folder: Path = Path()

    def build(
        self, table: Any, where: str, usual_type: str | None = None, outside: Collection[str] = ()
    ) -> tuple[Any, dict[str, Any]]:
        """Return the object, and its table with every default written out.

        The paths `outside` it are suggested for a setting that it does not have.
        """
        given = canonical(
            {"type": table} if isinstance(table, str) else table, ["type"], where, others=True
        )
        name = given.pop("type", usual_type)
        if not isinstance(name, str):
            raise ValueError(f'{where} needs a type, written as type = "Name"')
        name, maker = self._find(name, _public_types(), where)
        parameters = signature_of(maker).parameters.values()
        named = {
            p.name: p.default for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
        }
        others, parts = (
            len(named) < len(parameters),
            [*getattr(maker, "_settings_of_parts", ()), *outside],
        )
        given = canonical(given, named, f"{where} ({name})", others=others, elsewhere=parts)
        if missing := [
            key for key in named if named[key] is inspect.Parameter.empty and key not in given
        ]:
            raise ValueError(f"{where} ({name}) needs {missing[0]}")
        if maker is envs.from_gymnasium:
            self.check_id(given["env"])
        if isinstance(maker, type) and issubclass(maker, Module):
            # Arrays and functions have no text form; they stay with the class that defines them.
            given = {
                key: as_table(value) for key, value in named.items() if _has_text(value)
            } | given
        built = {
            key: self.value(maker, key, value, f"{where}.{key}") for key, value in given.items()
        }
        try:
            made = maker(**{key: value for key, (value, _) in built.items()})
        except (TypeError, ValueError) as error:
            raise ValueError(f"in {where}: {error}") from error
        return made, {"type": name, **{key: text for key, (_, text) in built.items()}}

    def value(self, owner: Any, key: str, value: Any, where: str) -> tuple[Any, Any]:
        """Return what `value` means for the field `key` of `owner`, and its resolved form."""
        if isinstance(value, str) and value.lower() == "none":
            return None, "none"
        if isinstance(value, Mapping) and (matching("type", value) or _is_part(owner, key)):
            return self.build(value, where, "Sarsa" if key in ("inner", "critic") else None)
        if isinstance(value, str) and (_is_part(owner, key) or _names_a_number(owner, key, value)):
            return self.build(value, where)
        if isinstance(value, str) and key in ("optimizer", "function", "init", "apply"):
            known = {name: getattr(optax, name) for name in _OPTIMIZERS} | {
                "bounded_step": jsarsa.bounded_step
            }
            return self._find(value, known, where)[::-1]
        if isinstance(value, str) and key in ("loss", "auxiliary"):
            known = {name: getattr(optax, name) for name in _LOSSES if key == "loss"}
            return self._find(value, known, where)[::-1]
        return value, value

    def check_id(self, name: Any) -> None:
        """Gymnasium imports the part of an id before a colon, so that must be allowed."""
        if ":" in str(name):
            self._import(str(name).partition(":")[0])

    def _find(self, name: str, known: Mapping[str, Any], where: str) -> tuple[str, Any]:
        if ":" not in name:
            if (found := matching(name, known)) is None:
                raise ValueError(f"{where}: nothing is called {name!r}; {suggestion(name, known)}")
            return found, known[found]
        module, _, attribute = name.partition(":")
        members = {k: v for k, v in vars(self._import(module)).items() if callable(v)}
        if attribute not in members:
            raise ValueError(
                f"{where}: {module} has no {attribute!r}; {suggestion(attribute, members)}"
            )
        return name, members[attribute]

    def _import(self, module: str) -> ModuleType:
        if self.modules is not None and module not in self.modules:
            raise ValueError(
                f"this study uses code from the module {module!r}; if you trust it, name it "
                "with --import"
            )
        usual = sys.path
        sys.path = [*usual, str(self.folder.resolve()), str(Path().resolve())]
        try:
            return importlib.import_module(module)
        finally:
            sys.path = usual


_LOSSES = ("huber_loss", "l2_loss", "log_cosh", "squared_error")
_OPTIMIZERS = [
    name
    for name, item in vars(optax).items()
    if (inspect.isfunction(item) or isinstance(item, partial))
    and next(iter(signature_of(item).parameters), "") == "learning_rate"
]


def _is_part(owner: Any, key: str) -> bool:
    declared = fields(owner) if dataclasses.is_dataclass(owner) else []
    return any(field.name == key and field.metadata.get("part") for field in declared)


def _names_a_number(owner: Any, key: str, name: str) -> bool:
    """Return whether `name` may be a class, like `AverageReward`, that stands for a number."""
    declared = fields(owner) if dataclasses.is_dataclass(owner) else []
    return name[:1].isalpha() and any(f.name == key and f.metadata.get("number") for f in declared)


def _has_text(value: Any) -> bool:
    if isinstance(value, Module):
        parts = (getattr(value, field.name) for field in fields(value))
        return type(value).__module__.startswith("jsarsa.") and all(map(_has_text, parts))
    plain = value is None or value is optax.adam or isinstance(value, str | int | float)
    return plain or (isinstance(value, tuple) and all(map(_has_text, value)))


def as_table(value: Any) -> Any:
    if isinstance(value, Module):
        return {"type": type(value).__name__} | {
            f.name: as_table(getattr(value, f.name)) for f in fields(value)
        }
    if isinstance(value, tuple):
        return list(map(as_table, value))
    return "none" if value is None else getattr(value, "__name__", value)
