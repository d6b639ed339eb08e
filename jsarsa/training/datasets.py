"""Results as labelled arrays."""

from typing import TYPE_CHECKING, Any

import numpy as np

from jsarsa.execution.budget import Budget
from jsarsa.execution.measuring import PREFIX

if TYPE_CHECKING:
    import xarray


def dataset(
    columns: dict[str, np.ndarray],
    axes: dict[str, int],
    coordinates: dict[str, Any],
    budget: Budget,
    steps: np.ndarray | None,
) -> xarray.Dataset:
    """Arrange `columns`, whose rows are all the runs of all settings, along `axes`.

    `steps` holds the end of each window, or is None where there are episodes.
    """
    import xarray  # Importing jsarsa loads no data-frame library.

    points = max((rows.shape[1] for rows in columns.values() if rows.ndim > 1), default=0)
    time, ticks = ("episode", np.arange(1, points + 1)) if steps is None else ("step", steps)
    variables = {}
    for column, rows in columns.items():
        name = column.removeprefix(PREFIX)
        own_axes = (time, *(f"{name}_{axis}" for axis in range(rows.ndim - 2)))[: rows.ndim - 1]
        variables[name] = (*axes, *own_axes), rows.reshape(*axes.values(), *rows.shape[1:])
    coordinates = coordinates | {time: ticks}
    return xarray.Dataset(variables, coordinates, attrs={"num_envs": budget.num_envs})
