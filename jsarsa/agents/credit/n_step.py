"""n-step returns."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa.agents.credit.base import Credit
from jsarsa.agents.td import Step
from jsarsa.core.arithmetic import times
from jsarsa.core.batching import both, or_true, pushed, repeat_when, select, zeros
from jsarsa.core.fields import count
from jsarsa.core.module import PyTree
from jsarsa.core.spec import Spec
from jsarsa.values.base import HasWeights, Q, blank_input, learn_returns


class Tail(NamedTuple):
    """The last n pairs of each environment, `[num_envs, n]`, oldest first.

    The return of a pair so far is `partial_return + weight * (the newest bootstrap)`.
    """

    obs: PyTree
    action: Array
    partial_return: Array
    weight: Array
    waiting: Array


class TailMemory(NamedTuple):
    """`bootstrap` is each environment's newest."""

    tail: Tail
    bootstrap: Array


class NStep(Credit[TailMemory]):
    """Updates each pair `n` steps later, towards its n-step return (Sutton and Barto, chapter 7).

    At the end of an episode, or of training, the waiting pairs are updated oldest first, each
    from the weights that the one before it left.

    Examples:
        >>> agent = agent.replace(credit=jsarsa.NStep(2))
        >>> walk = [jsarsa.Transition(0, 0, 0, 1), jsarsa.Transition(1, 0, 8, 0, terminated=True)]
        >>> print(jsarsa.replay(agent, agent.init(key, spec), walk).values[-1, :, 0])
        [4. 4.]
    """

    n: int = count(4, high=10_000)

    def init[State: HasWeights](
        self, key: Array, q: Q[State], q_state: State, spec: Spec, num_envs: int
    ) -> TailMemory:
        obs = blank_input(q, q_state, spec)
        entry = Tail(obs, jnp.int32(0), jnp.float32(0), jnp.float32(0), jnp.bool(False))
        return TailMemory(zeros((num_envs, self.n), entry), jnp.zeros(num_envs, jnp.float32))

    def update[State: HasWeights](
        self, q: Q[State], q_state: State, memory: TailMemory, step: Step
    ) -> tuple[State, TailMemory]:
        new = TailMemory(_extend(memory.tail, step), step.bootstrap)
        q_state = _learn(q, new, step.valid, 0, q_state)
        ended = both(step.ended, step.valid)
        settle = partial(_learn, q, new, ended)
        q_state = repeat_when(ended, range(1, self.n), settle, q_state, rewrites=not q.sparse)
        tail = new.tail._replace(waiting=new.tail.waiting & ~ended[:, None])
        return q_state, select(step.valid, new._replace(tail=tail), memory)

    def finish[State: HasWeights](self, q: Q[State], q_state: State, memory: TailMemory) -> State:
        known = jnp.isfinite(memory.bootstrap)
        return jax.lax.fori_loop(1, self.n, partial(_learn, q, memory, known), q_state)


def _learn[State: HasWeights](
    q: Q[State], memory: TailMemory, where: Array | None, slot: Any, q_state: State
) -> State:
    """Update the pairs that wait in one slot of the tail."""
    entry = jax.tree.map(lambda leaf: leaf[:, slot], memory.tail)
    returns = entry.partial_return + times(entry.weight, memory.bootstrap)
    return learn_returns(q, q_state, entry.obs, entry.action, returns, both(entry.waiting, where))


def _extend(tail: Tail, step: Step) -> Tail:
    """Let every waiting pair take in `step`, which then replaces the oldest."""
    gain = step.rest + times(step.continuation, step.reward)
    partial_return = tail.partial_return + times(tail.weight, gain[:, None])
    weight = tail.weight * (step.continuation * step.discount)[:, None]
    newest = Tail(
        step.obs, step.action, step.reward, step.discount, or_true(step.learns, step.ended)
    )
    return pushed(tail._replace(partial_return=partial_return, weight=weight), newest)
