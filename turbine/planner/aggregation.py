"""Planning the kernels that work on an aggregator's state: to add rows, to merge and to look up."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa

from turbine import dtypes
from turbine.aggregates import serialising, words
from turbine.aggregates.definitions import Aggregate, PartialCall
from turbine.arrow import arrays
from turbine.codegen.fold_source import FoldPass
from turbine.dtypes import BOOL, I64, NULL, U64, DType
from turbine.errors import ExpressionError
from turbine.expr.node import Node
from turbine.expr.printer import quote
from turbine.functions.comparison import compare
from turbine.functions.nested.containers import type_with_json
from turbine.functions.types import categories, decoding
from turbine.functions.types.conversion import convert
from turbine.ir import ops
from turbine.ir.folds import Fold, Slot, TextInput
from turbine.ir.ops import FALSE, TRUE, Op
from turbine.ir.text import is_text
from turbine.ir.values import Failure, Value, constant, strict
from turbine.lazy import LazyModule
from turbine.native.groups import NULL_KEY
from turbine.planner.bind import Binding
from turbine.planner.columns import Reference
from turbine.planner.grouping import Grouping, InputId, StateTypes, column_name, has_escapes
from turbine.planner.plan import Plan
from turbine.planner.schedule import schedule, schedule_fold
from turbine.udfs.aggregate import UserAggregate

if TYPE_CHECKING:
    from turbine.udfs.translation import accumulate
else:
    accumulate = LazyModule("turbine.udfs.translation.accumulate")


class Aggregation(Binding):
    """A grouping that is bound to the types of some columns, with the `plan` that adds their rows.

    The state must first be widened to `types`, which can hold the values of these columns as well
    as values of the `earlier` types.
    """

    def __init__(
        self,
        grouping: Grouping,
        fields: Mapping[Reference, pa.Field],
        earlier: StateTypes,
        *,
        uses_fallback: bool,
    ) -> None:
        roots: list[tuple[Node, Node | None]] = [(key, None) for key in grouping.keys.values()]
        # A partial may also read derived expressions, such as the logarithm of an argument.
        callers: list[Aggregate | PartialCall] = [
            operand for value in grouping.values.values() for operand in value.operands
        ]
        for each in callers + grouping.partial_calls:
            roots += [(each.where, None)] if each.where else []
            roots += ((arg, each.where) for arg in each.args)
        roots = list(dict.fromkeys(roots))
        named: dict[str, Sequence[Node]] = {name: [node] for name, node in grouping.keys.items()}
        named |= {name: value.nodes for name, value in grouping.values.items()}
        super().__init__(roots, grouping.where, fields, named, uses_fallback=uses_fallback)
        self._grouping = grouping
        keys = [
            self._accept(serialising.as_key, node, f"the key {name!r}")
            for name, node in grouping.keys.items()
        ]
        descriptions = {
            number: repr(grouping.values[name])
            for name, uses in grouping.uses.items()
            for number in uses
        }
        args = [
            [
                self._accept(
                    functools.partial(call.partial.accept_at, n), node, descriptions[number]
                )
                for n, node in enumerate(call.args)
            ]
            for number, call in enumerate(grouping.partial_calls)
        ]
        self.ordered_columns = self._rank_categories(keys, args)
        found = grouping.unflatten(
            [_observed_type(value) for each in (keys, *args) for value in each]
        )
        unseen = (  # the schema does not show the categories, so each batch adds its own
            (input_id, categories.Categories(pa.array([], dtypes.logical(column.type))))
            for input_id, column in self.ordered_columns.items()
        )
        found = found._replace(categories=tuple(unseen), json=tuple(self._json_inputs()))
        self.types = grouping.widest(earlier, found)

        keys = [
            self._widen(key, t, exactly=True) for key, t in zip(keys, self.types.keys, strict=True)
        ]
        failures = [key.failure for key in keys]
        folds: list[Fold] = []
        for number, (call, values) in enumerate(zip(grouping.partial_calls, args, strict=True)):
            wanted = map(call.partial.input_type, (v.type for v in values), self.types.args[number])
            values = list(map(self._widen, values, wanted))
            needed = (
                (replace(v, valid=TRUE) for v in values) if call.partial.takes_nulls else values
            )
            test, row = self.condition(call.where), strict(BOOL, FALSE, *needed)
            failures += [test.failure, row.failure.only(test.data)]
            folds += _with_unique_slots(number, call.partial.update(values, row.valid & test.data))

        failure, keep = functools.reduce(operator.or_, failures), self.keep
        self.failure = keep.failure | failure.only(keep.data)
        self._fold_pass = FoldPass(
            _key_words(keys, self.types), keep.data, folds, grouping.slots(self.types)
        )
        self._failed = failure.rows, keep.failure.rows
        self.plan = schedule_fold(self._fold_pass, *self._failed)
        self.has_built_in_aggregates = not all(
            isinstance(v, UserAggregate) for v in grouping.values.values()
        )

    def _json_inputs(self) -> Iterator[tuple[InputId, DType]]:
        """Yield the keys, and the arguments whose values become results, that have `json`."""
        nodes = {InputId(None, n): node for n, node in enumerate(self._grouping.keys.values())}
        for number, call in enumerate(self._grouping.partial_calls):
            if (position := call.partial.result_arg) is not None:
                nodes[InputId(number, position)] = call.args[position]
        for input_id, node in nodes.items():
            if arrays.has_json(dtype := type_with_json(self.values[node])):
                yield input_id, dtype

    def _rank_categories(self, keys: list[Value], args: list[list[Value]]) -> dict[InputId, Op]:
        """Replace ordered categories by their ranks, in the arguments that a partial orders by.

        Return the dictionary column of each input whose categories the state must keep: those
        arguments, the keys, and the arguments whose values become results.
        """
        columns = {InputId(None, n): key.categories for n, key in enumerate(keys) if key.categories}
        for number, (call, values) in enumerate(
            zip(self._grouping.partial_calls, args, strict=True)
        ):
            for position, value in enumerate(values):
                input_id = InputId(number, position)
                is_ranked = self._grouping.holds_ranks(input_id)
                if value.categories and (is_ranked or position == call.partial.result_arg):
                    columns[input_id] = value.categories
                if value.categories and is_ranked:
                    (rank,) = categories.ranks([value])
                    values[position] = replace(rank, failure=value.failure, node=value.node)
        return columns

    def plan_keys(self) -> Plan:
        """Return the plan that checks rows and finds their groups, but folds nothing."""
        return schedule_fold(replace(self._fold_pass, folds=[]), *self._failed)

    def plan_udaf_inputs(self) -> Plan:
        """Return the plan for the mask of kept rows, and for each udaf its mask and arguments."""
        outputs = [ops.pack(BOOL, self.keep.data, TRUE)]
        for number, udaf in self._grouping.udafs.items():
            call = self._grouping.partial_calls[number]
            args = udaf.as_hinted([self.values[node] for node in call.args])
            rows = self.keep.data & self.condition(call.where).data & udaf.rows_of(args)
            outputs += ops.pack(BOOL, rows, TRUE), *map(decoding.materialise, args)
        return schedule(outputs)

    def describe_functions(self) -> Iterator[tuple[str, str | None]]:
        yield from super().describe_functions()
        for number, udaf in self._grouping.udafs.items():
            args = [self.values[node] for node in self._grouping.partial_calls[number].args]
            types = [arg.type for arg in udaf.as_hinted(args)]
            yield udaf.function.name, accumulate.obstacle_of(udaf.function, udaf.keywords, types)

    def _accept(self, accept: Callable[[Value], Value], node: Node, context: str) -> Value:
        """Check a node's value with `accept`, and add the context to any error."""
        try:
            return replace(accept(self.values[node]), node=node)
        except ExpressionError as error:
            raise ExpressionError(f"{error}\n  in {context}") from None

    def _widen(self, value: Value, dtype: DType, *, exactly: bool = False) -> Value:
        """Convert a value to the state's type. With `exactly`, a row fails if it is rounded."""
        if value.valid is FALSE:
            return replace(constant(None, dtype), failure=value.failure)
        widened = convert(value, dtype)
        if exactly and dtypes.storage(value.type) in (I64, U64) and dtypes.is_float(dtype):
            rounds = compare(ops.NOT_EQUAL, value, widened).data
            reason = (
                "the key has also been a float, which cannot hold this one; cast it to one type"
            )
            widened = strict(dtype, widened.data, widened, fails=Failure(rounds, reason))
        if widened.failure is not value.failure:  # an error will need an expression to name
            assert value.node is not None
            self.values[Node("cast", (value.node,), {"dtype": dtype})] = widened
        return widened

    def describe_outputs(self, label: Callable[[Node], str]) -> Iterator[str]:
        grouping = self._grouping
        if grouping.keys:
            yield "group by"
        for (name, node), dtype in zip(grouping.keys.items(), self.types.keys, strict=True):
            yield f"  {quote(name)}: {dtypes.name(dtype)} = {label(node)}"
        yield "output"
        for name, value in grouping.values.items():
            slots = (
                column_name(number, slot)
                for number in dict.fromkeys(grouping.uses[name])
                for slot in grouping.partial_calls[number].partial.slots(self.types.args[number])
            )
            yield f"  {quote(name)} = {value.describe(label)}, from {', '.join(slots)}"

    def results(self, label: Callable[[Node], str]) -> Iterator[tuple[str, str, list[Node]]]:
        yield from ((name, "key", [node]) for name, node in self._grouping.keys.items())
        for name, value in self._grouping.values.items():
            yield name, value.describe(label), value.nodes


