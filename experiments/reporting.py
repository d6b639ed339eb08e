"""How experiments print their checks and save their pictures."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

GALLERY = Path(__file__).parent.parent / "docs" / "gallery"


def new_axes():
    return plt.figure(figsize=(6.4, 4.2), layout="constrained").add_subplot()


def save(ax, name: str, **labels) -> None:
    ax.set(**labels)
    ax.figure.savefig(GALLERY / f"{name}.png", dpi=100)


def mean_and_error(values) -> tuple[float, float]:
    """Return the mean over runs and its standard error."""
    values = np.asarray(values, float)
    return values.mean(), values.std(ddof=1) / np.sqrt(values.size)


def compare(name: str, runs, published: float, reading_error: float) -> None:
    """Print ours beside a published value, which was a mean over as many runs."""
    ours, error = mean_and_error(runs)
    agrees = abs(ours - published) <= reading_error + 2 * np.sqrt(2) * error
    verdict = "agrees" if agrees else "DIFFERS"
    print(f"{name:44} ours {ours:9.3f} ± {error:<7.3f} published {published:8.3f}  {verdict}")


def check(name: str, passed: bool) -> None:
    print(f"{'ok  ' if passed else 'MISS'} {name}", flush=True)
