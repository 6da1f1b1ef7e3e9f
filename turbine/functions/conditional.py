"""Conditional expressions, and functions that test for nulls or replace them."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from inspect import Parameter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from turbine import dtypes
from turbine.arrow import arrays, encodings, lists, splicing
from turbine.dtypes import BINARY, BOOL, I32, I64, NULL, STR, DType
from turbine.errors import ExpressionError
from turbine.expr import Expr, Operand, Subject, function
from turbine.expr.node import CATALOG, Function, Node
from turbine.expr.wrapper import as_operand, as_subject
from turbine.functions.comparison import compare
from turbine.functions.json import casts as json_casts
from turbine.functions.nested.containers import keeping_json, without_encoded_parts
from turbine.functions.numbers import integers
from turbine.functions.types import categories
from turbine.functions.types.promotion import boolean, unify
from turbine.ir import ops
from turbine.ir.ops import TRUE, Kind, Op, array_function
from turbine.ir.text import (
    Fused,
    constant_text,
    prepared,
    select_text,
    text_at_index,
    text_table,
)
from turbine.ir.values import NEVER, Failure, Value, constant, from_array, to_array
from turbine.lazy import pc

__all__ = ["coalesce", "if_null", "is_not_null", "is_null", "null_if", "try_", "when"]

_MAX_CONSTANTS = 1 << 14  # the largest table that nested conditionals are merged into


class _Branch(NamedTuple):
    """One branch of a conditional."""

    taken: Op  # the rows whose condition is true
    condition_failure: Failure  # the rows where evaluating the condition fails
    value: Value


def _first_taken(branches: Sequence[_Branch], default: Value) -> Value:
    """Return for each row the value of the first branch that it takes, or else the default."""
    failure = default.failure
    for taken, condition_failure, value in reversed(branches):
        failure = condition_failure | value.failure.only(taken) | failure.only(~taken)
    values = [*(branch.value for branch in branches), default]

    def pick(choices: Sequence[Op]) -> Op:
        picked = choices[-1]
        for branch, choice in reversed(list(zip(branches, choices, strict=False))):
            picked = ops.select(branch.taken, choice, picked)
        return picked

    if default.type == NULL:
        return replace(default, failure=failure)
    if dtypes.is_native(default.type):
        data, valid = pick([v.data for v in values]), pick([v.valid for v in values])
        return Value(default.type, data, valid, failure)
    choices, is_text = [to_array(value) for value in values], default.type in (STR, BINARY)
    if is_text and (table := _as_constant_table(choices)):
        index = ops.pack(I32, pick(table[0]), pick([value.valid for value in values]))
        data = _look_up(default.type, index, options=(table[1], default.type))
    elif is_text:
        pairs = zip((ops.pack(BOOL, each.taken, TRUE) for each in branches), choices, strict=False)
        data = _choose_text(default.type, *itertools.chain(*pairs), choices[-1])
    else:
        index = ops.pack(I32, pick([ops.literal(n, I32) for n in range(len(values))]), TRUE)
        is_plain_list = pa.types.is_list(dtype := default.type) and dtype == lists.plain_type(dtype)
        data = (_choose_list if is_plain_list else _choose)(dtype, index, *choices)
    return replace(from_array(data), failure=failure)


def _as_constant_table(choices: list[Op]) -> tuple[list[Op], tuple[Any, ...]] | None:
    """Gather the constants of all choices in one table, and return each choice's index into it.

    Return None unless every choice is a constant or a conditional over constants.
    """
    indices, constants = [], list[Any]()
    for choice in choices:
        if choice.kind is Kind.LITERAL:
            indices.append(ops.literal(len(constants), I32))
            constants.append(choice.detail)
        elif (
            choice.detail is _look_up and len(constants) + len(choice.options[0]) <= _MAX_CONSTANTS
        ):
            indices.append(integers.plus(choice.args[0].args[0], len(constants)))
            constants += choice.options[0]
        else:
            return None
    return indices, tuple(constants)


def _fuse_look_up(index: Fused, constants: tuple[Any, ...], dtype: DType) -> Fused:
    if index.data.kind is Kind.LITERAL:
        return Fused(constant_text(constants[index.data.detail]), index.valid)
    return Fused(
        text_at_index(ops.to(index.data, I64), prepared(text_table, *constants)), index.valid
    )


@array_function(cost=3, keeps_nulls=True, fuse=_fuse_look_up)
def _look_up(index: pa.Array, constants: tuple[Any, ...], dtype: DType) -> pa.Array:
    """Return the constant at each row's index."""
    return pa.array(constants, dtype).take(index)


