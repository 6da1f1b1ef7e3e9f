"""The rules that translate what Python does with a `str`: operators, methods and slices.

They call the catalog's rules for text, whose ops the planner fuses into the kernel. As in
`library`, a row bails out wherever the result might not be Python's.
"""

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from turbine.arrow import arrays, encodings
from turbine.dtypes import BOOL, I64, NULL, STR
from turbine.expr.node import CATALOG
from turbine.functions.comparison import compare
from turbine.functions.text import casing, literals, slicing, splitting
from turbine.functions.text.literals import Literal
from turbine.functions.types.conversion import convert
from turbine.functions.types.promotion import on_text
from turbine.ir import ops
from turbine.ir.ops import FALSE, TRUE, Op, Primitive
from turbine.ir.text import Fused, integer, prepared, routine_call
from turbine.ir.values import Failure, Value, constant
from turbine.lazy import pc
from turbine.native.text import characters
from turbine.native.text.prefilter import AT_END, AT_START
from turbine.udfs.translation.dynamic import (
    Dynamic,
    NotCompilableError,
    as_constant,
    as_value,
    choose,
    lift,
)
from turbine.udfs.translation.library import COMPARISONS, RULES, Rule

Outcome = tuple[Any, Op]  # a value of the translator, and the mask of the rows that bail out

_MAX_DIGITS = 640  # the lowest limit that `sys.set_int_max_str_digits` can put on `int`


def _call(name: str, *args: Any) -> Value:
    result: Value = CATALOG[name].rule(*args)
    return result


def _bail_out(*_: Value) -> Value:
    """The rule for arguments that make Python raise a `TypeError`."""
    return Value(BOOL, FALSE, failure=Failure(TRUE))


# Rows that only Python can handle


@functools.cache
def _special_cases(case: str | None) -> str:
    """Return the characters whose "lower" or "upper" case in Python may not be the kernel's."""
    if case is None:
        return ""
    points = (point for point in range(casing.CASED_CODE_POINTS) if not 0xD800 <= point < 0xE000)
    everything = "".join(map(chr, points))
    (in_kernel,) = pc.call_function(f"utf8_{case}", [pa.array([everything])]).to_pylist()
    forms = zip(everything, map(getattr(str, case), everything), in_kernel, strict=True)
    differing = "".join(character for character, python, kernel in forms if python != kernel)
    # A sigma has another lower case at the end of a word.
    return differing + "\N{GREEK CAPITAL LETTER SIGMA}" * (case == "lower")


def _special_case_set(case: str | None) -> characters.CharacterSet:
    return slicing.character_set(_special_cases(case))


_IS_UNUSUAL = routine_call(characters.is_unusual, BOOL, cost=1)


def _fuse_unusual(text: Fused, case: str | None) -> Fused:
    return Fused(_IS_UNUSUAL(text.data, prepared(_special_case_set, case)), text.valid)


@on_text(BOOL, cost=1, reads_encoded=True, fuse=_fuse_unusual)
def _is_unusual(values: pa.Array, case: str | None) -> pa.Array:
    """Return whether each text is not valid UTF-8, or has one of the `_special_cases`."""
    special = frozenset(_special_cases(case))

    def test(data: bytes) -> bool:
        try:
            return not special.isdisjoint(data.decode())
        except UnicodeDecodeError:
            return True

    return arrays.per_value(test, encodings.plain(values).cast(pa.large_binary()), BOOL)


def invalid_rows(value: Dynamic) -> Op:
    """Return the mask of the rows in which an argument is text, but is not valid UTF-8."""
    return _test(value, lambda text: _is_unusual(text, None))


def _test(value: Dynamic, rule: Rule) -> Op:
    """Return the mask of the rows in which a value is text that passes a test."""
    return value.rows_of(STR) & rule(value.text).data if STR in value.cases else FALSE


# Operators and built-in functions


def _length(text: Value) -> Value:
    return convert(_call("length", text), I64)


def _is_longer(text: Value, length: int) -> Op:
    return ops.GREATER(_length(text).data, ops.literal(length, I64))


