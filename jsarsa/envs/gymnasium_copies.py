"""Stepping open Gymnasium environments together. This module imports Gymnasium."""

import re
import reprlib
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import jax
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from jsarsa.core.host_environment import HostCopies, HostStep
from jsarsa.core.module import PyTree
from jsarsa.core.types import TimeStep


class _Opened(HostCopies):
    def __init__(self, host: Any, envs: list[Any], opened: ExitStack) -> None:
        self.host, self.envs, self.opened = host, envs, opened

    def close(self) -> None:
        self.opened.close()


def _first_step(obs: PyTree, mask: Any, no: np.ndarray, real: Any) -> HostStep:
    return HostStep(TimeStep(obs, no.astype(np.float32), no, no, mask), obs, mask, real)


def as_numbers(what: str, given: Any, batch: tuple[int, ...], shape: tuple[int, ...] = ()) -> Any:
    """Return what an environment gave as an array. Only axes of length 1 may be out of place."""
    try:
        array = np.asarray(given)
    except ValueError:  # The copies gave different shapes.
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"the environment gave {what} that is not numbers: {reprlib.repr(given)}")
    if array.shape == batch + shape:
        return array
    if np.squeeze(array).shape != tuple(size for size in batch + shape if size != 1):
        found = array.shape[len(batch) :] if array.shape[: len(batch)] == batch else array.shape
        raise ValueError(f"the environment gave {what} of shape {found}, where {shape} is needed")
    return array.reshape(batch + shape)


def _outcome(obs: PyTree, mask: Any, batch: tuple[int, ...], reward: Any, *flags: Any) -> TimeStep:
    ends = as_numbers("an episode's end", flags, (2, *batch)).astype(bool, copy=False)
    reward = as_numbers("a reward", reward, batch).astype(np.float32)
    return TimeStep(obs, reward, ends[0], ends[1], mask)


def _old_api(problem: Any) -> TypeError:
    return TypeError(
        f"the environment seems to have the old Gym API ({problem}). Since Gymnasium, "
        "reset(seed=None, options=None) returns (obs, info), and step returns "
        "(obs, reward, terminated, truncated, info); change it, or convert it with Shimmy"
    )


def _reset(env: Any, **arguments: Any) -> Any:
    try:
        result = env.reset(**arguments)
    except (TypeError, ValueError, AssertionError) as error:
        if re.search(
            r"keyword argument '(seed|options)'|unpack.*expected 2|`\(obs, info", str(error)
        ):
            raise _old_api(error) from error
        raise
    is_pair = isinstance(result, tuple | list) and len(result) == 2
    infos = Mapping | list if isinstance(env, VectorEnv) else Mapping
    if not (is_pair and isinstance(result[1], infos | None)):
        raise _old_api(f"reset returned {reprlib.repr(result)}")
    return result


def _step(env: Any, action: Any) -> Any:
    try:
        result = env.step(action)
    except ValueError as error:
        if "expected 5, got 4" in str(error):  # From a wrapper.
            raise _old_api("step returned four values") from error
        raise
    if len(result) != 5:
        raise _old_api(f"step returned {len(result)} values")
    return result


class Singles(_Opened):
    """Single environments. Gymnasium's own vectorizer would cost several times a simple step."""

    def _shown(self, observations: list[Any], infos: list[Any]) -> tuple[PyTree, Any]:
        masks = None
        if self.host.masked:
            given, shape = list(map(self.host.masks, infos)), (self.host.spec.num_actions,)
            masks = as_numbers("a mask", given, (len(infos),), shape).astype(bool)
        return self.host.stack(observations), masks

    def reset(self, seeds: list[int]) -> HostStep:
        starts = [_reset(env, seed=seed) for env, seed in zip(self.envs, seeds, strict=True)]
        shown, no = self._shown(*map(list, zip(*starts, strict=True))), np.zeros(len(seeds), bool)
        self.lengths = np.zeros(len(seeds), np.int64)
        return _first_step(*shown, no, None)._replace(cut=None if self.host.limit is None else no)

    def step(self, actions: np.ndarray) -> HostStep:
        native = actions.astype(np.int64) + self.host.first_action
        steps = list(map(_step, self.envs, native))
        observations, reward, terminated, truncated, infos = map(list, zip(*steps, strict=True))
        outcome, cut = _outcome(None, None, actions.shape, reward, terminated, truncated), None
        if self.host.limit is not None:
            outcome, cut = _with_limit(outcome, self.lengths, self.host.limit, True)
        truncated = truncated if cut is None else outcome.truncated
        ended = [i for i, done in enumerate(terminated) if done or truncated[i]]
        for index in ended if self.host.masked else ():  # A last step need not give a mask.
            infos[index] = {"action_mask": np.ones(self.host.spec.num_actions), **infos[index]}
        obs, mask = self._shown(observations, infos)
        outcome = TimeStep(obs, *outcome[1:4], mask)
        for index in ended:
            observations[index], infos[index] = _reset(self.envs[index])
        obs, mask = self._shown(observations, infos) if ended else (obs, mask)
        return HostStep(outcome, obs, mask, None, cut)


