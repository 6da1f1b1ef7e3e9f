"""Runs many searches of one text as a *pattern set*, in one pass and with no code to compile.

`trees` parses each pattern or list of literals, `characters` turns its classes into bytes, and
`nfa` joins the trees into one automaton. `native.text.lazy_dfa` runs that, and gives each row some
words with a bit for each search. `planner.pattern_sets` decides which searches to gather.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NoReturn

from turbine.dtypes import BOOL, I64
from turbine.functions.text import literals, regex
from turbine.ir import ops
from turbine.ir.ops import ArrayFunction, Kind, Op, array_function
from turbine.ir.text import STRUCT, Fused, RoutineCall, nth_numbers, prepared, routine_call
from turbine.lazy import LazyModule
from turbine.native.text import lazy_dfa
from turbine.native.text.lazy_dfa import PATTERNS_PER_WORD, Automaton
from turbine.native.text.prefilter import AT_START

if TYPE_CHECKING:
    from turbine.codegen.lanes import Lanes
    from turbine.functions.text.sets import nfa, trees
else:
    nfa = LazyModule("turbine.functions.text.sets.nfa")
    trees = LazyModule("turbine.functions.text.sets.trees")

# Costs are in rough nanoseconds a row. That of a set hardly depends on its size.
PASS_COST = 200
PREFIX_PASS_COST = 60  # a set of prefixes stops at the first byte that none of them has
_PATTERN_COST = 15  # for a pattern that has a matcher, or is behind a prefilter
_BRANCH_COST = 12  # for each further branch, so that a long list of words is a set by itself


def cost_alone(op: Op) -> int:
    """Return the rough nanoseconds a row that a search takes outside a set, or 0 for other ops."""
    if op.kind is not Kind.VECTOR:
        return 0
    if op.detail in literals.SEARCHES:
        return int(op.detail.cost) * len(op.options[0])
    if op.detail.call is regex.search_with_re2:
        bars = 0 if op.detail.fuse else op.options[0].count("|")
        return _PATTERN_COST + _BRANCH_COST * int(bars)
    return 0


def is_for_prefixes(search: Op) -> bool:
    """Return whether a search is only for literals that the text must start with, or equal."""
    is_literal = search.detail in literals.SEARCHES
    return is_literal and all(each.anchors & AT_START for each in search.options[0])


def tree_of(search: Op) -> trees.Choice | None:
    """Return the tree for a search, or None if it cannot join a set."""
    is_literal = search.detail in literals.SEARCHES
    return (trees.tree_of_literals if is_literal else trees.tree_of_pattern)(*search.options)


def text_of(search: Op) -> Op:
    """Return the array that a set reads for a search."""
    return _match_set.as_encoded(search.args[0])


@dataclass(frozen=True, eq=False)
class _PatternSet:
    """The trees of a set. It compares by identity, so that ops need not hash thousands of them."""

    trees: Sequence[trees.Choice]

    def __repr__(self) -> str:
        return f"a set of {len(self.trees)} searches"


def _automaton(patterns: _PatternSet) -> Automaton:
    return nfa.build_automaton(patterns.trees)


@functools.cache  # equal calls must be one object, so that all the words share one pass
def _call_for(words: int) -> RoutineCall:
    return routine_call(lazy_dfa.match_set, STRUCT, PASS_COST, results=words)


def _fuse_set(text: Fused, patterns: _PatternSet, word: int) -> Fused:
    call = _call_for(lazy_dfa.words_for(len(patterns.trees)))
    return Fused(nth_numbers(word)(call(text.data, prepared(_automaton, patterns))), text.valid)


@ops.primitive(BOOL)
def _has_bit(word: Lanes, bit: Lanes) -> Lanes:
    return (word & bit) == bit


def _fuse_bit(word: Fused, bit: int) -> Fused:
    return Fused(_has_bit(word.data, ops.literal(1 << bit, I64)), word.valid)


# These two functions have only a kernel form. The first gives one word of a set's result. It may
# be part of a vector stage, as on a dictionary's entries, and then that stage's inner plan runs it.
@array_function(cost=PASS_COST, keeps_nulls=True, reads_encoded=True, fuse=_fuse_set)
def _match_set(*_: object) -> NoReturn:
    raise AssertionError("a pattern set runs only in a kernel")


_test_bit = ArrayFunction(NotImplemented, cost=0, keeps_nulls=True, fuse=_fuse_bit)


def as_set(text: Op, searches: dict[Op, trees.Choice]) -> dict[Op, Op]:
    """Return, for each search of a text, a call that reads its result from one shared pass."""
    patterns = _PatternSet(list(searches.values()))
    places = {op: divmod(number, PATTERNS_PER_WORD) for number, op in enumerate(searches)}
    return {
        op: _test_bit(BOOL, _match_set(I64, text, options=(patterns, word)), options=(bit,))
        for op, (word, bit) in places.items()
    }
