"""A finite MDP as sparse matrices, and the value of a policy in it. This module imports SciPy."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from jsarsa.envs.outcomes import Outcomes, decode


class NoFiniteAnswer(ValueError):
    pass


class SparseMDP:
    """`goes_on[s * actions + a, s']` is the chance of reaching s' without terminating."""

    def __init__(self, outcomes: Outcomes) -> None:
        probability = np.asarray(outcomes.probability, float)
        self.states, self.actions, width = probability.shape
        shape = probability.shape[:2]
        next_state, terminated = decode(np.asarray(outcomes.successor))
        legal = np.ones(shape, bool) if outcomes.mask is None else np.reshape(outcomes.mask, shape)
        # A state with no legal action is entered only at an episode's end, so any action will do.
        unused = np.logical_not(legal.any(1, keepdims=True))
        self.legal = legal | unused
        ends = terminated.reshape(probability.shape) | unused[..., None]
        self.can_end = ((probability > 0) & ends).any(-1)
        rows = np.arange(0, probability.size + 1, width)
        chances = np.where(ends, 0, probability).ravel()
        self.goes_on = sparse.csr_array((chances, next_state, rows), (len(rows) - 1, self.states))
        self.goes_on.eliminate_zeros()
        self.reward = (probability * np.reshape(outcomes.reward, probability.shape)).sum(-1)
        self.start = np.zeros(self.states)
        self.start[np.asarray(outcomes.start_state)] = outcomes.start_probability

    def expected(self, values: np.ndarray) -> np.ndarray:
        """Return `[states, actions]` expectations of the next state's value."""
        return (self.goes_on @ values).reshape(self.reward.shape)

    def backup(self, values: np.ndarray, discount: float) -> np.ndarray:
        return self.reward + discount * self.expected(values)

    def epsilon_greedy(self, choice: np.ndarray, epsilon: float) -> np.ndarray:
        policy = epsilon * self.legal / self.legal.sum(1, keepdims=True)
        policy[np.arange(self.states), choice] += 1 - epsilon
        return policy

    def best(self, q: np.ndarray) -> np.ndarray:
        return np.where(self.legal, q, -np.inf).argmax(1)

    def chain(self, policy: np.ndarray) -> Any:
        """Return the `[states, states]` transitions under a policy."""
        rows = np.arange(0, policy.size + 1, self.actions)
        weights = sparse.csr_array((policy.flatten(), np.arange(policy.size), rows))
        weights.eliminate_zeros()
        return weights @ self.goes_on

    def evaluate(self, policy: np.ndarray, discount: float) -> np.ndarray:
        """Return the state values of a policy."""
        chain, reward = discount * self.chain(policy), (policy * self.reward).sum(1)
        if discount == 1:
            endless = self._endless(chain, ((policy > 0) & self.can_end).any(1))
            if (paying := np.flatnonzero(endless & (reward != 0))).size:
                raise NoFiniteAnswer(
                    f"there is no finite answer: from state {paying[0]} an episode can go on, "
                    "and pay or cost, for ever; use a discount below 1 or AverageReward"
                )
            chain = sparse.diags_array(~endless * 1.0) @ chain
        system = (sparse.eye_array(self.states) - chain).tocsc()
        return linalg.spsolve(system, reward, permc_spec="MMD_AT_PLUS_A")

    @staticmethod
    def _endless(chain: Any, can_end: np.ndarray) -> np.ndarray:
        """Mark the states in classes that are never left."""
        count, component = csgraph.connected_components(chain, connection="strong")
        source, target = (component[ends] for ends in chain.nonzero())
        left = np.zeros(count, bool)
        left[source[source != target]] = left[component[can_end]] = True
        return ~left[component]