def _with_limit(outcome: TimeStep, lengths: np.ndarray, limit: int, real: Any) -> tuple[Any, Any]:
    """Count a step in `lengths`; return it truncated at the limit, and where that cut it."""
    lengths += real
    ended = outcome.terminated | outcome.truncated
    cut = (lengths >= limit) & ~ended & real
    lengths[ended | cut] = 0
    return outcome._replace(truncated=outcome.truncated | cut), cut


class Vectors(_Opened):
    """Vector environments, side by side."""

    def __init__(self, host: Any, envs: list[Any], opened: ExitStack) -> None:
        super().__init__(host, [_Vector(host, env) for env in envs], opened)

    def _each(self, method: Any, inputs: Any) -> HostStep:
        if len(self.envs) == 1:
            return method(self.envs[0], inputs)
        steps = map(method, self.envs, np.split(np.asarray(inputs), len(self.envs)))
        return jax.tree.map(lambda *parts: np.concatenate(parts), *steps)

    def reset(self, seeds: list[int]) -> HostStep:
        return self._each(_Vector.reset, seeds)

    def step(self, actions: np.ndarray) -> HostStep:
        return self._each(_Vector.step, actions + self.host.first_action)


class LimitedVectors(Vectors):
    """Cuts episodes. As one copy cannot be reset alone, each waits for all the others."""

    def reset(self, seeds: list[int]) -> HostStep:
        self.seeds, self.lengths = np.array(seeds), np.zeros(len(seeds), np.int64)
        self.playing, first = np.ones(len(seeds), bool), super().reset(seeds)
        return first._replace(real=self.playing.copy(), cut=~self.playing)

    def step(self, actions: np.ndarray) -> HostStep:
        seen, real = super().step(actions), self.playing.copy()
        outcome, cut = _with_limit(seen.outcome, self.lengths, self.host.limit, real)
        self.playing &= ~(outcome.terminated | outcome.truncated)
        if not self.playing.any():
            seen = self.reset(((self.seeds + len(self.seeds)) % 2**32).tolist())
        return HostStep(outcome, seen.obs, seen.mask, real, cut)


class _Vector:
    """One vector environment, with its auto-reset mode hidden."""

    def __init__(self, host: Any, env: Any) -> None:
        self.host, self.env, self.batch = host, env, (env.num_envs,)
        self.mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self.ended = np.zeros(self.batch, bool)

    def _masks(self, info: dict[str, Any]) -> Any:
        if (masks := self.host.masks(info)) is None:
            return None
        none_given = np.zeros(self.host.spec.num_actions, bool)
        rows = [none_given if row is None else row for row in masks]
        return as_numbers("a mask", rows, self.batch, none_given.shape).astype(bool)

    def _real(self) -> np.ndarray | None:
        return ~self.ended if self.mode == AutoresetMode.NEXT_STEP else None

    def reset(self, seeds: Any) -> HostStep:
        # Only Gymnasium's own vectorizers are sure to take one seed for each copy.
        each = isinstance(self.env.unwrapped, SyncVectorEnv | AsyncVectorEnv)
        obs, info = _reset(self.env, seed=[int(seed) for seed in seeds] if each else int(seeds[0]))
        self.ended = np.zeros(self.batch, bool)
        return _first_step(
            self.host.convert(obs, self.batch), self._masks(info), self.ended, self._real()
        )

    def step(self, actions: np.ndarray) -> HostStep:
        obs, reward, terminated, truncated, info = _step(self.env, actions)
        obs, mask = self.host.convert(obs, self.batch), self._masks(info)
        outcome = _outcome(obs, mask, self.batch, reward, terminated, truncated)
        real, ended = self._real(), outcome.terminated | outcome.truncated
        if self.mode == AutoresetMode.NEXT_STEP:
            self.ended = ended
        elif ended.any() and self.mode == AutoresetMode.SAME_STEP:
            outcome = self._with_last_observations(outcome, ended, info)
        elif ended.any():
            first, info = self.env.reset(options={"reset_mask": ended})
            obs = self.host.convert(first, self.batch)
            mask = None if mask is None else np.where(ended[:, None], self._masks(info), mask)
        return HostStep(outcome, obs, mask, real)

    def _with_last_observations(self, outcome: TimeStep, ended: Any, info: Any) -> TimeStep:
        obs, mask = jax.tree.map(np.copy, outcome.obs), outcome.mask
        for index in np.flatnonzero(ended):
            last = self.host.convert(info["final_obs"][index], ())
            for batch, value in zip(jax.tree.leaves(obs), jax.tree.leaves(last), strict=True):
                batch[index] = value
        if mask is not None and "action_mask" in info["final_info"]:
            mask = np.where(ended[:, None], self._masks(info["final_info"]), mask)
        return outcome._replace(obs=obs, mask=mask)
