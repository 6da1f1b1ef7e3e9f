"""The exceptions that Turbine raises."""

import difflib
import re
from collections.abc import Iterable
from typing import Any


class TurbineError(Exception):
    """The base of every error that Turbine raises."""


class ExpressionError(TurbineError, TypeError):
    """An expression cannot be built, or does not fit its input's columns."""


class MissingColumnError(ExpressionError):
    """An expression names a column that its input lacks."""


class UnknownNameError(ExpressionError, AttributeError):
    """There is no such function, aggregate or method."""


class NamingError(ExpressionError, ValueError):
    """The names for a table function's columns clash, or are too many or too few."""


class HandlerError(TurbineError):
    """A consumer's handler or callback raised the exception that is this one's cause."""


class ComputeError(TurbineError, ValueError):
    """A row failed. `row` is its index in the caller's input."""

    input: Any = None  # that row as a batch, where it is at hand
    origin: Any = None  # the mask of the failure that was traced

    def __init__(self, problem: str, row: int) -> None:
        super().__init__(problem, row)
        self.problem = problem
        self.row = row

    def __str__(self) -> str:
        return f"row {self.row}: {self.problem}"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args  # without `input`, which is a view of all the rows

    def prefix(self, reason: str) -> None:
        self.problem = reason + self.problem
        self.args = (self.problem, self.row)

    def shift(self, rows: int) -> None:
        """Account for the rows that came before the piece of input that failed."""
        self.row += rows
        self.args = (self.problem, self.row)


def suggest(name: str, known: Iterable[str], plural: str) -> str:
    """The end of a message about an unknown name: the closest known ones, or else a few."""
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
    """A message with the credentials of any URL in it hidden.

    Give the URLs that it may quote, where they are known: a password can hold spaces or quotes.
    """
    for url in urls:
        credentials = url.split("://", 1)[-1].rpartition("@")[0]
        if ":" in credentials:
            text = text.replace(credentials, "[hidden]")
    return _SECRET_PARAMETER.sub(r"\1[hidden]", _CREDENTIALS.sub("[hidden]@", text))
