"""Compiles a regular expression into a *matcher*: a native routine that gives RE2's answer.

`syntax` parses a pattern, `analysis` finds where the next few bytes decide how to go on, and
`source` writes the routine. That calls the intrinsics of `scans` and the routines of `rows`.

RE2 remains the definition. A pattern that is large, or has syntax that is not supported here, gets
no matcher. A matcher *declines* a row that it is not sure of, and RE2 then runs on the batch.
"""

import weakref

from turbine.functions.text.matchers import analysis, library, syntax
from turbine.functions.text.matchers.source import matcher_source
from turbine.ir.text import STRUCT, RoutineCall, routine_call
from turbine.native.routines import GeneratedRoutine

_COST = 30  # rough nanoseconds a row
# Equal calls must be one object, so that all the groups of a pattern share one pass.
_calls: weakref.WeakValueDictionary[str, RoutineCall] = weakref.WeakValueDictionary()


def has_matcher(pattern: str, groups: tuple[str, ...] = ()) -> bool:
    """Return whether a pattern that RE2 has accepted can be compiled, with these named groups."""
    return matcher_source(pattern, groups) is not None


def is_anchored(pattern: str) -> bool:
    """Return whether a pattern is known to match only at the start of a text."""
    try:
        return analysis.is_anchored(syntax.parse(pattern, ()).nodes)
    except syntax.UnsupportedPatternError:
        return False


def matcher(pattern: str, groups: tuple[str, ...] = ()) -> RoutineCall:
    """Return the primitive that calls a pattern's matcher. See `matcher_source` for its result."""
    source = matcher_source(pattern, groups)
    assert source is not None
    if (call := _calls.get(source)) is None:
        routine = GeneratedRoutine(source, "match", library.__name__)
        made = routine_call(routine, STRUCT, _COST, results=max(len(groups), 1))
        call = _calls.setdefault(source, made)
    return call
