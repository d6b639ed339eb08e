"""Double learning (Sutton and Barto, section 6.7): one estimator chooses, and the other values."""

from jax import Array

from jsarsa.agents.targets import Outlook
from jsarsa.agents.td import Step, StepFunction
from jsarsa.core import actions
from jsarsa.core.pooling import devices, own_rows
from jsarsa.core.random import moved_on
from jsarsa.core.types import Transition


def crossed(step: StepFunction, values: Array, next_values: Array, tie: Array) -> StepFunction:
    """Make `step` value its choices by the other estimator's `values` and `next_values`.

    It then matters which of the best actions is chosen, and the random word `tie` decides.
    """

    def by_the_other(outlook: Outlook, values: Array) -> Outlook:
        best = actions.pick(values, actions.draw_marked(outlook.greedy, tie))
        return outlook._replace(values=values, best=best)

    def double(t: Transition, value: Array, here: Outlook, there: Outlook) -> Step:
        found = step(t, value, by_the_other(here, values), by_the_other(there, next_values))
        unset = found.baseline is None  # Then it would be the learner's own value.
        return found._replace(baseline=actions.pick(values, t.action)) if unset else found

    return double


def toss(words: Array, num_envs: int) -> tuple[Array, Array, Array]:
    """Return the next random words, where the first estimator learns, and words to break ties."""
    words, drawn = moved_on(words, num_envs * devices())
    coins, ties = map(own_rows, drawn)
    return words, coins & 1 == 1, ties
