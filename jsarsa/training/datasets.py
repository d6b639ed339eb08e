"""Results as labelled arrays."""

from typing import TYPE_CHECKING, Any

import numpy as np

from jsarsa.execution.budget import Budget

if TYPE_CHECKING:
    import xarray


def dataset(
    columns: dict[str, np.ndarray],
    axes: dict[str, int],
    coordinates: dict[str, Any],
    budget: Budget,
    steps: np.ndarray | None,
) -> "xarray.Dataset":
    """Arrange `columns`, whose rows are all the runs of all settings, along `axes`.

    `steps` holds the end of each window, or is None where there are episodes.
    """
    import xarray  # Importing jsarsa loads no data-frame library.

    points = max((rows.shape[1] for rows in columns.values() if rows.ndim > 1), default=0)
    time, ticks = ("episode", np.arange(1, points + 1)) if steps is None else ("step", steps)
    variables = {
        name: (
            (*axes, time)[: len(axes) + rows.ndim - 1],
            rows.reshape(*axes.values(), *rows.shape[1:]),
        )
        for name, rows in columns.items()
    }
    coordinates = coordinates | {"run": np.arange(axes["run"]), time: ticks}
    return xarray.Dataset(variables, coordinates, attrs={"num_envs": budget.num_envs})
