"""Timing the stages of one run. Whatever does the work reports to the `current` profile, if any."""

import contextlib
import time
from collections.abc import Iterable, Iterator, Sized
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Self, TypeVar

T = TypeVar("T", bound=Sized)

COMPILING, IN_PYTHON, READING = "compile", "functions in Python", "read"


@dataclass
class StageProfile:
    title: str
    seconds: float = 0.0
    rows_in: int = 0
    rows_out: int = 0


class Profile:
    """Where a run's time went. While it is entered, work is timed, and kept to one thread."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._stages: dict[object, StageProfile] = {COMPILING: StageProfile(COMPILING)}
        self._counted = 0.0  # the seconds of all stages together

    @property
    def compile_seconds(self) -> float:
        """To plan, and to compile or load machine code."""
        return self._stages[COMPILING].seconds

    @property
    def stages(self) -> list[StageProfile]:
        return list(self._stages.values())[1:]

    def __enter__(self) -> Self:
        self._token, self._start = current.set(self), time.perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        self.seconds += time.perf_counter() - self._start
        current.reset(self._token)

    @contextlib.contextmanager
    def timing(self, title: str, identity: object = None) -> Iterator[StageProfile]:
        """Add to a stage's time, less that of any stage inside it."""
        stage = self._stages.setdefault(identity or title, StageProfile(title))
        start, counted = time.perf_counter(), self._counted
        try:
            yield stage
        finally:
            own = time.perf_counter() - start - (self._counted - counted)
            stage.seconds += own
            self._counted += own

    def __repr__(self) -> str:
        rest = StageProfile("the rest", self.seconds - self._counted)
        lines = [f"{'ms':>10} {'share':>6} {'rows in':>13} {'rows out':>13}  stage"]
        for stage in (*self._stages.values(), rest):
            rows = (
                f"{count:,}" if stage.rows_in or stage.rows_out else ""
                for count in (stage.rows_in, stage.rows_out)
            )
            share = stage.seconds / (self.seconds or 1)
            lines.append(
                "{:10.3f} {:6.0%} {:>13} {:>13}  {}".format(
                    stage.seconds * 1000, share, *rows, stage.title
                )
            )
        return "\n".join(lines)


current: ContextVar[Profile | None] = ContextVar("profile", default=None)


@contextlib.contextmanager
def timing(title: str) -> Iterator[StageProfile]:
    """For work that takes long enough not to notice this."""
    profile = current.get()
    with profile.timing(title) if profile else contextlib.nullcontext(StageProfile(title)) as stage:
        yield stage


def timed(title: str, batches: Iterable[T]) -> Iterable[T]:
    """The same batches, with the making of them as a stage."""

    def each(rest: Iterator[T]) -> Iterator[T]:
        while True:
            with timing(title) as stage:
                if (batch := next(rest, None)) is None:
                    return
                stage.rows_in = stage.rows_out = stage.rows_out + len(batch)
            yield batch

    return each(iter(batches)) if current.get() else batches
