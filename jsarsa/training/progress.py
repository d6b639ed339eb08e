"""A progress bar for terminals and notebooks."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


@contextmanager
def progress_bar(enabled: bool) -> Iterator[Callable[[float], None] | None]:
    """Give a function that shows the fraction done, or None where nobody would see it."""
    if not (enabled and (_in_notebook() or sys.stderr.isatty())):
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(
        console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
    )
    task = bar.add_task("Training", total=1)
    if not _in_notebook():
        with bar:
            yield lambda fraction: bar.update(task, completed=fraction)
        return
    # Rich's own live display would need ipywidgets.
    cell = sys.modules["IPython"].display.display(bar.make_tasks_table(bar.tasks), display_id=True)

    def show(fraction: float) -> None:
        bar.update(task, completed=fraction)
        cell.update(bar.make_tasks_table(bar.tasks))

    yield show
