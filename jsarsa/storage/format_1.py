"""The one reader of format 1, which stored each array under its path in that release's state.

Nothing here may depend on today's layouts: it only renames and rearranges NumPy arrays.
"""

import inspect
import re
from collections.abc import Iterable, Iterator
from functools import partial
from types import FunctionType
from typing import Any

import jax
import numpy as np

from jsarsa.core.settings import is_code, walk
from jsarsa.storage.description import describe, difference

Arrays = dict[str, np.ndarray]

_OWNER = r"((?:inner\.|critic\.)*)"
_Q = r"((?:inner\.|critic\.)*(?:actor\.|second\.)?)"
_RENAMED = (
    (_OWNER + r"estimators\.0\.q\.", r"\1"),
    (_OWNER + r"estimators\.1\.q\.", r"\1second."),
    (_OWNER + r"estimators\.0\.memory", r"scratch.\1credit"),
    (_OWNER + r"estimators\.1\.memory", r"scratch.\1second.credit"),
    (_OWNER + r"(key|running)$", r"scratch.\1\2"),
    (_OWNER + r"obs\.", r"\1observations."),
    (r"loop\.(env|episode|stream)", r"scratch.\1"),
)
_CURVES = ("returns", "lengths", "reward_rate", "td_error", "mean_q", "epsilon")
_STEPS_IN_A_BLOCK = 16


def migrated(manifest: dict[str, Any], old: Arrays) -> tuple[dict[str, Any], Arrays]:
    """Return the manifest and arrays of format 2."""
    old.pop("allow_pickle", None)  # NumPy before 2.2 took this argument for an array.
    arrays = {_renamed(name): array for name, array in old.items()}
    arrays = {name: x for name, x in arrays.items() if not re.fullmatch(_Q + "hits", name)}
    kinds: dict[str, str] = {}
    for name in list(arrays):
        if found := re.match(rf"scratch\.({_Q}(credit|key|running)|env|episode|stream)\b", name):
            kinds.setdefault(
                found[1], {"episode": "Episode 1", "stream": "Stream 1"}.get(found[1], "arrays 1")
            )
    for part in [part for part in kinds if part.endswith("credit")]:
        kinds[part] = _migrate_credit(arrays, part, _sparse_owners(old))
    under_way = [part for part in kinds if not part.endswith(("key", "stream"))]
    manifest = manifest | {"scratch": kinds, "under_way": under_way, "flat": True, "basis": {}}
    if manifest["kind"] == "checkpoint":
        job, evaluations = manifest["job"], manifest["progress"]["evaluations"]
        recorded = {"settings": job, "evaluations": [step for step, _ in evaluations]}
        manifest |= {"runs": int(job["runs"]), "settings": sum(map(str.isdigit, job)) or 1}
        manifest["job"] = {"format_1": recorded | {"position": manifest["progress"]["position"]}}
        manifest["progress"]["evaluations"] = [(*pair, None) for pair in evaluations]
        if arrays:
            _migrate_log(arrays, job)
    return manifest, arrays


def _renamed(name: str) -> str:
    name = name.removeprefix("loop.agent.")
    for pattern, replacement in _RENAMED:
        if re.match(pattern, name):
            return re.sub(pattern, replacement, name, count=1)
    return name


def _sparse_owners(old: Arrays) -> set[str]:
    """Return the prefixes of the sparse q's that several environments shared."""
    return {name[:-4] for name in map(_renamed, old) if re.fullmatch(_Q + "hits", name)}


def _migrate_credit(arrays: Arrays, part: str, shared: set[str]) -> str:
    """Rewrite one credit rule's memory in place, and return its kind."""
    prefix, owner = f"scratch.{part}.", part.removesuffix("credit")
    held = {name.removeprefix(prefix) for name in arrays if name.startswith(prefix)}
    if {"entries.reach", "filled"} <= held:
        return "Rollout 1"
    if {"earned", "weight", "waiting"} <= held:
        arrays.update({f"{prefix}tail.{name}": arrays.pop(prefix + name) for name in held})
        # It was not kept. The next step brings a new one; until then, no tail can be finished.
        shape = arrays[f"{prefix}tail.earned"].shape[:-1]
        arrays[f"{prefix}bootstrap"] = np.full(shape, np.nan, np.float32)
        return "TailMemory 1"
    if not {"decay", "bootstrap"} <= held:
        return "arrays 1"
    num_envs = np.float32(arrays[f"{prefix}decay"].shape[-1])
    if "trace.stamp" in held:
        arrays[f"scratch.unsettled.{owner}weights"] = stale = arrays[f"{owner}weights"]
        arrays[f"{owner}weights"] = stale + _owed(arrays, f"{prefix}trace.").reshape(stale.shape)
    if owner in shared:  # The mean over environments was taken of δ z; now z holds the share.
        for name in held:
            if name in ("trace", "trace.trace"):
                arrays[prefix + name] = arrays[prefix + name] / num_envs
            elif name.endswith(".earned"):
                arrays[prefix + name] = arrays[prefix + name] * num_envs
    return "TraceMemory 1"


