"""Searching text for literals, which serves equality, `contains` and simple regular expressions.

A search of `lower(text)` or `upper(text)` reads the original text and ignores case, where that
gives exactly the same answer.
"""

import ctypes
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import pyarrow as pa

from turbine.arrow import arrays
from turbine.dtypes import BOOL, STR
from turbine.functions.text import casing
from turbine.ir import ops
from turbine.ir.ops import ArrayFunction
from turbine.ir.text import Fused, prepared, routine_call
from turbine.ir.values import Value, vector
from turbine.native import interop
from turbine.native.routines import Routine
from turbine.native.simd import LINE
from turbine.native.text import matching
from turbine.native.text.columns import SLACK
from turbine.native.text.matching import FoldedSearch, NeedleSet
from turbine.native.text.prefilter import AT_END, AT_START, KEYS, PROBES, Needle, NeedleGroup

_CASE_BIT = 32  # the one bit in which the two cases of an ASCII letter differ
_MAX_BYTES = 256  # the longest literal for the native search, which bounds a near miss's cost


class Literal(NamedTuple):
    """Bytes to search for, which may be anchored to the start or the end of the text, or both."""

    data: bytes
    anchors: int = 0

    @classmethod
    def whole(cls, value: str | bytes) -> "Literal":
        """Return the literal that matches only text that is equal to `value`."""
        return cls(value.encode() if isinstance(value, str) else value, AT_START | AT_END)

    def __repr__(self) -> str:
        """Show it with `...` at each end that is not anchored."""
        before, after = ("" if self.anchors & end else "..." for end in (AT_START, AT_END))
        return f"{before}{self.data.decode(errors='replace')!r}{after}"

    @property
    def is_short(self) -> bool:
        """Whether the native search accepts this literal."""
        return len(self.data) <= _MAX_BYTES


class CaseFolding(NamedTuple):
    """A way to ignore case when searching for ASCII literals.

    ASCII letters differ from their other case by one bit, which the search ignores. But two other
    characters, such as the Kelvin sign, also fold to ASCII letters. A row that contains one of
    these exceptions is converted first.
    """

    exceptions: str
    letters: str  # what each exception folds to


ANY_CASE = CaseFolding("\u212a\u017f", "ks")  # RE2's (?i)
FOLDINGS = {
    casing.LOWER: CaseFolding("\u212a\u0130", "ki"),
    casing.UPPER: CaseFolding("\u017f\u0131", "si"),
}


@functools.lru_cache(maxsize=1024)
def needle_for(literal: Literal, ignores_case: bool = False) -> Needle:
    """Describe a literal to the routines that search for it."""
    data, anchors = literal
    case_bits = bytes(
        _CASE_BIT * (ignores_case and byte < 128 and chr(byte).isalpha()) for byte in data
    )
    wanted = pa.py_buffer((data.lower() if ignores_case else data) + bytes(SLACK))
    ignored = pa.py_buffer(case_bits + bytes(SLACK))
    return Needle(len(data), wanted.address, ignored.address, anchors, _owners=(wanted, ignored))


@functools.lru_cache(maxsize=1024)
def _any_of(*literals: Literal, ignores_case: bool = False) -> NeedleSet:
    """Return the `NeedleSet` that searches for any of the literals."""
    # An empty literal has no bytes to probe for, and is found at the start of every text.
    wanted = [Literal(data, anchors or AT_START * (not data)) for data, anchors in literals]
    needles = {each: needle_for(each, ignores_case) for each in wanted}
    anchored = Needle.array([needle for each, needle in needles.items() if each.anchors])
    others = {each.data: needle for each, needle in needles.items() if not each.anchors}
    groups = NeedleGroup.array(list(_grouped(others)))
    return NeedleSet(
        anchored=ctypes.addressof(anchored),
        anchored_count=len(anchored),
        groups=ctypes.addressof(groups),
        group_count=len(groups),
        ignored=_CASE_BIT * ignores_case,
        _owners=(anchored, groups, needles),
    )


