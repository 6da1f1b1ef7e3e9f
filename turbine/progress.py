"""Shows a progress bar, on a terminal or in a notebook, once a job has run for a second."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import AbstractContextManager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T", bound=Sized)

SCANNING = "find the types"  # the bar's title while a file's column types are inferred
DELAY, _INTERVAL = 1.0, 0.1  # the seconds before the bar appears, and between redraws


@dataclass(eq=False)
class _RowCounter:
    """The progress of one step of a job, in rows."""

    title: str
    total: int | None = None
    done: int = 0

    def __str__(self) -> str:
        of = f" of {self.total:,}" if self.total else ""
        return f"{self.done:,}{of} rows" if self.done or of else ""


_Draw = Callable[[_RowCounter], None]

# The steps that are under way, outermost first, or None if no bar is shown.
_counts: ContextVar[list[_RowCounter] | None] = ContextVar("counts", default=None)


@contextlib.contextmanager
def show_bar() -> Iterator[None]:
    """Show a bar for the rows that `count_rows` counts in this block, and remove it at the end."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    in_notebook = hasattr(shell, "kernel")
    on_terminal = all(file and file.isatty() for file in (sys.stdout, sys.stderr))
    if _counts.get() is not None or not (in_notebook or on_terminal):
        yield
        return
    counts, is_over = list[_RowCounter](), threading.Event()
    args = _keep_drawing, _notebook_bar if in_notebook else _terminal_bar, counts, is_over
    (drawer := threading.Thread(target=copy_context().run, args=args, daemon=True)).start()
    token = _counts.set(counts)
    try:
        yield
    finally:
        _counts.reset(token)
        is_over.set()
        drawer.join()


def _keep_drawing(
    start: Callable[[], AbstractContextManager[_Draw]],
    counts: list[_RowCounter],
    is_over: threading.Event,
) -> None:
    """Wait for `DELAY`, and then redraw the outermost step's progress until the job is over."""
    if not is_over.wait(DELAY):
        with start() as draw:
            while not is_over.wait(_INTERVAL):
                draw(next(iter(counts[:1]), _RowCounter("working")))


def count_rows(title: str, batches: Iterable[T], total: int | None = None) -> Iterator[T]:
    """Pass batches through, and add their rows to the progress bar if one is shown."""
    if (counts := _counts.get()) is None:
        yield from batches
        return
    counts.append(count := _RowCounter(title, total))
    try:
        for batch in batches:
            yield batch
            count.done += len(batch)
    finally:
        counts.remove(count)


@contextlib.contextmanager
def _terminal_bar() -> Iterator[_Draw]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    title, rows = (
        TextColumn(f"{{task.fields[{name}]}}", markup=False) for name in ("title", "rows")
    )
    columns = title, BarColumn(), rows, TimeElapsedColumn()
    with Progress(
        *columns, console=Console(stderr=True), transient=True, auto_refresh=False
    ) as bar:
        bar.add_task("", total=None, title="", rows="")
        (task,) = bar.tasks

        def draw(count: _RowCounter) -> None:
            task.total = count.total  # set directly, as `update` cannot reset a total to unknown
            bar.update(
                task.id, completed=count.done, title=count.title, rows=str(count), refresh=True
            )

        yield draw


@contextlib.contextmanager
def _notebook_bar() -> Iterator[_Draw]:
    from html import escape

    from IPython.display import HTML, display

    place = display(HTML(""), display_id=True)

    def draw(count: _RowCounter) -> None:
        share = f' value="{count.done}" max="{count.total}"' if count.total else ""
        place.update(HTML(f"{escape(count.title)} <progress{share}></progress> {count}"))

    yield draw
    place.update(HTML(""))
