"""pgx's games for one player."""

from typing import Any

import jax
from jax import Array

from jsarsa.core.environment import Environment
from jsarsa.core.extras import import_extra
from jsarsa.core.spec import Spec
from jsarsa.core.types import TimeStep
from jsarsa.envs.suites.parts import (
    Adapter,
    Theirs,
    any_key,
    box_like,
    check_made,
    plain,
    refuse_players,
)


class PgxEnvironment(Adapter):
    def reset(self, key: Array) -> tuple[Any, TimeStep]:
        return self._shown(self.theirs.env.init(plain(key)))

    def step(self, key: Array, state: Any, action: Array) -> tuple[Any, TimeStep]:
        return self._shown(self.theirs.env.step(state, action, plain(key)))

    def _shown(self, state: Any) -> tuple[Any, TimeStep]:
        name, ends = self.theirs.env.id, (state.terminated, state.truncated)
        if name == "minatar-freeway":  # Only its clock ends it, which the player cannot see.
            ends = False, state.terminated | state.truncated
        mask = None if name.startswith("minatar") else state.legal_action_mask
        return state, TimeStep(state.observation, state.rewards[0], ends[0], ends[1], mask)


def from_pgx(env: Any) -> Environment:
    """Convert a pgx game for one player, or its id: `"minatar-breakout"` or `"2048"`."""
    env = import_extra("pgx").make(env) if isinstance(env, str) else env
    check_made("from_pgx", env, "num_players", "minatar-breakout")
    refuse_players(env.id, env.num_players)
    first = jax.eval_shape(env.init, any_key())
    spec = Spec(box_like(first.observation), len(first.legal_action_mask))
    return PgxEnvironment(Theirs(env), spec)