def _grouped(needles: Mapping[bytes, Needle]) -> Iterator[NeedleGroup]:
    """Divide needles among few groups. Each has the shortest that is left, and all that fit."""
    pending = sorted(needles, key=len)
    while pending:
        last, nearby = min(len(pending[0]), LINE) - 1, pending[: 2 * KEYS][::-1]
        keyed = ((at, {data[at] % KEYS: data for data in nearby}) for at in range(last + 1))
        key_offset, members = max(keyed, key=lambda pair: len(pair[1]))
        offsets = [*dict.fromkeys([key_offset, 0, last, last // 2]), last, last][:PROBES]
        # The probes for an unused key are bytes that have another key, so they never match.
        probes = bytes(
            members[key][at] if key in members else key ^ 1 for at in offsets for key in range(KEYS)
        )
        addresses = [needles[members[k]].address if k in members else 0 for k in range(KEYS)]
        fields = map(tuple, (offsets, memoryview(probes).cast("q"), addresses))
        yield NeedleGroup(len(members), needles[pending[0]].address, *cast(Any, fields))
        pending = [data for data in pending if data not in members.values()]


def _ignoring_case(*literals: Literal) -> NeedleSet:
    return _any_of(*literals, ignores_case=True)


def _with_exceptions(folding: CaseFolding, *literals: Literal) -> FoldedSearch:
    """Return the search that ignores case, and also matches the folding's non-ASCII exceptions."""
    sets = (
        _ignoring_case(*literals),
        _any_of(*(Literal(each.encode()) for each in folding.exceptions)),
    )
    points, letters = (cast(Any, tuple(map(ord, each))) for each in folding)
    return FoldedSearch(*sets, points, letters, _owners=sets)


def search_column(values: pa.Array, literals: tuple[Literal, ...]) -> pa.Array:
    """Return whether each text contains any of the literals, for a call between kernels."""
    column = interop.describe(values)
    return interop.compute(matching.match_column, BOOL, column, _any_of(*literals))[0]


def _search(values: pa.Array, literals: Sequence[Literal], folding: CaseFolding | None) -> pa.Array:
    """Return whether each text matches any of the literals. This general route runs in Python."""

    def contains(value: str | bytes, literal: Literal) -> bool:
        if folding and isinstance(value, str):
            value = value.translate(str.maketrans(*folding))
        text, wanted = value.encode() if isinstance(value, str) else value, literal.data
        if folding:
            text, wanted = text.lower(), wanted.lower()
        # The tests are indexed by the anchors: none, the start, the end, or both.
        tests = [wanted in text, text.startswith(wanted), text.endswith(wanted), text == wanted]
        return tests[literal.anchors]

    return arrays.per_value(lambda v: any(contains(v, each) for each in literals), values, BOOL)


def _search_function(routine: Routine[..., int], cost: int) -> ArrayFunction:
    """Return the array function for a search, whose kernel form calls `routine`."""
    exact = routine_call(routine, BOOL, cost)
    with_exceptions = routine_call(matching.matches_any_case, BOOL, cost + 1)

    def fuse(text: Fused, literals: tuple[Literal, ...], folding: CaseFolding | None) -> Fused:
        letters = b"".join(literal.data for literal in literals).lower()
        if folding and any(ord(letter) in letters for letter in folding.letters):
            found = with_exceptions(text.data, prepared(_with_exceptions, folding, *literals))
        else:
            found = exact(text.data, prepared(_ignoring_case if folding else _any_of, *literals))
        return Fused(found, text.valid)

    return ArrayFunction(_search, cost, keeps_nulls=True, reads_encoded=True, fuse=fuse)


# The first search serves literals that are all anchored, and the second serves any.
SEARCHES = [_search_function(matching.matches_at_ends, 2), _search_function(matching.matches, 5)]


def match(a: Value, literals: Sequence[Literal], folding: CaseFolding | None = None) -> Value:
    """Build the test of whether text or bytes contain any of the literals.

    With a `folding`, the literals must be ASCII.
    """
    is_case_converted = a.data.kind is ops.Kind.VECTOR and a.data.detail in FOLDINGS
    if is_case_converted and folding is None and a.valid is ops.validity(a.data):
        convert_case = bytes.lower if a.data.detail is casing.LOWER else bytes.upper
        if all(data.isascii() and data == convert_case(data) for data, _ in literals):
            a, folding = replace(a, type=STR, data=a.data.args[0]), FOLDINGS[a.data.detail]
    call = SEARCHES[not all(literal.anchors for literal in literals)]
    return vector(call, BOOL, a, options=(tuple(literals), folding))
