"""Plots of results. Each takes and returns matplotlib axes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from jsarsa.analysis.framing import frame
from jsarsa.analysis.statistics import TIME_AXES, headline, summarize
from jsarsa.analysis.words import axis_name, plain, setting_name, value_name
from jsarsa.core.checks import check_count

FEWEST_POINTS, MOST_POINTS = 10, 200


def new_axes(ax: Axes | None, **options: Any) -> Any:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.figure(layout="constrained").add_subplot(**options)


def _lines(summary: xr.Dataset, along: str) -> Iterator[tuple[str, xr.Dataset]]:
    """Give a labelled line for each combination of the other axes."""
    others = [axis for axis in summary["estimate"].dims if axis != along]
    names = [name for name, axis in summary.coords.items() if set(axis.dims) & set(others)]
    for index in np.ndindex(*(summary.sizes[axis] for axis in others)):
        line = summary.isel(dict(zip(others, index, strict=True)))
        words = [plain(setting_name(line, names))] if names else []
        if failed := int(line["failed"].sum()):
            words.append(f"{failed} runs failed")
        yield ", ".join(words), line


def draw(ax: Axes, summary: xr.Dataset, x: str, measure: str, **style: Any) -> Axes:
    """Draw solid lines where every run has a value, and dotted ones where only some have."""
    dotted, legend = False, list[tuple[Any, str]]()
    for label, line in _lines(summary, str(summary[x].dims[0])):
        numeric = line[x].dtype.kind in "iuf"
        line = line.sortby(x) if numeric else line
        if not style:  # Windows in which no episode ended would break the curve into dots.
            line = line.dropna(x, subset=["partial"])
        else:  # The values that only other lines have.
            line = line.dropna(str(line[x].dims[0]), subset=["runs"])
        ticks = line[x].values if numeric else _ticks(line, x)
        label += ": no values" * (not line["runs"].any() and bool(label))
        (drawn,) = ax.plot(ticks, line["estimate"], label=label, **style)
        color, legend = drawn.get_color(), legend + [(drawn, label)] * bool(label)
        ax.fill_between(ticks, line["low"], line["high"], color=color, alpha=0.2, lw=0)
        if (line["estimate"].isnull() & line["partial"].notnull()).any():
            ax.plot(ticks, line["partial"], ":", color=color, fillstyle="none", **style)
            dotted = True
    if dotted:
        legend.append((ax.plot([], [], "k:")[0], "only some runs have a value"))
    ax.set(xlabel=plain(axis_name(x)), ylabel=plain(measure))
    ax.spines[["top", "right"]].set_visible(False)
    if legend:  # Left to itself, matplotlib would skip a name that starts with "_".
        ax.legend(*zip(*legend, strict=True), fontsize="small" if len(legend) > 4 else None)
    return ax


def _ticks(summary: xr.Dataset, path: str) -> list[str]:
    return [plain(value_name(path, tick)) for tick in summary[path].values.tolist()]


def _in_windows(data: xr.Dataset, variable: str, time: str, size: int) -> xr.Dataset:
    if size == 1:
        return data
    edges = np.arange(0, data.sizes[time], size)

    def means(values: np.ndarray) -> np.ndarray:
        counts: Any = np.diff(edges, append=values.shape[-1])
        if time == "step":  # A window in which no episode ended has no return to add.
            counts = np.add.reduceat(known := ~np.isnan(values), edges, -1, np.int32)
            values = np.where(known, values, 0)
        with np.errstate(invalid="ignore"):
            return np.add.reduceat(values, edges, -1) / counts.astype(np.float32)

    curves = data[variable].transpose(..., time)
    windows = {variable: (curves.dims, means(curves.values))}
    return data.drop_dims(time).assign(windows).assign_coords({time: means(data[time].values)})


def _usual_window(data: xr.Dataset, variable: str, time: str) -> int:
    if time == "episode":
        return -(-data.sizes[time] // MOST_POINTS)
    for size in (1, 2, 4, 8, 16, 32)[: (data.sizes[time] // FEWEST_POINTS).bit_length()]:
        known = _in_windows(data, variable, time, size)[variable].notnull()
        so_far = known.cumsum(time)
        if (~known & (so_far > 0) & (so_far < known.sum(time))).mean() <= 0.01:
            return size
    return 1


def learning_curves(
    data: xr.Dataset,
    variable: str | None = None,
    *,
    window: int | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Draw a curve with its confidence band for each setting; `options` go to `summarize`.

    Each point is a mean over a `window` of episodes: by default, as few as leave at most 200
    points. After `steps=` it counts the curve's own points: by default, as few as leave hardly any
    gaps. The view leaves out a start that dwarfs the gaps between curves, and a long flat end;
    `ax.autoscale()` shows everything.
    """
    variable = headline(data, variable)
    (time,) = (axis for axis in TIME_AXES if axis in data[variable].dims)
    window = _usual_window(data, variable, time) if window is None else window
    window = check_count("window", window)
    measure = axis_name(variable) + f" (means of {window:,})" * (window > 1)
    summary = summarize(_in_windows(data, variable, time, window), variable, **options)
    axes = draw(new_axes(ax), summary, time, measure)
    axes.xaxis.set_major_formatter("{x:,.10g}")
    axes.locator_params("x", nbins=6, integer=True)
    frame(axes, summary, time, int(data[time][-1]))
    return axes


def sensitivity(
    data: xr.Dataset, x: str, variable: str | None = None, *, ax: Axes | None = None, **options: Any
) -> Axes:
    """Draw the mean over time against the setting `x`, with a line for each of the others."""
    variable = headline(data, variable)
    summary = summarize(data, variable, over_time=True, **options)
    return draw_sensitivity(new_axes(ax), summary, x, variable)


def draw_sensitivity(ax: Axes, summary: xr.Dataset, x: str, variable: str) -> Axes:
    draw(ax, summary, x, f"mean {axis_name(variable)}", marker="o", markersize=4)
    values = np.unique(summary[x])
    if values.dtype.kind in "iuf" and 0 < 10 * values[0] <= values[-1]:
        ax.set_xscale("log")
        if len(values) <= 8:
            ax.minorticks_off()
            ax.set_xticks(values, [f"{value:.3g}" for value in values])
    return ax


def heat_map(
    data: xr.Dataset,
    x: str,
    y: str,
    variable: str | None = None,
    *,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Color a grid of two settings by the mean over time. Cells count the runs that are amiss."""
    variable = headline(data, variable)
    summary = summarize(data, variable, over_time=True, **options)
    if set(summary["estimate"].dims) != {x, y}:
        raise ValueError(f"the axes are {summary['estimate'].dims}; select all but {x} and {y}")
    summary, axes = summary.transpose(y, x), new_axes(ax)
    image = axes.imshow(summary["estimate"], origin="lower", aspect="auto")
    axes.figure.colorbar(image, ax=axes, label=f"mean {plain(axis_name(variable))}")
    for axis, name in ((axes.xaxis, x), (axes.yaxis, y)):
        axis.set_ticks(range(summary.sizes[name]), _ticks(summary, name))
        axis.set_label_text(plain(axis_name(name)))
    amiss = {"failed": summary["failed"], "with no value": data.sizes["run"] - summary["runs"]}
    for row, column in np.argwhere(sum(counts.values for counts in amiss.values())):
        cell = {what: counts.values[row, column] for what, counts in amiss.items()}
        words = "\n".join(f"{count} {what}" for what, count in cell.items() if count)
        axes.text(
            column, row, words, ha="center", va="center", size="small", backgroundcolor="white"
        )
    return axes
