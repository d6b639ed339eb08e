"""The values that pass between environments, agents and loops."""

from typing import Any, NamedTuple

from jax import Array

from jsarsa.core.fields import number
from jsarsa.core.module import Module, Number, PyTree


class TimeStep(NamedTuple):
    """What an environment shows after `reset` or `step`.

    Attributes:
        obs: The observation. At an episode's end it is the true last one.
        reward: The reward of the step.
        terminated: The task ended, so nothing more can be earned.
        truncated: The episode was cut, by a time limit for example.
        mask: `[actions]`, true where an action is legal; None if all always are.
        info: A dict of arrays from `step`, which `Loop` logs. `train` makes a curve of each
            single number. Agents never see it.
    """

    obs: PyTree
    reward: Any = 0.0
    terminated: Any = False
    truncated: Any = False
    mask: Any = None
    info: dict[str, Any] | None = None


class Transition(NamedTuple):
    """One (s, a, r, s', a'), or one for each environment along a leading axis.

    Attributes:
        obs: s. For an agent with memory, this and `next_obs` are its contexts.
        action: a.
        reward: r.
        next_obs: s'. At an episode's end it is the true last one.
        next_action: The action taken next. Needed only where `agent.uses_next_action`.
        terminated: There is no bootstrap from `next_obs`.
        truncated: The episode ends, but `next_obs` is still bootstrapped from.
        mask: The legal actions in `obs`.
        next_mask: The legal actions in `next_obs`.
        valid: Where false, the transition changes nothing.
        probability: The probability with which `action` was taken. Needed only where
            `agent.uses_probability`.
    """

    obs: PyTree
    action: Any
    reward: Any
    next_obs: PyTree
    next_action: Any = None
    terminated: Any = False
    truncated: Any = False
    mask: Any = None
    next_mask: Any = None
    valid: Any = None
    probability: Any = None


class UpdateInfo(NamedTuple):
    """What an update saw, before it changed anything.

    Attributes:
        td_error: The one-step error δ = `target` − `value`.
        value: q(s, a).
        target: The one-step target.
        next_action: The a' of that target, or None if it uses none.
        extras: Further numbers by name, such as a network's `"gradient_norm"`, each single or
            one for each environment. `train` makes a curve of each.
    """

    td_error: Array
    value: Array
    target: Array
    next_action: Array | None = None
    extras: dict[str, Array] | None = None


class AverageReward(Module):
    """In place of a discount, for continuing tasks: differential Sarsa.

    δ = r − r̄ + q(s', a') − q(s, a) and r̄ += `step_size` δ (Sutton and Barto, section 10.3).

    Examples:
        >>> agent = agent.replace(discount=jsarsa.AverageReward(step_size=0.25))
        >>> state, _ = agent.update(agent.init(key, spec), jsarsa.Transition(0, 0, 8, 1, 0))
        >>> print(state.average_reward)
        2.0
    """

    step_size: Number = number(0.01, 0, 1, schedule=True)
