"""Policy iteration for discounted and episodic tasks, and value iteration for continuing ones."""

from collections.abc import Callable

import numpy as np

from jsarsa.core.graphs import distances_from
from jsarsa.exact.sparse_mdp import NoFiniteAnswer, SparseMDP

TOLERANCE = 1e-11
MAX_SWEEPS = 200_000
LOOKAHEAD_SWEEPS = 50


def best_values(mdp: SparseMDP, discount: float, epsilon: float) -> np.ndarray:
    """Return the state values of the best ε-greedy policy."""
    choice, everywhere = _towards_an_end(mdp), np.arange(mdp.states)
    tried = set()
    while (fingerprint := hash(choice.tobytes())) not in tried:  # A repeat is only rounding.
        tried.add(fingerprint)
        values = ahead = mdp.evaluate(mdp.epsilon_greedy(choice, epsilon), discount)
        margin = TOLERANCE * abs(values).max()
        # Cheap sweeps carry an improvement further, which saves linear solves.
        for _ in range(LOOKAHEAD_SWEEPS):
            q = mdp.backup(ahead, discount)
            best = mdp.best(q)
            better = q[everywhere, best] > q[everywhere, choice] + margin
            if not better.any():
                break
            choice = np.where(better, best, choice)
            ahead = (mdp.epsilon_greedy(choice, epsilon) * q).sum(1)
        if ahead is values and discount == 1 and epsilon == 0:
            # No single change shows that waiting for ever, at no cost, beats a costly end.
            idle = _idle_actions(mdp, values < -margin)
            choice = np.where(idle.any(1), idle.argmax(1), choice)
    return values


def _idle_actions(mdp: SparseMDP, region: np.ndarray) -> np.ndarray:
    """Mark the actions with which an episode can stay in `region` for ever and be paid nothing."""
    idle = mdp.legal & (mdp.reward == 0) & ~mdp.can_end & region[:, None]
    while idle.any():
        leaves = idle & (mdp.expected(~idle.any(1) * 1.0) > 0)
        if not leaves.any():
            break
        idle &= ~leaves
    return idle


def _towards_an_end(mdp: SparseMDP) -> np.ndarray:
    """Return actions with finite values even with no discount, if there are any such."""
    edges = mdp.goes_on.tocoo()
    pairs, target, chance = (x[mdp.legal.ravel()[edges.row]] for x in (*edges.coords, edges.data))
    source, exits = pairs // mdp.actions, mdp.legal & mdp.can_end
    # Exits that pay the most come first, since a goal is a better guess than the nearest pit.
    prize = np.where(exits, mdp.reward, -np.inf)
    distance, aim = np.full(mdp.states, np.inf), np.zeros_like(exits)
    for stage in range(3):
        lost = np.isinf(distance)
        ends = exits & (prize == prize.max()) if stage == 0 else exits
        ends = (_idle_actions(mdp, lost) if stage == 2 else ends) & lost[:, None]
        if ends.any():
            found = distances_from(ends.any(1), target, source)
            distance = np.where(lost, found + stage * mdp.states, distance)
            aim |= ends
    closer = np.bincount(pairs, chance * (distance[target] < distance[source]), aim.size)
    return mdp.best(np.where(aim, 2, closer.reshape(aim.shape)))


def differential_values(
    mdp: SparseMDP, policy_of: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, float]:
    """Return action values, zero on average at the start, and the reward rate."""
    if (mdp.can_end & mdp.legal).any():
        state = (mdp.can_end & mdp.legal).any(1).argmax()
        raise ValueError(f"AverageReward is for continuing tasks, but state {state} can terminate")
    values, scale, last_spread = np.zeros(mdp.states), abs(mdp.reward).max(), np.inf
    for sweep in range(MAX_SWEEPS):
        q = mdp.backup(values, 1)
        gain = (policy_of(q) * q).sum(1) - values
        if (spread := np.ptp(gain)) <= TOLERANCE * max(scale, abs(values).max() / 100):
            return q - gain.mean(), float(gain.mean())
        if sweep % (100 + 4 * mdp.states) == 0:
            if spread > last_spread * (1 - 1e-9):
                break
            last_spread = spread
        values = values + gain / 2  # Half steps converge on periodic chains too.
        values -= mdp.start @ values
    raise NoFiniteAnswer(
        f"there is no single reward rate: it is about {gain.min():.6g} from state "
        f"{gain.argmin()} and {gain.max():.6g} from state {gain.argmax()}"
    )
