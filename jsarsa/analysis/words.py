"""What a reader calls our settings and measures."""

from typing import Any

import xarray as xr

from jsarsa.core.text import visible

_SYMBOLS = {
    "q.step_size": ("step size", "α"),
    "policy.epsilon": ("exploration", "ε"),
    "credit.lambda": ("trace decay", "λ"),
    "credit.n": ("steps in a return", "n"),
    "discount": ("discount", "γ"),
    "target.sigma": ("degree of sampling", "σ"),
}
_ALGORITHMS = {
    "Sampled()": "Sarsa",
    "Expected()": "Expected Sarsa",
    "Greedy()": "Q-learning",
    "Sigma()": "Q(σ)",
    "Retrace()": "Retrace",
}
_MEASURES = {
    "returns": "return per episode",
    "lengths": "steps per episode",
    "reward_rate": "reward per step",
    "td_error": "TD error (root mean square)",
    "mean_q": "action value of the pairs visited",
    "epsilon": "exploration ε",
    "evaluation": "greedy return per episode",
    "evaluations": "greedy return per episode",
    "episode": "episodes of training",
    "step": "steps of training",
}


def _plain_path(path: Any) -> str:
    return str(path).lower().removeprefix("inner.").rstrip("_")


def axis_name(name: Any) -> str:
    """Return the words for a variable, or for a setting's path."""
    return " ".join(_SYMBOLS.get(_plain_path(name), [_MEASURES.get(name, str(name))]))


def value_name(path: Any, value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1e4 else f"{value:,.0f}"
    if _plain_path(path) == "target" and value in _ALGORITHMS:
        return _ALGORITHMS[value]
    return str(value).removesuffix("()") if str(value)[:-2].isidentifier() else str(value)


def setting_name(one: xr.Dataset, paths: list[Any]) -> str:
    """Return text such as "Q-learning, α = 0.1", given a dataset at one setting."""

    def named(path: Any) -> str:
        value, plain = value_name(path, one[path].item()), _plain_path(path)
        if plain == "agent" or (plain == "target" and value in _ALGORITHMS.values()):
            return value
        return f"{_SYMBOLS.get(plain, [path])[-1]} = {value}"

    return ", ".join(map(named, paths))


def plain(text: Any) -> str:
    """Return text that matplotlib will not read as maths."""
    return visible(text).replace("$", r"\$")