def _observed_type(value: Value) -> DType:
    """Return a value's type, or the null type if it is always null, as its type is arbitrary."""
    return NULL if value.valid is FALSE else value.type


def plan_merge(grouping: Grouping, types: StateTypes, columns: Sequence[Mapping[str, Op]]) -> Plan:
    """Return the plan that merges in exported state: the keys, then each call's columns."""
    keys, *states = ({name: decoding.load(op) for name, op in state.items()} for state in columns)
    slots = (
        call.partial.load(state) for call, state in zip(grouping.partial_calls, states, strict=True)
    )
    key_words = _key_words(list(keys.values()), types)
    return schedule_fold(
        FoldPass(key_words, TRUE, _merge_folds(grouping, slots), grouping.slots(types))
    )


def plan_look_up(types: StateTypes, columns: Sequence[Op]) -> Plan:
    """Return the plan that finds the groups of some columns of keys, and creates none."""
    key_words = _key_words(list(map(decoding.load, columns)), types)
    return schedule_fold(FoldPass(key_words, TRUE, [], {}, creates_groups=False))


def plan_pairs(grouping: Grouping, types: StateTypes) -> FoldPass:
    """Return the folds that merge one group into another.

    The slots of the source group are read as input columns.
    """

    def read(name: str, slot: Slot) -> Value:
        if slot is Slot.BLOB:
            return decoding.load(ops.column(name, dtypes.BINARY))
        dtype = dtypes.F64 if slot is Slot.FLOAT else I64
        return Value(dtype, ops.column(name, dtype))

    slots = (
        {name: read(column_name(n, name), slot) for name, slot in call.partial.slots(args).items()}
        for n, (call, args) in enumerate(zip(grouping.partial_calls, types.args, strict=True))
    )
    return FoldPass((), TRUE, _merge_folds(grouping, slots), grouping.slots(types))


