"""Stepping vector environments, with their ways of resetting hidden."""

from typing import Any

import jax
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from jsarsa.envs.gymnasium.actions import Actions
from jsarsa.envs.gymnasium.observations import as_numbers, writer
from jsarsa.envs.gymnasium.old_api import check_step_error, checked_reset
from jsarsa.envs.gymnasium.singles import NO_MASK
from jsarsa.host.line import Copies
from jsarsa.host.messages import IDLE, LAST, Reply

ALL = slice(None)


def is_envpool(env: Any) -> bool:
    return hasattr(env.unwrapped, "all_env_ids")


class Vectors(Copies):
    """Vector environments, side by side."""

    def __init__(self, envs: list[Any], actions: Actions, reply: Reply) -> None:
        self.parts = []
        for index, env in enumerate(envs):
            rows = slice(index * env.num_envs, (index + 1) * env.num_envs)
            own = jax.tree.map(lambda column, rows=rows: column[rows], reply)
            self.parts.append((rows, _Vector(env, actions, own)))

    def reset(self, seeds: np.ndarray) -> None:
        for rows, part in self.parts:
            part.reset(seeds[rows])

    def step(self, commands: memoryview) -> None:
        for rows, part in self.parts:
            part.step(commands[rows])


class _Vector(Copies):
    def __init__(self, env: Any, actions: Actions, reply: Reply) -> None:
        self.env, self.actions, self.reply, self.batch = env, actions, reply, (env.num_envs,)
        # Instances can share their `metadata`, so it may tell another one's mode.
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self.mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))
        self.holds_singles = isinstance(env.unwrapped, SyncVectorEnv | AsyncVectorEnv)
        space, outcome, first = env.single_observation_space, reply.outcome, reply.first
        self.show_outcome = writer(space, iter(outcome.obs), self.batch)
        self.show_first = writer(space, iter(first.obs), self.batch)
        self.show_last = writer(space, iter(outcome.obs), ())
        self.columns = list(zip(*map(jax.tree.leaves, (first, outcome)), strict=True))
        self.masked = first.mask is not None

    def reset(self, seeds: np.ndarray) -> None:
        if not is_envpool(self.env):
            # Only Gymnasium's own vectorizers are sure to take one seed for each copy.
            self._start_all(seed=seeds.tolist() if self.holds_singles else int(seeds[0]))
            return
        if self.env is self.env.unwrapped:  # It is seeded when it is made.
            kind, config = type(self.env.spec), self.env.spec.config._asdict()
            seeded = config | {"seed": int(seeds[0]), "env_seed": seeds.tolist()}
            self.env = type(self.env)(kind(kind.gen_config(**seeded)))
        self._start_all()

    def _start_all(self, **arguments: Any) -> None:
        self.ended, self.waiting = np.zeros(self.batch, bool), None
        self._show_start(~self.ended, *checked_reset(self.env, **arguments))

    def _show_start(self, rows: np.ndarray, obs: Any, info: Any) -> None:
        self.show_first(ALL, obs)
        if self.masked:
            self._write_masks(self.reply.first.mask, rows, self._masks(info), ~rows)

    def step(self, given: memoryview) -> None:
        reply, native, commands = self.reply, self.actions.native, np.frombuffer(given, np.int32)
        try:
            actions, plain = native.take(commands, 0), True
        except IndexError:  # This is quicker than looking for such commands first.
            actions, plain = native.take(commands % LAST, 0), False
        try:
            obs, reward, terminated, truncated, info = self.env.step(actions)
        except ValueError as error:
            check_step_error(error)
            raise
        reply.reward[:] = as_numbers("a reward", reward, self.batch)
        reply.terminated[:] = terminated = as_numbers("an episode's end", terminated, self.batch)
        reply.truncated[:] = truncated = as_numbers("an episode's end", truncated, self.batch)
        self.show_outcome(ALL, obs)
        ended = np.logical_or(terminated, truncated)
        if self.masked:
            self._write_masks(reply.outcome.mask, np.ones_like(ended), self._masks(info), ended)
        reply.dummy[:] = self.ended
        if self.mode == AutoresetMode.NEXT_STEP:
            self._stand_at_outcome(self.ended)
            self.ended = ended
        elif ended.any() and self.mode == AutoresetMode.SAME_STEP:
            self._stand_at_outcome(ended)
            self._show_last_observations(ended, info)
        elif ended.any():
            self._show_start(ended, *self.env.reset(options={"reset_mask": ended}))
        if not plain or self.waiting is not None:
            self._wait_out_cuts(commands, ended)

    def _stand_at_outcome(self, rows: np.ndarray) -> None:
        if len(at := rows.nonzero()[0]):
            for first, outcome in self.columns:
                first[at] = outcome.take(at, 0)

    def _show_last_observations(self, ended: np.ndarray, info: Any) -> None:
        last = self._of_each(info, "final_obs")
        for row in np.flatnonzero(ended):
            self.show_last(row, last[row])
        if self.masked:
            many = isinstance(info, list)
            final = self._of_each(info, "final_info") if many else info.get("final_info", {})
            masks = self._of_each(final, "action_mask")
            self._write_masks(self.reply.outcome.mask, ended, masks, ended)

    def _wait_out_cuts(self, commands: np.ndarray, ended: np.ndarray) -> None:
        """One copy cannot be reset alone. So once one is cut, each waits at its episode's end."""
        dummy, idle = self.reply.dummy != 0, commands >= IDLE
        cut = (commands >= LAST) & ~(ended | dummy | idle)
        if self.waiting is None and not cut.any():
            return
        earlier = np.zeros_like(cut) if self.waiting is None else self.waiting
        self.reply.dummy[:] = dummy | earlier | idle
        self.waiting = earlier | cut | ended | idle
        self._stand_at_outcome(self.waiting & ~ended)
        if self.waiting.all():
            self._start_all()

    def _of_each(self, info: Any, name: str) -> list[Any]:
        """Return each copy's entry in an info, or None."""
        if isinstance(info, list):
            return [(one or {}).get(name) for one in info]
        given = info.get(f"_{name}", np.full(self.batch, name in info))
        return [info[name][row] if there else None for row, there in enumerate(given)]

    def _masks(self, info: Any) -> Any:
        masks = self._of_each(info, "action_mask")
        if any(mask is not None for mask in masks):
            return masks
        if hasattr(self.env.unwrapped, "action_masks"):
            return self._asked(self.env.unwrapped.action_masks)
        if self.holds_singles and self.env.unwrapped.call("has_wrapper_attr", "action_masks")[0]:
            return self._asked(self.env.unwrapped.call, "action_masks")
        return masks

    def _asked(self, method: Any, *arguments: Any) -> Any:
        if self.mode == AutoresetMode.SAME_STEP:
            raise ValueError(
                "under AutoresetMode.SAME_STEP, action_masks() cannot tell an episode's last "
                'mask; choose another mode, or give the masks as info["action_mask"]'
            )
        return method(*arguments)

    def _write_masks(self, column: np.ndarray, rows: np.ndarray, masks: Any, spared: Any) -> None:
        """The `spared` rows, such as last steps, need not give a mask."""
        for row in np.flatnonzero(rows):
            if masks[row] is None and not spared[row]:
                raise ValueError(NO_MASK)
            column[row] = masks[row] is None or self.actions.legal(masks[row])
