"""Draw the speed page's chart from its first table: python -m experiments.benchmarks.chart"""

import matplotlib.pyplot as plt
import numpy as np

from experiments.reporting import GALLERY, save

page = (GALLERY.parent / "speed.md").read_text("utf-8")
table = page[page.index("| Workload") :].split("\n\n")[0]
ours, fastest = {}, {}
for line in table.splitlines()[2:]:
    name, contender, *cells = (cell.strip() for cell in line.strip("|").split("|"))
    rate = float(cells[0].split()[0])
    if name:
        workload, ours[name] = name, rate
    else:
        fastest[workload] = max(fastest.get(workload, 0), rate)

ax = plt.figure(figsize=(7.5, 3.4), layout="constrained").add_subplot()
ratios = np.array([ours[name] / fastest[name] for name in fastest])
bars = ax.barh(list(fastest), ratios - 1, 0.6, left=1)
ax.bar_label(bars, [f"{ratio:.3g}" for ratio in ratios], padding=2, size="small")
ax.axvline(1, color="black", lw=0.8)
ax.invert_yaxis()
save(ax, "speed", xscale="log", xlim=(0.5, 300), xlabel="jsarsa's rate over the fastest peer's")
