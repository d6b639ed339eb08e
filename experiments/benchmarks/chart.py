"""Draw the speed page's chart from its first table: python -m experiments.benchmarks.chart"""

import matplotlib.pyplot as plt
import numpy as np

from experiments.reporting import GALLERY, save

VERSIONS = ("jax 0.10.2", "jax 0.12.2")

page = (GALLERY.parent / "speed.md").read_text("utf-8")
table = page[page.index("| Workload") :].split("\n\n")[0]
ours, fastest = {}, {}
for line in table.splitlines()[2:]:
    name, contender, *cells = (cell.strip() for cell in line.strip("|").split("|"))
    rates = np.array([float(cell.split()[0]) for cell in cells[:2]])
    if name:
        workload, ours[name] = name, rates
    else:
        fastest[workload] = np.maximum(fastest.get(workload, 0), rates)

ax = plt.figure(figsize=(7.5, 4.2), layout="constrained").add_subplot()
ratios, rows = np.array([ours[name] / fastest[name] for name in fastest]), np.arange(len(fastest))
for column, version in enumerate(VERSIONS):
    bars = ax.barh(rows + 0.4 * column - 0.2, ratios[:, column] - 1, 0.38, left=1, label=version)
    ax.bar_label(bars, [f"{ratio:.3g}" for ratio in ratios[:, column]], padding=2, size="small")
ax.axvline(1, color="black", lw=0.8)
ax.set_yticks(rows, list(fastest))
ax.invert_yaxis()
ax.legend()
save(ax, "speed", xscale="log", xlim=(0.15, 600), xlabel="jsarsa's rate over the fastest peer's")