def _fuse_choice(*args: Fused) -> Fused:
    data, valid = args[-1]
    for (taken, _), choice in reversed(list(zip(args[:-1:2], args[1::2], strict=True))):
        data, valid = select_text(taken, choice.data, data), ops.select(taken, choice.valid, valid)
    return Fused(data, valid)


@array_function(cost=2, reads_encoded=True, fuse=_fuse_choice)
def _choose_text(*args: pa.Array) -> pa.Array:
    """Return the text that goes with the first true condition, or else the default.

    The arguments are pairs of a condition and a text, and then the default.
    """
    return pc.case_when(pc.make_struct(*args[:-1:2]), *args[1::2], args[-1])


@array_function(cost=20)
def _choose(index: pa.Array, *choices: pa.Array | pa.Scalar) -> pa.Array:
    """Return for each row the value, of any type, of the choice that its index names."""
    is_column = np.array([isinstance(choice, pa.Array) for choice in choices])
    parts = [choice if isinstance(choice, pa.Array) else pa.repeat(choice, 1) for choice in choices]
    starts = np.cumsum([0, *map(len, parts)])
    chosen = arrays.numbers(index, np.int32)
    positions = starts[chosen] + is_column[chosen] * np.arange(len(index))
    return encodings.take(arrays.join(parts), arrays.from_numbers(positions))


def _like_choices(result: Value, choices: Sequence[Value]) -> Value:
    if lists.is_container(result.type) and result.type == lists.plain_type(result.type):
        return keeping_json(result, *(choice.type for choice in choices))
    return json_casts.chosen_from(categories.chosen_from(result, choices), choices)


@array_function(cost=10)
def _choose_list(index: pa.Array, *choices: pa.Array | pa.Scalar) -> pa.Array:
    return splicing.chosen(index, choices)


def conditional(*args: Value) -> Value:
    """Apply the rule of `when` to pairs of a condition and a value, and an optional default."""
    conditions = [boolean(arg) for arg in args[:-1:2]]
    default = args[-1] if len(args) % 2 else constant(None, NULL)
    choices = [*args[1::2], default]
    *values, default = unify(list(map(without_encoded_parts, choices)), "mix the branch")
    pairs = zip(conditions, values, strict=True)
    branches = [_Branch(c.valid & c.data, c.failure, value) for c, value in pairs]
    return _like_choices(_first_taken(branches, default), choices)


class When:
    """An unfinished conditional, whose last condition still needs its `then`."""

    why_not_an_expression = "when(...) needs .then(...)"

    def __init__(self, args: tuple[Node, ...]) -> None:
        self._args = args

    def then(self, value: Operand) -> "Then":
        """Give the result for the rows where this is the first true condition."""
        return Then(Node("when", (*self._args, as_operand(value))))

    def __getattr__(self, name: str) -> Any:
        if name in ("otherwise", "alias") or name in CATALOG:
            raise ExpressionError(f"{self.why_not_an_expression} before .{name}(...)")
        raise AttributeError(name)


class Then(Expr):
    """A conditional that can take more branches. Rows that take no branch are null."""

    __slots__ = ()

    def when(self, condition: Subject) -> When:
        """Add a branch for the rows that took no earlier one."""
        return When((*self.node.args, as_subject(condition)))

    def otherwise(self, value: Operand) -> Expr:
        """Give the result for the rows where no condition is true."""
        return Expr(Node("when", (*self.node.args, as_operand(value))))


