"""The protocol of an action-value function."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa._xla.hints import fence, stored
from jsarsa.core import actions
from jsarsa.core.batching import each, flattened, share_of_mean, some
from jsarsa.core.module import Module, PyTree, replaces
from jsarsa.core.pooling import sum_over_devices
from jsarsa.core.spec import Spec
from jsarsa.core.types import Transition


class HasWeights(Protocol):
    """The state of a `Q`: a named tuple with the trainable pytree under `weights`."""

    @property
    def weights(self) -> PyTree: ...

    def _replace(self, *, weights: PyTree) -> Self: ...


class Aim(NamedTuple):
    """Where a batch's values are to go: by `error`, or if that is None, to `returns`."""

    error: Any
    returns: Any

    def errors(self, values: Array) -> Array:
        return self.returns - values if self.error is None else self.error


class Sequences(NamedTuple):
    """A batch of `[time, environments]` contexts in their order. Only `valid` ones happened.

    What goes with it, such as its actions, has one axis, like its `rows`.
    """

    contexts: PyTree
    valid: Array

    @property
    def rows(self) -> PyTree:
        return flattened(self.contexts)


def kept_in_state(maker: Module, weights: PyTree) -> Module | None:
    """Return the features or model for a state to record, unless each run's copy is large."""
    own, usual = (sum(map(jnp.size, jax.tree.leaves(tree))) for tree in (maker, weights))
    return jax.tree.map(jnp.asarray, maker) if own <= max(usual, 2**14) else None


class Q[State: HasWeights](Module):
    """An action-value function.

    A new kind defines `init`, `values` and `apply`, and keeps its state in a named tuple with
    the trainable pytree under `weights`. The other methods follow from those.

    Examples:
        >>> class Bias(NamedTuple):
        ...     weights: jax.Array
        >>> class Bandit(jsarsa.Q):
        ...     def init(self, key, spec, num_envs):
        ...         return Bias(jnp.zeros(spec.num_actions))
        ...     def values(self, state, obs):
        ...         return state.weights
        ...     def apply(self, state, direction, valid=None):
        ...         step_size = 0.5 if valid is None else jnp.where(valid, 0.5, 0)
        ...         return Bias(state.weights + step_size * direction)
        >>> agent = jsarsa.Sarsa(Bandit(), jsarsa.EpsilonGreedy())
        >>> state, _ = agent.update(agent.init(key, spec), jsarsa.Transition(0, 1, 4.0, 1, 0))
        >>> print(agent.values(state, 0))
        [0. 2.]
    """

    @property
    def sparse(self) -> bool:
        """Whether an observation has a few `Active` features, whose weights alone it touches."""
        return False

    @property
    def has_memory(self) -> bool:
        """Whether it defines `begin` or `observe`, and so takes their context as its `obs`."""
        return replaces(self, Q, "begin", "observe")

    @property
    def recurrent(self) -> bool:
        """Whether its context is learned, so that `predict` must be given `Sequences`."""
        return False

    @property
    def has_objective(self) -> bool:
        """Whether `descend` does more than follow δ ∇q, which is all that a trace can do."""
        return False

    @abstractmethod
    def init(self, key: Array, spec: Spec, num_envs: int) -> State:
        """Return a new state, for batches from `num_envs` environments."""

    @abstractmethod
    def values(self, state: State, obs: PyTree) -> Array:
        """Return `[actions]` values of one observation."""

    @abstractmethod
    def apply(self, state: State, direction: PyTree, valid: Array | None = None) -> State:
        """Step along `direction`, which is shaped like the weights, unless `valid` is false."""

    def begin(self, state: State, obs: PyTree) -> PyTree:
        """Return the context at the start of an episode."""
        return obs

    def observe(
        self, state: State, context: PyTree, action: Array, reward: Array, obs: PyTree
    ) -> PyTree:
        """Return the context after a step."""
        return obs

    def value(self, state: State, obs: PyTree, action: Array) -> Array:
        """Return q(s, a)."""
        return actions.pick(self.values(state, obs), action)

    def gradient(self, state: State, obs: PyTree, action: Array) -> PyTree:
        """Return ∇q(s, a), shaped like the weights."""

        def value(weights: PyTree) -> Array:
            return self.value(state._replace(weights=weights), obs, action)

        return jax.grad(value)(state.weights)

    def encode(self, state: State, obs: PyTree) -> PyTree:
        """Return a form of `obs` that the other methods accept too, and work faster from."""
        return obs

    def sample(self, obs: PyTree, transition: Transition) -> PyTree:
        """Return what a credit rule is to keep as the `obs` of a step, given the encoded one."""
        return obs

    def weights(self, state: State) -> PyTree:
        """Return the weights as users read them."""
        return state.weights

    def report(self, state: State) -> tuple[dict[str, Array], State]:
        """Return numbers about the latest step, for `UpdateInfo.extras`, and the state.

        Numbers that are cleared from the state here are only worked out if someone reads them.
        """
        return {}, state

    def predict(self, state: State, obs: PyTree, valid: Array | None) -> tuple[Array, State]:
        """Return `[batch, actions]` values of a batch that is being learned from, and the state.

        A q with a state of its own, such as running statistics, moves it on here, by the rows
        that are `valid`. Every credit rule calls this once for each step of the weights.
        """
        return each(lambda one: self.values(state, one), obs), state

    def learn(
        self, state: State, obs: PyTree, action: Array | None, error: Array, valid: Array | None
    ) -> State:
        """Step along the mean of `error` ∇q(s, a) over the valid rows of a batch.

        With `action=None`, `error` is `[batch, actions]` and moves every action's value.
        """
        return self.descend(state, obs, action, Aim(error, None), valid)

    def descend(
        self, state: State, obs: PyTree, action: Array | None, aim: Aim, valid: Array | None
    ) -> State:
        """Take the step of `learn`. `aim.errors(values)` gives the errors, from one pass."""
        values, pull_back, state = linearized(self, state, obs, action, valid)
        # Stored, or a CPU may work the errors out again for each weight.
        errors = stored(share_of_mean(aim.errors(values), valid))
        return self.apply(state, pull_back(errors), some(valid))


