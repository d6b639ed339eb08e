"""What tells one Gymnasium environment from another, without stepping it."""

from itertools import islice
from typing import Any

from jsarsa.core.names import signature_of
from jsarsa.core.python_code import Variables, as_text, is_installed, source_of

Settings = tuple[dict[str, Any], dict[str, str]]
_NO_EFFECT = ("render_mode", "metadata", "spec")


def wrappers_of(env: Any) -> list[Any]:
    return [] if env is env.unwrapped else [env, *wrappers_of(env.env)]


def _layers(env: Any) -> list[Any]:
    """Return the wrappers and what they wrap, and of a vector environment its first copy too."""
    copies = getattr(env.unwrapped, "envs", ())
    return [*wrappers_of(env), env.unwrapped, *(_layers(copies[0]) if copies else ())]


def read_settings(env: Any, make: Any) -> Settings:
    """Return the attributes that no method changes, and the users' code, by dotted names."""
    layers = _layers(env)
    variables = Variables([type(layer) for layer in layers])
    values: dict[str, Any] = {"layers": ", ".join(type(layer).__name__ for layer in layers)}
    code = {"factory": [make, *islice(getattr(env.unwrapped, "env_fns", ()), 1)]}
    for layer in layers:
        name = type(layer).__name__
        while name in code:
            name += "'"
        code[name], attributes = [type(layer)], dict(vars(layer))
        if layer is not layer.unwrapped:  # A wrapper's other attributes are often clocks and files.
            arguments = signature_of(type(layer).__init__).parameters
            own = not is_installed(type(layer))
            attributes = {k: v for k, v in attributes.items() if own or k.lstrip("_") in arguments}
            attributes |= vars(layer).get("_saved_kwargs") or {}
        for key, value in attributes.items():
            if key in _NO_EFFECT or not variables.is_setting(key, value):
                continue
            if (text := as_text(value)) is not None:
                values[f"{name}.{key.lstrip('_')}"] = text
            elif callable(value):
                code[name].append(value)
    sources = {name: "\n".join(_source_of_all(parts, variables)) for name, parts in code.items()}
    return values, sources


def _source_of_all(parts: list[Any], variables: Variables) -> list[str]:
    # Twice, as a function that is read late can show that an earlier name is a variable.
    for _ in range(2):
        seen: set[int] = set()
        texts = [text for part in parts for text in source_of(part, variables, seen)]
    return texts
