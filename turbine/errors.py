"""The exceptions that Turbine raises, and helpers for writing their messages."""

import re
from collections.abc import Iterable
from typing import Any


class TurbineError(Exception):
    """The base of every error that Turbine raises."""


class ExpressionError(TurbineError, TypeError):
    """An expression cannot be built, or does not fit its input's columns."""

    node: Any = None  # the part of an expression that is at fault, if that is known


class MissingColumnError(ExpressionError):
    """An expression names a column that its input lacks."""


class UnknownNameError(ExpressionError, AttributeError):
    """There is no such function, aggregate or method."""


class NamingError(ExpressionError, ValueError):
    """The names for a table function's columns clash, or are too many or too few."""


class HandlerError(TurbineError):
    """A consumer's handler or callback raised an exception, which is in `__cause__`."""


class MemoryBudgetError(TurbineError, MemoryError):
    """A run of a frame needs more memory than its budget, for rows that it cannot spill to disk."""


class ComputeError(TurbineError, ValueError):
    """A row failed. `row` is its index in the caller's input."""

    input: Any = None  # the failed row as a batch, if it is available
    origin: Any = None  # the failure mask that diagnosis traced the error to

    def __init__(self, problem: str, row: int) -> None:
        super().__init__(problem, row)
        self.problem = problem
        self.row = row

    def __str__(self) -> str:
        return f"row {self.row}: {self.problem}"

    def __reduce__(self) -> tuple[Any, ...]:
        # Without `input`, which is a slice that keeps all the rows alive.
        return type(self), self.args

    def prefix(self, reason: str) -> None:
        """Put some text at the start of the problem's description."""
        self.problem = reason + self.problem
        self.args = (self.problem, self.row)

    def shift(self, rows: int) -> None:
        """Add to `row` the number of rows that came before the batch that failed."""
        self.row += rows
        self.args = (self.problem, self.row)


def suggest(name: str, known: Iterable[str], plural: str) -> str:
    """Return a hint for an unknown name: the closest known names, or else a list of them."""
    import difflib

    names = list(known)
    folded = [other.strip().lower() for other in names]
    close = difflib.get_close_matches(name.lower(), folded, n=3)
    if close:
        matches = dict.fromkeys(names[folded.index(match)] for match in close)
        return f"did you mean {' or '.join(map(repr, matches))}?"
    if not names:
        return f"there are no {plural}"
    more = f" and {len(names) - 20} more" if len(names) > 20 else ""
    return f"the {plural} are {', '.join(map(repr, names[:20]))}{more}"


_CREDENTIALS = re.compile(r"(?:(?<=://)|(?<![^\s'\"(=]))(?!\w+://)[^\s:/@'\"]*:\S*@")
_SECRET_PARAMETER = re.compile(
    r"([?&;][\w.-]*(?:secret|password|token|sig|key)[\w.-]*=)[^&\s'\"]+", re.I
)


def without_secrets(text: str, *urls: str) -> str:
    """Return a message with the credentials of any URL in it hidden.

    Pass the URLs that the message may quote, if they are known. A password can contain spaces or
    quotes, which the patterns alone would miss.
    """
    for url in urls:
        credentials = url.split("://", 1)[-1].rpartition("@")[0]
        if ":" in credentials:
            text = text.replace(credentials, "[hidden]")
    return _SECRET_PARAMETER.sub(r"\1[hidden]", _CREDENTIALS.sub("[hidden]@", text))
