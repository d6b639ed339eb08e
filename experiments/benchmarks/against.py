"""python -m experiments.benchmarks.against CHECKOUT [PATTERN]

Times every row here and in another checkout, in alternation, which cancels a machine's drift.
"""

import contextlib
import io
import re
import statistics
import subprocess
import sys
from pathlib import Path

HERE, PAIRS = Path(__file__).parents[2], 11
SERVE = """
import sys; sys.path.insert(0, sys.argv[1]); import jsarsa; sys.path[0] = sys.argv[2]
from experiments.benchmarks.against import serve; serve()
"""


def serve() -> None:
    """Go through the rows. Name each, then time it for as long as the parent asks."""
    from experiments.benchmarks import rows, timing, workloads

    answers = sys.stdout

    def row(name, run, steps=None) -> float:
        print(name, file=answers, flush=True)
        while input() == "time":
            print(timing.seconds(run), file=answers, flush=True)
        return 1.0

    rows.row = row
    from experiments.benchmarks import breadth, interfaces

    for name, (runs, steps, contenders) in workloads.WORKLOADS.items():
        row(name, next(iter(contenders.values()))(runs, steps))
    with contextlib.redirect_stdout(io.StringIO()):
        for section in breadth.agents, breadth.sizes, interfaces.interfaces, interfaces.studies:
            section()


def compare(checkout: str, pattern: str = "") -> None:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    sides = [
        subprocess.Popen([sys.executable, "-c", SERVE, str(root), str(HERE)], **pipes)
        for root in (Path(checkout).resolve(), HERE)
    ]

    def ask(side, command: str) -> str:
        print(command, file=side.stdin, flush=True)
        return side.stdout.readline().strip()

    print("| Row | Rate here over there | First call there, here, s |\n|---|--:|--:|")
    name, _ = (side.stdout.readline().strip() for side in sides)
    while name:
        if re.search(pattern, name):
            first, later = [float(ask(side, "time")) for side in sides], []
            while len(later) < 3 or (len(later) < PAIRS and sum(map(sum, later)) < 6):
                later.append([float(ask(side, "time")) for side in sides])
            ratio = statistics.median(there / here for there, here in later)
            print(f"| {name} | {ratio:.2f} | {first[0]:.1f}, {first[1]:.1f} |", flush=True)
        name, _ = (ask(side, "next") for side in sides)


if __name__ == "__main__":
    compare(*sys.argv[1:])