def _owed(arrays: Arrays, ledger: str) -> np.ndarray:
    """Return what a ledger of lazy traces had yet to add to the weights."""
    stamp = arrays[f"{ledger}stamp"][..., None]

    def unit(name: str, index: np.ndarray) -> np.ndarray:
        return np.take_along_axis(arrays[f"{ledger}page.{name}"], index, -2)

    later = unit("blocks.earned", stamp // _STEPS_IN_A_BLOCK)
    earned = unit("steps.earned", stamp) + unit("steps.left", stamp) * later
    return (arrays[f"{ledger}trace"].reshape(*earned.shape, -1) * earned[..., None]).sum(-2)


def _migrate_log(arrays: Arrays, job: dict[str, str]) -> None:
    log = {name[4:]: arrays.pop(name) for name in list(arrays) if name.startswith("log.")}
    arrays["curves.diverged"] = log["diverged"]
    if "means" in log:
        arrays |= {f"curves.{name}": log["means"][:, i] for i, name in enumerate(_CURVES)}
        arrays |= {f"curves.open.{name}": log[f"sums.{name}"] for name in ("total", "excess")}
        return
    runs, num_envs = log["finished"].shape
    slot, env = np.divmod(np.arange(int(job["episodes"])), num_envs)
    episodes = log["episodes"].reshape(runs, num_envs, -1, 2)[:, env, slot]
    episodes = np.where((slot < log["finished"][:, env])[..., None], episodes, np.nan)
    arrays |= {"curves.returns": episodes[..., 0], "curves.lengths": episodes[..., 1]}


def migrated_settings(table: Any) -> Any:
    """Write out what a study's `Network` with no step size meant."""
    if isinstance(table, list):
        return list(map(migrated_settings, table))
    if not isinstance(table, dict):
        return table
    left_out = table.get("type") == "Network" and table.get("step_size") == "none"
    inner = {name: migrated_settings(value) for name, value in table.items()}
    return inner | {"step_size": 0.001} if left_out else inner


def job_difference(recorded: dict[str, Any], settings: dict[str, str], loops: Any) -> str | None:
    """Compare a job with all that format 1 recorded of one, which is less than there is."""
    stored, current = dict(recorded["settings"]), dict(settings)
    for path, node in walk(loops):
        if hasattr(node, "description") and hasattr(node, "options"):
            current |= {path: node.description} | describe(node.options, f"{path}.options")
        elif is_code(node):
            current[path] = getattr(node, "__name__", type(node).__name__)
            current |= {f"{path} holding {text}": "yes" for text in _constants(node, set())}
    if (start := stored.pop("start.arrays") != "0") != any(x.startswith("start.") for x in current):
        return f"it was written {'with' if start else 'without'} a start"
    # A start is known by its first array, of weights, unless traces may have left that stale.
    stale = bool({"Traces", "TrueOnline"} & set(stored.values()))
    starts = {text for name, text in current.items() if name.startswith("start.")}
    if start and not stale and stored["start.values.0"] not in starts:
        return "it was written with another start"
    kept = {name: text for name, text in stored.items() if not name.startswith("start.")}
    return difference(kept, {name: current[name] for name in kept if name in current}) or (
        _evaluation_difference(recorded, settings)
    )


def _evaluation_difference(recorded: dict[str, Any], settings: dict[str, str]) -> str | None:
    """`evaluate_every` was not recorded, but its evaluations were, up to a segment late."""
    steps, every = recorded["evaluations"], settings.get("evaluate_every")
    if every is None:
        return "it was written with evaluate_every" if steps else None
    num_envs = int(settings.get("num_envs", 1))
    period, late = -(-int(every) // num_envs), max(4, 256 // num_envs)
    first = steps[0] // num_envs if steps else None
    if first is None:
        fits = recorded["position"] < period
    else:
        fits = min(period, recorded["position"]) <= first < period + late
    return None if fits else f"it was not written with evaluate_every = {every}"


def _constants(value: Any, seen: set[int]) -> Iterator[str]:
    """Give the numbers and arrays that a function was made with, such as an optimizer's rate."""
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, int | float | np.ndarray | jax.Array) and not isinstance(value, bool):
        yield describe(value)[""]
    for inner in _held_by(value):
        yield from _constants(inner, seen)


def _held_by(value: Any) -> Iterable[Any]:
    if isinstance(value, partial):
        return value.func, *value.args, *value.keywords.values()
    if isinstance(value, FunctionType):
        return inspect.getclosurevars(value).nonlocals.values()
    return value if isinstance(value, tuple) else ()
