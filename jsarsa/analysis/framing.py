"""Choosing the part of a learning curve that is worth showing."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes


def frame(ax: Axes, summary: xr.Dataset, time: str, end: int) -> None:
    """Leave out a start that dwarfs the gaps between curves, and a long flat end."""
    curves, margins = (
        x.transpose(..., time).values.reshape(-1, summary.sizes[time])
        for x in (summary["partial"], summary["high"] - summary["estimate"])
    )
    points, known = curves.shape[1], np.isfinite(curves)
    if points < 20 or not known[:, -(points // 10) :].any(1).all():
        return
    late, margins = curves[:, points // 5 :], np.nan_to_num(margins, posinf=0)
    low, high = curves[known].min(), curves[known].max()
    late_low, late_high = late[np.isfinite(late)].min(), late[np.isfinite(late)].max()
    room = max(3 * (late_high - late_low), abs(late_high + late_low), (high - low) / 30)
    if len(curves) > 1 and high - low > 1.5 * (late_high - late_low + room):
        low, high = max(low, late_low - room), min(high, late_high + room)
        ax.set_ylim(low - 0.05 * (high - low), high + 0.05 * (high - low))

    final = np.nanmean(curves[:, -(points // 10) :], 1, keepdims=True)
    # Beyond twice its margin, so that hardly any point of a flat curve counts by chance.
    moving = abs(curves - final) > 0.03 * (high - low) + 2 * margins
    if moving.any() and (last := np.flatnonzero(moving.any(0))[-1]) < points // 4:
        ticks = summary[time].values
        ax.set_xlim(0, ticks[max(2 * last, 7)])
        ax.set_xlabel(f"{ax.get_xlabel()} (no clear change from here to {end:,})")