def _add(a: Value, b: Value) -> Value:
    return _call("concat", a, b, "") if a.type == b.type else _bail_out()


def _comparison(test: Primitive) -> Rule:
    def rule(a: Value, b: Value) -> Value:
        if a.type == b.type:
            return compare(test, a, b)
        is_equality = test in (ops.EQUAL, ops.NOT_EQUAL)
        return constant(test is ops.NOT_EQUAL, BOOL) if is_equality else _bail_out()

    return rule


def _to_integer(text: Value) -> Value:
    """Parse ASCII digits. The other forms that `int` accepts, such as `1_000`, bail out."""
    number = convert(text, I64)
    return replace(number, failure=number.failure | Failure(_is_longer(text, _MAX_DIGITS)))


_RULES: dict[tuple[Any, int], Rule] = {
    (operator.add, 2): _add,
    **{(test.body, 2): _comparison(test) for test in COMPARISONS},
    (int, 1): _to_integer,
    (len, 1): _length,
}


def rule_for(function: Callable[..., Any], count: int) -> Rule:
    """Return the rule for a function of this many arguments, of which any may be text."""
    if (function, count) not in _RULES:
        raise NotCompilableError(f"uses {function.__name__} on text")
    of_text, of_numbers = _RULES[function, count], RULES.get((function, count), _bail_out)
    return lambda *args: (of_text if any(arg.type == STR for arg in args) else of_numbers)(*args)


def to_text(value: Dynamic) -> Any:
    """Translate `str`, which an f-string also calls for each of its fields."""
    options = []
    for kind, (rows, data) in value.cases.items():
        if kind == NULL:
            options.append((rows, lift("None")))
        elif kind == BOOL:
            options += [(rows & data, lift("True")), (rows, lift("False"))]
        else:
            options.append((rows, Dynamic.of(convert(as_value(kind, data), STR).data)))
    return choose(options)


def is_in(value: Dynamic, members: Sequence[str]) -> Op:
    """Return the mask of the rows in which a value is one of some constant texts."""
    return _test(value, lambda text: _call("is_in", text, tuple(members))) if members else FALSE


def contains(text: Value, part: Any) -> Op:
    return _call("contains", text, _constant(part, "looks in text for something", str)).data


# Slices


def _constant(value: Any, action: str, *kinds: type) -> Any:
    """Return a value that must be a constant of one of some types, for an action to compile."""
    found = as_constant(value)
    if type(found) not in kinds or type(value) is str:  # `lift` leaves a str that has surrogates
        raise NotCompilableError(f"{action} other than a constant {kinds[0].__name__}")
    return found


_SLICE = routine_call(characters.slice_between, STR, cost=4)


def _fuse_slice(text: Fused, start: int, stop: int) -> Fused:
    return Fused(_SLICE(text.data, integer(start), integer(stop)), text.valid)


@on_text(STR, cost=4, reads_encoded=True, fuse=_fuse_slice)
def _slice_between(values: pa.Array, start: int, stop: int) -> pa.Array:
    return arrays.per_value(lambda value: value[start:stop], values, STR)


def _slice(text: Value, start: int, stop: int | None) -> Dynamic:
    if stop is not None and min(start, stop) < 0:
        return Dynamic.of(_slice_between(text, start, stop).data)
    length = None if stop is None else max(stop - start, 0)
    return Dynamic.of(_call("substring", text, start, length).data)


def item(text: Value, index: Any) -> Outcome:
    """Translate `text[index]`, for a slice or a position."""
    if type(index) is slice:
        if index.step not in (None, 1):
            raise NotCompilableError("slices text with a step")
        return _slice(text, index.start or 0, index.stop), FALSE
    position = _constant(index, "indexes text with something", int)
    is_inside = _is_longer(text, max(position, ~position))
    return Dynamic.of(_call("substring", text, position, 1).data), ~is_inside


# Methods


