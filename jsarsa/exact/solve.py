"""The exact values that Sarsa converges to."""

from typing import Any

import numpy as np

from jsarsa.core.checks import check_number, check_probabilities
from jsarsa.core.environment import replaced_code, require_compiled
from jsarsa.core.types import AverageReward
from jsarsa.envs.finite import Finite


def solve(env: Any, discount: Any = 1.0, *, epsilon: float = 0.0, policy: Any = None) -> np.ndarray:
    """Return exact `[states, actions]` action values in float64. Time limits are ignored.

    Illegal actions are NaN. A problem with no finite answer raises ValueError.

    Args:
        env: A finite environment.
        discount: γ, or `AverageReward()` for differential values, which are zero on average
            over the start states.
        epsilon: Solve for the best ε-greedy policy; 0 gives the optimal values.
        policy: In place of the best policy: `[actions]` or `[states, actions]` probabilities.

    Examples:
        >>> print(jsarsa.solve(jsarsa.envs.CliffWalking())[36])
        [ -13. -113.  -14.  -14.]
    """
    return _solution(env, discount, epsilon, policy)[0]


def expected_return(
    env: Any, discount: Any = 1.0, *, epsilon: float = 0.0, policy: Any = None
) -> float:
    """Return what the policy of `solve` earns from the start; with `AverageReward`, per step.

    Examples:
        >>> print(round(jsarsa.expected_return(jsarsa.envs.CliffWalking(), epsilon=0.1), 1))
        -20.7
    """
    return _solution(env, discount, epsilon, policy)[1]


def _solution(env: Any, discount: Any, epsilon: float, policy: Any) -> tuple[np.ndarray, float]:
    from jsarsa.exact import algorithms  # SciPy is slow to import.
    from jsarsa.exact.sparse_mdp import SparseMDP

    require_compiled(env, "solve")
    if not isinstance(env, Finite):
        raise TypeError(f"solve needs a table of outcomes, which {type(env).__name__} lacks")
    if replaced := sorted(replaced_code(type(env), Finite) & {"reset", "step", "_start", "_move"}):
        raise ValueError(
            f"solve works from the table of outcomes, but {type(env).__name__} has its own "
            f"{replaced[0]}, which may depart from it"
        )
    epsilon = check_number("epsilon", epsilon, 0, 1)
    if policy is not None and epsilon:
        raise ValueError("give either epsilon, for the best ε-greedy policy, or a policy")
    mdp = SparseMDP(env.outcomes)
    given = None if policy is None else _checked_policy(policy, mdp.legal)
    if isinstance(discount, AverageReward):
        q, earned = algorithms.differential_values(
            mdp,
            lambda q: mdp.epsilon_greedy(mdp.best(q), epsilon) if given is None else given,
        )
    else:
        discount = check_number("discount", discount, 0, 1)
        if given is None:
            values = algorithms.best_values(mdp, discount, epsilon)
        else:
            values = mdp.evaluate(given, discount)
        q, earned = mdp.backup(values, discount), float(mdp.start @ values)
    mask = env.outcomes.mask
    return q if mask is None else np.where(np.reshape(mask, q.shape), q, np.nan), earned


def _checked_policy(policy: Any, legal: np.ndarray) -> np.ndarray:
    """Rescale over the legal actions, as `Fixed` does."""
    table = np.asarray(policy, float)
    if table.shape not in (legal.shape, legal.shape[1:]):
        raise ValueError(
            f"policy has shape {table.shape}; it needs {legal.shape} or {legal.shape[1:]}"
        )
    check_probabilities("policy", table)
    weights = table * legal
    weights = np.where(weights.any(1, keepdims=True), weights, legal)
    return weights / weights.sum(1, keepdims=True)
