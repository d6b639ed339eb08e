"""Results as labelled arrays."""

from typing import TYPE_CHECKING, Any

import numpy as np

from jsarsa.training.budget import Budget

if TYPE_CHECKING:
    import xarray


def dataset(
    columns: dict[str, np.ndarray],
    axes: dict[str, int],
    coordinates: dict[str, Any],
    budget: Budget,
) -> "xarray.Dataset":
    """Arrange `columns`, whose rows are all the runs of all settings, along `axes`."""
    import xarray  # Importing jsarsa loads no data-frame library.

    if budget.episodes is None:
        time, ticks = "step", budget.ends * budget.num_envs
    else:
        time, ticks = "episode", np.arange(1, budget.episodes + 1)
    variables = {
        name: (
            (*axes, time)[: len(axes) + rows.ndim - 1],
            rows.reshape(*axes.values(), *rows.shape[1:]),
        )
        for name, rows in columns.items()
    }
    coordinates = coordinates | {"run": np.arange(axes["run"]), time: ticks}
    return xarray.Dataset(variables, coordinates, attrs={"num_envs": budget.num_envs})