class Parts:
    """The list that `split` returns. It is never built: each use searches the text instead."""

    def __init__(self, text: Value, separator: str, max_splits: int) -> None:
        if not separator or not Literal(separator.encode()).is_short:
            raise NotCompilableError("splits at a separator that is empty or very long")
        self._text, self._separator, self._max_splits = text, separator, max(max_splits, -1)

    def item(self, index: Any) -> Outcome:
        position = _constant(index, "indexes the parts of text with something", int)
        part = splitting.part(self._text, self._separator, self._max_splits, position)
        return Dynamic.of(part.data), ~part.valid

    def unpack(self, count: int) -> Outcome:
        """Return the parts as a tuple. Rows that have another number of parts bail out."""
        parts, missing = zip(*(self.item(lift(n)) for n in range(count + 1)), strict=True)
        return parts[:count], (missing[count - 1] | ~missing[count]) if count else TRUE

    def length(self) -> Dynamic:
        """Count the parts, by how much longer the text gets if each separator gains a character."""
        longer = _call("replace", self._text, self._separator, self._separator + " ")
        splits = ops.SUBTRACT(_length(longer).data, _length(self._text).data)
        if self._max_splits >= 0:
            limit = ops.like(splits, self._max_splits)
            splits = ops.select(ops.LESS(splits, limit), splits, limit)
        return Dynamic.of(ops.ADD(splits, ops.like(splits, 1)))


def _change_case(case: str) -> Callable[..., Outcome]:
    return lambda text, /: (Dynamic.of(_call(case, text).data), _is_unusual(text, case).data)


def _has_affix(anchor: int) -> Callable[..., Outcome]:
    def method(text: Value, affixes: Any, /) -> Outcome:
        wanted = [
            Literal(_constant(affix, "looks in text for something", str).encode(), anchor)
            for affix in (affixes if type(affixes) is tuple else [affixes])
        ]
        return Dynamic.of(literals.match(text, wanted).data if wanted else FALSE), FALSE

    return method


def _remove_affix(anchor: int) -> Callable[..., Outcome]:
    def method(text: Value, affix: Any, /) -> Outcome:
        length = len(_constant(affix, "removes something", str))
        rest = (
            _slice(text, length, None) if anchor == AT_START else _slice(text, 0, -length or None)
        )
        has_affix, _ = _has_affix(anchor)(text, affix)
        return choose([(has_affix.truth(), rest), (TRUE, Dynamic.of(text.data))]), FALSE

    return method


def _strip(text: Value, stripped: Any = None, /) -> Outcome:
    stripped = _constant(stripped, "strips something", str, type(None))
    return Dynamic.of(_call("trim", text, stripped).data), FALSE


def _replace(text: Value, old: Any, new: Any, /) -> Outcome:
    old, new = (_constant(each, "calls replace() with something", str) for each in (old, new))
    return Dynamic.of(_call("replace", text, old, new).data), FALSE


def _split(text: Value, /, sep: Any = None, maxsplit: Any = -1) -> Outcome:
    separator = _constant(sep, "splits at something", str)
    return Parts(text, separator, _constant(maxsplit, "limits a split with something", int)), FALSE


def _partition(text: Value, separator: Any, /) -> Outcome:
    parts, _ = _split(text, separator, 1)
    (head, _), (tail, is_missing) = parts.item(0), parts.item(1)
    return choose(
        [(is_missing, (head, lift(""), lift(""))), (TRUE, (head, separator, tail))]
    ), FALSE


_METHODS: dict[str, Callable[..., Outcome]] = {
    "lower": _change_case("lower"),
    "upper": _change_case("upper"),
    "startswith": _has_affix(AT_START),
    "endswith": _has_affix(AT_END),
    "removeprefix": _remove_affix(AT_START),
    "removesuffix": _remove_affix(AT_END),
    "strip": _strip,
    "replace": _replace,
    "split": _split,
    "partition": _partition,
}


def method_of(text: Value, name: str) -> Callable[..., Outcome]:
    """Return the function that translates a call of one of the methods of some text."""
    if name not in _METHODS:
        raise NotCompilableError(f"uses str.{name}")

    def call(*args: Any, **named: Any) -> Outcome:
        try:
            inspect.signature(_METHODS[name]).bind(text, *args, **named)
        except TypeError:
            raise NotCompilableError(f"calls {name}() with arguments that do not compile") from None
        return _METHODS[name](text, *args, **named)

    return call
