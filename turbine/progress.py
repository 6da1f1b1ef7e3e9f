"""A progress bar for a job that turns out to be long, on a terminal or in a notebook."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextvars import ContextVar
from html import escape
from typing import TypeVar

T = TypeVar("T", bound=Sized)
Update = Callable[
    [str, int, int | None], None
]  # what is being done, the rows so far, and of how many

DELAY, _INTERVAL = 1.0, 0.1  # seconds


class _Bar:
    def __init__(
        self,
        closing: contextlib.ExitStack,
        start: Callable[[], contextlib.AbstractContextManager[Update]],
    ) -> None:
        self._closing, self._start = closing, start
        self._update: Update | None = None
        self._due = time.monotonic() + DELAY

    def show(self, title: str, done: int, total: int | None) -> None:
        if time.monotonic() >= self._due:
            self._update = self._update or self._closing.enter_context(self._start())
            self._update(title, done, total)
            self._due = time.monotonic() + _INTERVAL


_bar: ContextVar[_Bar | None] = ContextVar("bar", default=None)


@contextlib.contextmanager
def shown() -> Iterator[None]:
    """Within this, what is `counted` moves a bar, which is gone at the end."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    in_notebook = hasattr(shell, "kernel")
    if _bar.get() or not (
        in_notebook or all(file and file.isatty() for file in (sys.stdout, sys.stderr))
    ):
        yield
        return
    with contextlib.ExitStack() as closing:
        closing.callback(
            _bar.reset, _bar.set(_Bar(closing, _in_notebook if in_notebook else _on_terminal))
        )
        yield


def counted(title: str, batches: Iterable[T], total: int | None = None) -> Iterator[T]:
    done = 0
    for batch in batches:
        yield batch
        done += len(batch)
        if bar := _bar.get():
            bar.show(title, done, total)


def _rows(done: int, total: int | None) -> str:
    return f"{done:,} rows" if total is None else f"{done:,} of {total:,} rows"


@contextlib.contextmanager
def _on_terminal() -> Iterator[Update]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    texts = (
        TextColumn(f"{{task.{part}}}", markup=False) for part in ("description", "fields[rows]")
    )
    columns = next(texts), BarColumn(), next(texts), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bars:
        task = bars.add_task("", total=None, rows="")
        yield lambda title, done, total: bars.update(
            task,
            description=title,
            completed=done,
            total=total,
            rows=_rows(done, total),
            refresh=True,
        )


@contextlib.contextmanager
def _in_notebook() -> Iterator[Update]:
    from IPython.display import HTML, display

    place = display(HTML(""), display_id=True)

    def update(title: str, done: int, total: int | None) -> None:
        share = f' value="{done}" max="{total}"' if total else ""
        place.update(HTML(f"{escape(title)} <progress{share}></progress> {_rows(done, total)}"))

    try:
        yield update
    finally:
        place.update(HTML(""))
