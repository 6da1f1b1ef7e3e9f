"""Parses a JSON path, in any of the spellings that DuckDB has, into steps."""

import re
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

from turbine.errors import ExpressionError
from turbine.expr.catalog import constant
from turbine.expr.printer import shorten


class Child(NamedTuple):
    """A step to an object's member with a name, or to an array's item at a position."""

    name: str | None = None
    position: int | None = None  # a negative one counts from the end


Wildcard: TypeAlias = Literal["members", "items", "descendants"]
Path: TypeAlias = tuple[Child | Wildcard, ...]

_STEP = re.compile(
    r"""(?P<descendants> \.\*\* | \.\.\* | \.\.(?=\[) | \.(?=\.[^.]) )
      | (?P<members> \.\* ) | (?P<items> \[\*\] ) | (?P<past_end> \[\#\] )
      | \." (?P<quoted> (?:[^"\\]|\\.)++ ) " | \. (?P<name> [^."\[] [^.\[]* )
      | \[ (?P<from_end> \#?- )? (?P<index> [0-9]{1,19} ) \]""",
    re.VERBOSE | re.DOTALL,
)


def parse(path: str | int) -> Path:
    """Parse a path from `$`, a JSON pointer, a bare key or an index."""
    if isinstance(path, int):
        return (Child(position=path),)
    if path.startswith("/") or not path:
        return tuple(map(_pointer_step, path.split("/")[1:]))
    if not path.startswith("$"):
        return (Child(path),)
    steps, at = list[Child | Wildcard](), 1
    while at < len(path):
        if (found := _STEP.match(path, at)) is None:
            raise ExpressionError(
                f"the JSON path {shorten(path, 200)!r} is malformed at {shorten(path[at:], 40)!r}; "
                'its steps are like .name, ."any name", [0], [#-1], .* and [*]'
            )
        steps.append(_step(found))
        at = found.end()
    if steps.count("descendants") > 1:
        raise ExpressionError("a JSON path may search at any depth, with .. or .**, only once")
    return tuple(steps)


def _step(found: re.Match[str]) -> Child | Wildcard:
    if found["index"]:
        return Child(position=int(found["index"]) * (-1 if found["from_end"] else 1))
    if found["quoted"]:
        return Child(re.sub(r'\\(["\\])', r"\1", found["quoted"]))
    if found["name"] or found["past_end"]:
        return Child(found["name"])
    return "members" if found["members"] else "items" if found["items"] else "descendants"


def _pointer_step(token: str) -> Child:
    """Return a step of a pointer, as in RFC 6901. A malformed one matches nothing."""
    if re.search("~(?![01])", token):
        return Child()
    index = int(token) if re.fullmatch("0|[1-9][0-9]{0,18}", token) else None
    return Child(token.replace("~1", "/").replace("~0", "~"), index)


def has_wildcard(path: Path) -> bool:
    return not all(isinstance(step, Child) for step in path)


def _checked(given: Any) -> str | int:
    try:
        path = constant(given)
    except ExpressionError:
        raise ExpressionError(f"a JSON path must be a constant, not {given!r}") from None
    if type(path) not in (str, int):
        raise ExpressionError(f'expected a JSON path such as "$.a[0]", or an index, not {path!r}')
    parse(path)
    return path  # type: ignore[no-any-return]


def _read(given: Any) -> str | int | tuple[str | int, ...]:
    if not isinstance(given, list | tuple):
        return _checked(given)
    paths = tuple(map(_checked, given))
    if any(has_wildcard(parse(path)) for path in paths):
        raise ExpressionError("a list of JSON paths cannot have a wildcard; give that path alone")
    return paths


# The annotation of a parameter that takes one path or a list of them.
Paths: TypeAlias = Annotated[str | int | list[str] | tuple[str | int, ...], _read]
