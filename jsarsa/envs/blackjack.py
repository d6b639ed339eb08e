"""Blackjack with an endless deck."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jsarsa._xla.looping import inner_scan
from jsarsa.core.batching import select
from jsarsa.core.spec import Discrete, Spec
from jsarsa.envs.task import Task

MOST_DRAWS = 11
"""The dealer's longest hand is six aces, a six and five aces: the shown card and 11 more."""


class Hand(NamedTuple):
    """`points` counts each ace as 1."""

    points: Array
    has_ace: Array
    cards: Array

    @classmethod
    def of(cls, card: Array) -> Hand:
        return cls(card, card == 1, jnp.int32(1))

    def add(self, card: Array) -> Hand:
        return Hand(self.points + card, self.has_ace | (card == 1), self.cards + 1)

    @property
    def soft(self) -> Array:
        return self.has_ace & (self.points <= 11)

    @property
    def total(self) -> Array:
        return jnp.where(self.soft, self.points + 10, self.points)

    @property
    def strength(self) -> Array:
        """Rank hands: a bust lowest, and a natural above any other 21."""
        natural = (self.cards == 2) & (self.total == 21)
        return jnp.where(self.total > 21, 0, jnp.where(natural, 22, self.total))


class Blackjack(Task):
    """Stick (0) or hit (1), as in Sutton and Barto's example 5.1 and `Blackjack-v1`.

    The observation is the player's total, the dealer's shown card, and whether the player
    holds an ace that counts 11.
    """

    @property
    def spec(self) -> Spec:
        return Spec((Discrete(32), Discrete(11), Discrete(2)), 2)

    def _deal(self, key: Array, cards: int) -> Array:
        rank = jax.random.bits(key, (cards,), jnp.uint32) % 13 + 1
        return jnp.minimum(rank, 10).astype(jnp.int32)

    def _start(self, key: Array) -> tuple[Hand, Array]:
        first, second, shown = self._deal(key, 3)
        return Hand.of(first).add(second), shown

    def _observe(self, world: Any) -> tuple[Array, ...]:
        player, shown = world
        return player.total, shown, player.soft

    def _move(self, key: Array, world: Any, action: Array) -> tuple[Any, Any, Any]:
        player, shown = world
        cards, hit = self._deal(key, MOST_DRAWS), action == 1
        player = select(hit, player.add(cards[0]), player)
        dealer, _ = inner_scan(
            lambda hand, card: (select(hand.total < 17, hand.add(card), hand), None),
            Hand.of(shown),
            cards,
            heavy=False,
        )
        bust = player.total > 21
        reward = jnp.where(hit, jnp.where(bust, -1, 0), jnp.sign(player.strength - dealer.strength))
        return (player, shown), reward.astype(jnp.float32), ~hit | bust
