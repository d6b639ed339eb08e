"""Statistics and plots for what `sweep` and `Result.dataset` return."""

from jsarsa.analysis.curves import heat_map, learning_curves, sensitivity
from jsarsa.analysis.statistics import best_setting, paired_difference, rerun_best, summarize
from jsarsa.analysis.tables import value_table
from jsarsa.analysis.values import policy_arrows, value_surface

__all__ = [
    "best_setting",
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