def when(condition: Subject) -> When:
    """Start `when(c).then(v).when(c2).then(v2).otherwise(d)`. A null condition falls through.

    A row fails only in the branch that it takes.

    >>> a, b = fn.col("a"), fn.col("b")
    >>> evaluate(fn.when(b != 0).then(a // b).otherwise(-1), a=[8, 8], b=[2, 0])
    [4, -1]
    """
    return When((as_subject(condition),))


def _branch_guards(earlier: list[Value]) -> Iterator[Op]:
    """Yield the rows that need each argument of `when`. See `Function.guards`."""
    undecided = TRUE
    while True:
        yield undecided
        test = boolean(earlier[-1])
        undecided &= ~test.failure.rows
        yield undecided & test.valid & test.data
        undecided &= ~(test.valid & test.data)


_ARGS = (Parameter("args", Parameter.VAR_POSITIONAL),)
CATALOG["when"] = Function(
    "when", when, conditional, _ARGS, guards=_branch_guards, sees_categories=True
)


def _coalesce_guards(earlier: list[Value]) -> Iterator[Op]:
    """Yield the rows that need each argument of `coalesce`: those that are null so far."""
    undecided = TRUE
    while True:
        yield undecided
        undecided &= ~earlier[-1].valid & ~earlier[-1].failure.rows


def first_non_null(*args: Value) -> Value:
    """Apply the rule of `coalesce`, as a conditional that takes each value where it is valid."""
    *values, last = unify(list(map(without_encoded_parts, args)))
    # The array of a branch keeps its nulls, though no row that takes it is null.
    known = [replace(v, valid=TRUE) if dtypes.is_native(v.type) else v for v in values]
    branches = [
        _Branch(value.valid, value.failure, replace(result, failure=NEVER))
        for value, result in zip(values, known, strict=True)
    ]
    return _like_choices(_first_taken(branches, last), args)


@function(first_non_null, guards=_coalesce_guards, sees_categories=True)
def coalesce(*exprs: Operand) -> Expr:
    """Return the first argument that is not null.

    >>> evaluate(fn.coalesce("nick", fn.col("name"), "?"), nick=["Al", None], name=["Alan", None])
    ['Al', '?']
    """


@function(first_non_null, guards=_coalesce_guards, sees_categories=True, sql_names=("ifnull",))
def if_null(a: Subject, fallback: Operand) -> Expr:
    """Return `a`, or `fallback` where `a` is null.

    >>> evaluate(fn.if_null("a", 0), a=[1, None])
    [1, 0]
    """


def _null_if(a: Value, b: Value) -> Value:
    a, same = without_encoded_parts(a), compare(ops.EQUAL, a, b)
    valid = a.valid & ~(same.valid & same.data)
    result = Value(a.type, a.data, valid, a.failure | same.failure, categories=a.categories)
    return json_casts.chosen_from(result, [a])


@function(_null_if, sees_categories=True, sql_names=("nullif",))
def null_if(a: Subject, b: Operand) -> Expr:
    """Return null where `a` equals `b`, and otherwise `a`.

    >>> evaluate(fn.null_if("size", "-"), size=["512", "-"])
    ['512', None]
    """


def _try(a: Value) -> Value:
    a = a if a.failure.rows is ops.FALSE else without_encoded_parts(a)
    return replace(a, valid=a.valid & ~a.failure.rows, failure=a.failure.bail_outs())


@function(_try, sees_categories=True, sql_names=("try",))
def try_(a: Subject) -> Expr:
    """Return null for the rows where any part of an expression fails.

    >>> evaluate(fn.try_(100 // fn.cast("a", "i64")), a=["5", "0", "x"])
    [20, None, None]
    """


@function(lambda a: Value(BOOL, ~a.valid, failure=a.failure))
def is_null(a: Subject) -> Expr:
    """Return whether a value is null. NaN is not null.

    >>> evaluate(fn.is_null("a"), a=[1.0, None, float("nan")])
    [False, True, False]
    """


@function(lambda a: Value(BOOL, a.valid, failure=a.failure))
def is_not_null(a: Subject) -> Expr:
    """Return whether a value is not null.

    >>> evaluate(fn.is_not_null("a"), a=[1, None])
    [True, False]
    """
