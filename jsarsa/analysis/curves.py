"""Plots of results. Each takes and returns matplotlib axes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from jsarsa.analysis.statistics import TIME_AXES, headline, summarize


def new_axes(ax: Axes | None, **options: Any) -> Any:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.figure(layout="constrained").add_subplot(**options)


def plain(value: Any) -> str:
    """Return a coordinate as text that matplotlib will not read as maths."""
    return (f"{value:.4g}" if isinstance(value, float) else str(value)).replace("$", r"\$")


def _lines(summary: xr.Dataset, along: str) -> Iterator[tuple[str, xr.Dataset]]:
    """Give a labelled line for each combination of the other axes."""
    others = [axis for axis in summary["estimate"].dims if axis != along]
    names = [name for name, axis in summary.coords.items() if set(axis.dims) & set(others)]
    for index in np.ndindex(*(summary.sizes[axis] for axis in others)):
        line = summary.isel(dict(zip(others, index, strict=True)))
        words = [f"{plain(name)} = {plain(line[name].item())}" for name in names]
        if failed := int(line["failed"].sum()):
            words.append(f"{failed} runs failed")
        yield ", ".join(words), line


def _draw(ax: Axes, summary: xr.Dataset, x: str, variable: str, **style: Any) -> Axes:
    """Draw solid lines where every run has a value, and dotted ones where only some have."""
    dotted = False
    for label, line in _lines(summary, str(summary[x].dims[0])):
        numeric = line[x].dtype.kind in "iuf"
        line = line.sortby(x) if numeric else line
        if not style:  # Windows in which no episode ended would break the curve into dots.
            line = line.dropna(x, subset=["partial"])
        ticks = line[x].values if numeric else [plain(tick) for tick in line[x].values]
        label += ": no values" * (not line["runs"].any() and bool(label))
        (drawn,) = ax.plot(ticks, line["estimate"], label=label, **style)
        color = drawn.get_color()
        ax.fill_between(ticks, line["low"], line["high"], color=color, alpha=0.2, lw=0)
        if (line["estimate"].isnull() & line["partial"].notnull()).any():
            ax.plot(ticks, line["partial"], ":", color=color, fillstyle="none", **style)
            dotted = True
    if dotted:
        ax.plot([], [], "k:", label="only some runs have a value")
    ax.set(xlabel=plain(x), ylabel=plain(variable))
    if ax.get_legend_handles_labels()[1]:
        ax.legend(fontsize="small")
    return ax


def learning_curves(
    data: xr.Dataset, variable: str | None = None, *, ax: Axes | None = None, **options: Any
) -> Axes:
    """Draw a curve with its confidence band for each setting; `options` go to `summarize`."""
    variable = headline(data, variable)
    (time,) = (axis for axis in TIME_AXES if axis in data[variable].dims)
    return _draw(new_axes(ax), summarize(data, variable, **options), time, variable)


def sensitivity(
    data: xr.Dataset, x: str, variable: str | None = None, *, ax: Axes | None = None, **options: Any
) -> Axes:
    """Draw the mean over time against the setting `x`, with a line for each of the others."""
    variable = headline(data, variable)
    summary = summarize(data, variable, over_time=True, **options)
    return _draw(new_axes(ax), summary, x, f"mean {variable}", marker="o", markersize=4)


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
    axes.figure.colorbar(image, ax=axes, label=f"mean {plain(variable)}")
    for axis, name in ((axes.xaxis, x), (axes.yaxis, y)):
        axis.set_ticks(
            range(summary.sizes[name]), [plain(tick) for tick in summary[name].values.tolist()]
        )
        axis.set_label_text(plain(name))
    amiss = {"failed": summary["failed"], "with no value": data.sizes["run"] - summary["runs"]}
    for row, column in np.argwhere(sum(counts.values for counts in amiss.values())):
        cell = {what: counts.values[row, column] for what, counts in amiss.items()}
        words = "\n".join(f"{count} {what}" for what, count in cell.items() if count)
        axes.text(
            column, row, words, ha="center", va="center", size="small", backgroundcolor="white"
        )
    return axes
