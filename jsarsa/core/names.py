"""Matching the names that users type."""

import annotationlib
import difflib
import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

_ALSO_CALLED = {
    "discount": "gamma γ discount_factor",
    "step_size": "alpha α lr learning_rate",
    "epsilon": "eps ε exploration",
    "lambda_": "lam lmbda λ trace_decay",
    "temperature": "tau",
    "key": "seed rng",
    "steps": "timesteps total_timesteps",
    "runs": "seeds num_seeds",
    "time_limit": "max_episode_steps",
    "max_gradient_norm": "max_grad_norm",
}
"""What textbooks and other libraries call our settings."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return the end of a message about an unknown name. Known names may be dotted paths."""
    known = list(known)
    if (found := nearest(name, known)) is not None:
        return f"did you mean {found!r}?"
    return f"choose from {', '.join(option for option in known if '.' not in option) or 'nothing'}"


def nearest(name: str, known: Iterable[str]) -> str | None:
    """Return the known name, or the first path that ends in it, that `name` may stand for."""
    options = {option.lower(): option for option in known}
    for option in list(options.values()):
        options.setdefault(option.rpartition(".")[2].lower(), option)
    for ours, theirs in _ALSO_CALLED.items():
        if name.lower() in theirs.split() and ours in options:
            return options[ours]
    close = difflib.get_close_matches(name.lower(), options, n=1)
    return options[close[0]] if close else None


def matching(name: str, names: Iterable[str]) -> str | None:
    """Find a name in any letter case; `lambda` finds `lambda_`."""
    wanted = name.lower().rstrip("_")
    return next((known for known in names if known.lower().rstrip("_") == wanted), None)


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Its annotations may name what is not defined yet, or only for a type checker."""
    return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)


def suggesting_keywords[F: Callable[..., Any]](function: F, elsewhere: Iterable[str] = ()) -> F:
    """Make `function` answer an unknown keyword with its own, or one from `elsewhere`."""
    known = [name for name in signature_of(function).parameters if name != "self"]
    owner = function.__qualname__.removesuffix(".__init__").rpartition(".")[2]

    @functools.wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        for name in keywords:
            if name not in known:
                advice = suggestion(name, [*known, *elsewhere])
                raise TypeError(f"{owner} has no setting {name!r}; {advice}")
        return function(*arguments, **keywords)

    return checked  # type: ignore[return-value]
