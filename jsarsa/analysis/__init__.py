"""Statistics, tables and pictures of what `train` and `sweep` return."""

from jsarsa.analysis.animations import animate_episode, animate_learning
from jsarsa.analysis.comparison import Comparison, compare
from jsarsa.analysis.curves import heat_map, learning_curves, sensitivity
from jsarsa.analysis.statistics import best_setting, paired_difference, rerun_best, summarize
from jsarsa.analysis.tables import value_table
from jsarsa.analysis.values import blackjack_policy, policy_arrows, value_surface

__all__ = [
    "Comparison",
    "animate_episode",
    "animate_learning",
    "best_setting",
    "blackjack_policy",
    "compare",
    "heat_map",
    "learning_curves",
    "paired_difference",
    "policy_arrows",
    "rerun_best",
    "sensitivity",
    "summarize",
    "value_surface",
    "value_table",
]
