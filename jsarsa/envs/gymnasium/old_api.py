"""Telling the users of the old Gym API what to change."""

import re
import reprlib
from collections.abc import Mapping
from typing import Any

from gymnasium.vector import VectorEnv


def _old_api(problem: Any) -> TypeError:
    return TypeError(
        f"the environment seems to have the old Gym API ({problem}). Since Gymnasium, "
        "reset(seed=None, options=None) returns (obs, info), and step returns "
        "(obs, reward, terminated, truncated, info); change it, or convert it with Shimmy"
    )


def checked_reset(env: Any, **arguments: Any) -> Any:
    try:
        result = env.reset(**arguments)
    except (TypeError, ValueError, AssertionError) as error:
        if re.search(
            r"keyword argument '(seed|options)'|unpack.*expected 2|`\(obs, info", str(error)
        ):
            raise _old_api(error) from error
        raise
    is_pair = isinstance(result, (tuple, list)) and len(result) == 2
    if not (is_pair and (type(result[1]) is dict or _is_info(env, result[1]))):
        raise _old_api(f"reset returned {reprlib.repr(result)}")
    return result


def _is_info(env: Any, info: Any) -> bool:
    return isinstance(info, Mapping | None) or (isinstance(env, VectorEnv) and type(info) is list)


def check_step_error(error: ValueError) -> None:
    """Look at an error from unpacking a step, here or in a wrapper."""
    if "expected 5, got 4" in str(error):
        raise _old_api("step returned four values") from error