def learn_returns[State: HasWeights](
    q: Q[State], state: State, obs: PyTree, action: Array, returns: Array, valid: Array | None
) -> State:
    """Move a batch of pairs towards `returns`, from their values under the current weights."""
    if not replaces(q, Q, "learn", "value"):  # One forward pass then serves the gradient too.
        return q.descend(state, obs, action, Aim(None, returns), valid)
    rows = obs.rows if isinstance(obs, Sequences) else obs
    values = each(lambda s, a: q.value(state, s, a), rows, action)
    return q.learn(state, obs, action, fence(returns - values), valid)  # Read, and then write.


def linearized[State: HasWeights](
    q: Q[State], state: State, obs: PyTree, action: Array | None, valid: Array | None
) -> tuple[Array, Callable[[Array], PyTree], State]:
    """Return a batch's values, the function from errors to Σ error ∇q, and `predict`'s state."""

    def predict(weights: PyTree) -> tuple[Array, State]:
        values, later = q.predict(state._replace(weights=weights), obs, valid)
        return values if action is None else each(actions.pick, values, action), later

    values, pull_back, later = jax.vjp(predict, state.weights, has_aux=True)
    later = later._replace(weights=state.weights)
    return values, lambda error: sum_over_devices(pull_back(error)[0]), later


def blank_input[State: HasWeights](q: Q[State], state: State, spec: Spec) -> PyTree:
    """Return an example of what a `Step` holds as `obs`."""
    obs, no = spec.example(), jnp.bool(False)
    transition = Transition(obs, jnp.int32(0), jnp.float32(0), obs, None, no, no)
    return q.sample(q.encode(state, q.begin(state, obs)), transition)
