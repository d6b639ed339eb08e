"""Stepping open Gymnasium environments together. This module imports Gymnasium."""

from contextlib import ExitStack
from typing import Any

import jax
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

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


class Singles(_Opened):
    """Single environments. Gymnasium's own vectorizer would cost several times a simple step."""

    def _shown(self, observations: list[Any], infos: list[Any]) -> tuple[PyTree, Any]:
        masks = (
            np.array([self.host.masks(info) for info in infos], bool) if self.host.masked else None
        )
        return self.host.stack(observations), masks

    def reset(self, seeds: list[int]) -> HostStep:
        starts = [env.reset(seed=seed) for env, seed in zip(self.envs, seeds, strict=True)]
        shown = self._shown(*map(list, zip(*starts, strict=True)))
        return _first_step(*shown, np.zeros(len(seeds), bool), None)

    def step(self, actions: np.ndarray) -> HostStep:
        native = actions.astype(np.int64) + self.host.first_action
        steps = [env.step(action) for env, action in zip(self.envs, native, strict=True)]
        observations, reward, terminated, truncated, infos = map(list, zip(*steps, strict=True))
        ended = [i for i, step in enumerate(steps) if step[2] or step[3]]
        for index in ended if self.host.masked else ():  # A last step need not give a mask.
            infos[index] = {"action_mask": np.ones(self.host.spec.num_actions), **infos[index]}
        obs, mask = self._shown(observations, infos)
        flags = np.array(terminated, bool), np.array(truncated, bool)
        outcome = TimeStep(obs, np.array(reward, np.float32), *flags, mask)
        for index in ended:
            observations[index], infos[index] = self.envs[index].reset()
        obs, mask = self._shown(observations, infos) if ended else (obs, mask)
        return HostStep(outcome, obs, mask, None)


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
        return np.array([none_given if row is None else row for row in masks], bool)

    def _real(self) -> np.ndarray | None:
        return ~self.ended if self.mode == AutoresetMode.NEXT_STEP else None

    def reset(self, seeds: Any) -> HostStep:
        # Only Gymnasium's own vectorizers are sure to take one seed for each copy.
        each = isinstance(self.env.unwrapped, SyncVectorEnv | AsyncVectorEnv)
        obs, info = self.env.reset(seed=[int(seed) for seed in seeds] if each else int(seeds[0]))
        return _first_step(
            self.host.convert(obs, self.batch), self._masks(info), self.ended, self._real()
        )

    def step(self, actions: np.ndarray) -> HostStep:
        obs, reward, terminated, truncated, info = self.env.step(actions)
        obs, mask = self.host.convert(obs, self.batch), self._masks(info)
        flags = np.array(terminated, bool), np.array(truncated, bool)
        outcome = TimeStep(obs, np.array(reward, np.float32), *flags, mask)
        real, ended = self._real(), flags[0] | flags[1]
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