def _merge_folds(grouping: Grouping, slots: Iterable[Mapping[str, Value]]) -> list[Fold]:
    return [
        fold
        for number, (call, other) in enumerate(zip(grouping.partial_calls, slots, strict=True))
        for fold in _with_unique_slots(number, call.partial.merge(other))
    ]


def _with_unique_slots(call: int, folds: Iterable[Fold]) -> Iterator[Fold]:
    """Replace a partial's own names for its slots by their names in the whole state."""
    return (fold.with_slots(functools.partial(column_name, call)) for fold in folds)


def _key_words(keys: list[Value], types: StateTypes) -> list[Op | TextInput | None]:
    """Return the words of a key, in the order that `native.groups.GroupTable` describes.

    A null is stored as `NULL_KEY`. A key that really has that value sets its bit in one extra word,
    the *escapes*.
    """
    key_words: list[Op | TextInput | None] = []
    tails: list[Op | None] = []  # the second words. That of a key of text has no op
    escapes: list[Op] = []
    for number, key in enumerate(keys):
        if is_text(key.type):
            key_words.append(TextInput(decoding.before_decoding(decoding.materialise(key))))
            tails.append(None)
            continue
        if words.is_split_key(key.type):
            key, tail = words.split_key(key)
            tails.append(tail)
        key_words.append(words.key_word(key))
        if words.may_equal_null_key(key.type):
            clashes = key.valid & ops.EQUAL(words.word(key), ops.literal(NULL_KEY, I64))
            escapes.append(ops.select(clashes, ops.literal(1 << number, I64), ops.literal(0, I64)))
    key_words += tails
    return key_words + ([functools.reduce(ops.ADD, escapes)] if has_escapes(types) else [])
