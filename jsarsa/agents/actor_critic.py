"""A softmax actor with Sarsa as its critic."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa.agents.base import Agent
from jsarsa.agents.inputs import as_mask, batched
from jsarsa.agents.sarsa import Sarsa, SarsaState, new_q_state
from jsarsa.agents.states import check_one_run, for_each_run
from jsarsa.core import actions
from jsarsa.core.arithmetic import times
from jsarsa.core.arrays import named
from jsarsa.core.batching import each
from jsarsa.core.fields import flag, number, part
from jsarsa.core.module import Number, PyTree, replaces
from jsarsa.core.schedules import Clock, at_time, clock_for, ticked
from jsarsa.core.spec import Spec
from jsarsa.core.types import Transition, UpdateInfo
from jsarsa.policies import Policy, Softmax
from jsarsa.values.base import Q


class ActorCriticState(NamedTuple):
    """The state of an `ActorCritic`: that of its actor's q, and that of its critic."""

    actor: Any
    critic: SarsaState
    clock: Clock | None
    spec: Spec
    num_envs: int

    @property
    def runs(self) -> tuple[int, ...]:
        """The leading axes, if it holds several runs."""
        return self.critic.runs


class _ActorPolicy(Policy):
    """The actor at one moment, as the policy whose values the critic learns."""

    actor: Q[Any]
    state: Any

    def probabilities(self, values: Any, mask: Array | None, obs: PyTree, spec: Spec) -> Array:
        return Softmax().probabilities(self.actor.values(self.state, obs), mask, obs, spec)


class ActorCritic(Agent[ActorCriticState]):
    """Learns a policy of its own, the actor, from the action values of a Sarsa critic.

    θ += β (A ∇log π(a | s) + `entropy` ∇H(π)), with A read before the critic's update.

    Attributes:
        actor: A `Table`, `Linear` or `Network` of preferences; π is their softmax, and β is
            their step size.
        critic: A `Sarsa` with no policy, and any target and credit.
        advantage: A is q(s, a) − Σ π q if true, and q(s, a) if false.
        entropy: The weight of the entropy bonus.

    Examples:
        >>> agent = jsarsa.ActorCritic(jsarsa.Table(), jsarsa.Sarsa(jsarsa.Table()))
        >>> print(agent.probabilities(agent.init(key, spec), 0))
        [0.5 0.5]
    """

    actor: Q[Any] = part(Q)
    critic: Sarsa = part(Sarsa)
    advantage: bool = flag(True)
    entropy: Number = number(0.01, 0, schedule=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.critic.policy is not None:
            raise ValueError(
                f"ActorCritic: the actor is the policy, so leave out the critic's "
                f"policy={self.critic.policy!r}"
            )
        if self.actor.has_memory or self.critic.has_memory:
            raise ValueError("ActorCritic: the actor and the critic cannot have memories")
        if self.actor.has_objective:
            raise ValueError(
                "ActorCritic: the actor follows the policy gradient, so it takes no loss=, "
                "auxiliary= or StatefulModel"
            )

    @property
    def uses_probability(self) -> bool:
        return self.critic.uses_probability

    @property
    def uses_next_action(self) -> bool:
        return self.critic.uses_next_action

    @property
    def sparse(self) -> bool:
        return self.actor.sparse and self.critic.sparse

    def init(self, key: Array, spec: Spec, num_envs: int = 1) -> ActorCriticState:
        actor_key, critic_key = jax.random.split(key)
        critic = self.critic.init(critic_key, spec, num_envs)
        clock = clock_for((self.actor, self.entropy))
        actor = new_q_state(self.actor, clock, actor_key, spec, critic.num_envs)
        return ActorCriticState(actor, critic, clock, spec, critic.num_envs)

    def restart(self, state: ActorCriticState) -> ActorCriticState:
        return state._replace(critic=self.critic.restart(state.critic))

    @for_each_run
    def weights(self, state: ActorCriticState) -> dict[str, PyTree]:
        """Return the weights of the `"actor"` and of the `"critic"`."""
        actor = self.actor.weights(state.actor)
        return {"actor": actor, "critic": self.critic.weights(state.critic)}

    @for_each_run
    def values(self, state: ActorCriticState, obs: PyTree) -> Array:
        return self.critic.values(state.critic, obs)

    @for_each_run
    def preferences(self, state: ActorCriticState, obs: PyTree) -> Array:
        return at_time(self.actor, state.clock).values(state.actor, state.spec.cast(obs))

    @for_each_run
    def probabilities(self, state: ActorCriticState, obs: PyTree, mask: Any = None) -> Array:
        preferences = self.preferences(state, obs)
        return Softmax().probabilities(preferences, as_mask(mask, state.spec), obs, state.spec)

    def act(self, key: Array, state: ActorCriticState, obs: PyTree, mask: Any = None) -> Array:
        check_one_run(state, "act(key, state, obs)")
        if replaces(self, ActorCritic, "probabilities"):
            return super().act(key, state, obs, mask)
        preferences = self.preferences(state, obs)
        return Softmax().sample(key, preferences, as_mask(mask, state.spec), obs, state.spec)

    @batched
    def update(
        self, state: ActorCriticState, transition: Transition
    ) -> tuple[ActorCriticState, UpdateInfo]:
        actor, entropy = at_time((self.actor, self.entropy), state.clock)
        ascent = each(lambda one: self._ascent(state, entropy, one), transition)
        critic = self.critic.replace(policy=_ActorPolicy(actor, state.actor))
        critic_state, info = critic.update(state.critic, transition)
        actor_state = actor.learn(state.actor, transition.obs, None, ascent, transition.valid)
        clock = ticked(state.clock, transition)
        reported, actor_state = actor.report(actor_state)
        extras = named({"actor": reported, "critic": info.extras})
        state = state._replace(actor=actor_state, critic=critic_state, clock=clock)
        return state, info._replace(extras=extras)

    def _ascent(self, state: ActorCriticState, entropy: Array, transition: Transition) -> Array:
        """Return the objective's gradient with respect to one state's preferences."""
        policy = self.probabilities(state, transition.obs, transition.mask)
        values = self.values(state, transition.obs)
        weight = actions.pick(values, transition.action)
        if self.advantage:
            weight = weight - actions.expectation(policy, values)
        taken = jax.nn.one_hot(transition.action, len(policy), dtype=jnp.float32)
        surprise = -jnp.log(jnp.where(policy > 0, policy, 1))
        spread = policy * (surprise - actions.expectation(policy, surprise))
        return times(weight, taken - policy) + times(entropy, spread)
