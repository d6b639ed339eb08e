"""What tells one job from another.

Settings are compared by value. Code is compared by its digest where that can be trusted, and
otherwise by what it returns in a trial.
"""

import platform
import sys
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import jax

from jsarsa.core.arrays import to_numpy
from jsarsa.storage import format_1, samples
from jsarsa.storage.description import difference, digest, refuse
from jsarsa.storage.trials import Trial

_TRACING_LIBRARIES = (
    *("jax", "optax", "flax", "equinox"),
    *("gymnax", "pgx", "jumanji", "navix", "xminigrid", "craftax"),
)


class Code(NamedTuple):
    """`digest` can be compared only with one that was `made_with` the same libraries."""

    digest: str
    made_with: dict[str, str]
    answers: list[list[float]]

    def matches(self, other: Code) -> bool:
        shared = self.made_with.keys() & other.made_with.keys()
        same_digest, same_answers = self.digest == other.digest, samples.agree(self[2], other[2])
        if all(self.made_with[name] == other.made_with[name] for name in shared):
            return same_digest and same_answers
        return same_digest or same_answers


@cache
def _own_source() -> str:
    files = sorted(Path(str(resources.files("jsarsa"))).rglob("*.py"))
    return digest(b"".join(file.read_bytes() for file in files))


def libraries() -> dict[str, str]:
    loaded = [name for name in _TRACING_LIBRARIES if name in sys.modules]
    versions = {name: str(getattr(sys.modules[name], "__version__", "")) for name in loaded}
    return versions | {"jsarsa": _own_source(), "device": jax.devices()[0].device_kind}


def data_code(tree: Any) -> Code:
    """Describe arrays whose layout is free to change between releases."""
    data = b"".join(digest(to_numpy(leaf).tobytes()).encode() for leaf in jax.tree.leaves(tree))
    return Code(digest(data), libraries(), [])


def tried_code(trial: Trial) -> Code:
    with jax.default_matmul_precision("highest"), jax.debug_nans(False), jax.disable_jit(False):
        answers = samples.condensed(trial.run(trial.part))
    # Its leaves too, as a class can derive them from anything.
    whole = trial.digest() + data_code(trial.part).digest
    return Code(whole, libraries(), answers)


def python_code(bytecode: str) -> Code:
    python = ".".join(platform.python_version_tuple()[:2])
    return Code(digest(bytecode.encode()), {"python": python}, [])


class Identity(NamedTuple):
    """`settings` is from `describe`, and `code` is by the settings that bring it."""

    settings: dict[str, str]
    code: dict[str, Code]

    def check(self, source: Any, stored: dict[str, Any], loops: Any) -> None:
        """Refuse the file `source` unless the identity `stored` in it is this one."""
        if "format_1" in stored:
            refuse(source, format_1.job_difference(stored["format_1"], self.settings, loops))
            return
        refuse(source, difference(stored["settings"], self.settings))
        for name in stored["code"] | self.code:
            old, new = stored["code"].get(name), self.code.get(name)
            if old is None or new is None or not Code(*old).matches(new):
                refuse(source, f"it was written with other code or data behind {name}")
