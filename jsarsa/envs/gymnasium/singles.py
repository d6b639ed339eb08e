"""Stepping single environments. Gymnasium's vectorizer would cost several times a simple step."""

from typing import Any

import numpy as np

from jsarsa.envs.gymnasium.actions import Actions
from jsarsa.envs.gymnasium.observations import as_numbers, writer
from jsarsa.envs.gymnasium.old_api import check_step_error, checked_reset
from jsarsa.host.line import Copies
from jsarsa.host.messages import IDLE, LAST, Reply

NO_MASK = 'mask=True, but there is neither an info["action_mask"] nor an action_masks() method'


def masks_method(env: Any) -> Any:
    return env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None


class Singles(Copies):
    def __init__(self, envs: list[Any], actions: Actions, reply: Reply) -> None:
        self.envs, self.actions, self.reply = envs, actions, reply
        self.masked = reply.first.mask is not None
        self.methods = list(map(masks_method, envs)) if self.masked else []
        # An environment may change an array that it is given, so each step gets a new one.
        self.native: Any = list(actions.native) if actions.native.ndim == 1 else _Rows(actions)
        self.show_outcome, self.show_first = (
            writer(envs[0].observation_space, iter(sight.obs), ())
            for sight in (reply.outcome, reply.first)
        )
        self.numbers = reply.reward.data, reply.terminated.data, reply.truncated.data

    def reset(self, seeds: np.ndarray) -> None:
        for row, seed in enumerate(seeds.tolist()):
            self._start(row, seed=seed)

    def _start(self, row: int, **arguments: Any) -> None:
        obs, info = checked_reset(self.envs[row], **arguments)
        self.show_first(row, obs)
        if self.masked:
            self.reply.first.mask[row] = self._legal(row, info, ended=False)

    def step(self, commands: memoryview) -> None:
        (rewards, ends, cuts), row = self.numbers, -1
        for command in commands:
            row += 1
            if command >= IDLE:
                continue
            try:
                obs, reward, ended, cut, info = self.envs[row].step(self.native[command % LAST])
            except ValueError as error:
                check_step_error(error)
                raise
            try:
                rewards[row], ends[row], cuts[row] = reward, ended, cut
            except TypeError, DeprecationWarning:
                rewards[row] = as_numbers("a reward", reward, ())
                ends[row], cuts[row] = (as_numbers("an episode's end", x, ()) for x in (ended, cut))
            self.show_outcome(row, obs)
            if self.masked:
                self.reply.outcome.mask[row] = self._legal(row, info, ended=ended or cut)
            if ended or cut or command >= LAST:
                self._start(row)

    def _legal(self, row: int, info: Any, *, ended: Any) -> Any:
        if info and "action_mask" in info:
            return self.actions.legal(info["action_mask"])
        if self.methods[row] is not None:
            return self.actions.legal(self.methods[row]())
        if not ended:  # A last step need not give a mask.
            raise ValueError(NO_MASK)
        return True


class _Rows:
    def __init__(self, actions: Actions) -> None:
        self.native = actions.native

    def __getitem__(self, index: int) -> np.ndarray:
        return self.native[index].copy()
