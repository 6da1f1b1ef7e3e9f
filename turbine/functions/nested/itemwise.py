"""Computing an expression for each item of a list. `ir.bodies` explains how it is set apart.

Each array function here gives a null list where an item has failed.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types as pat

from turbine.arrow import arrays, lists
from turbine.arrow.lists import Lists
from turbine.dtypes import BOOL, I64, DType
from turbine.expr.lambdas import INDEX, ITEM, TOTAL
from turbine.functions.nested.containers import item_type, keeping_json, require_list
from turbine.functions.types.decoding import load, materialise
from turbine.graph import postorder
from turbine.ir import bodies, ops
from turbine.ir.ops import FALSE, TRUE, ArrayFunction, Op, array_function
from turbine.ir.values import Failure, Value, from_array, strict
from turbine.native import interop

_BUILT_IN = -1  # the level of a body that a rule makes, which captures nothing


def parameter(a: Value, level: int, role: str) -> Value:
    """Return the value of a parameter of a lambda that is applied to a list."""
    value = load(_parameter(a := require_list(a), level, role))
    return keeping_json(value, a.type.value_type) if role == ITEM else value


def _parameter(a: Value, level: int, role: str) -> Op:
    return bodies.parameter(level, role, I64 if role == INDEX else item_type(a))


def _spread(values: pa.Array, rows: pa.Array) -> pa.Array:
    """Return a captured array's values at some rows. A dictionary keeps its categories."""
    return values.take(rows) if pat.is_dictionary(values.type) else lists.take(values, rows)


def _run_on_items(values: pa.Array, *args: Any) -> tuple[Lists, pa.Array]:
    """Return the lists, which are null where an item failed, and the body's value for each item."""
    *captured, run, has_index = args
    column = Lists.of(values)
    column = column.with_items(lists.plain(column.items))
    inputs = [column.items]
    if has_index:
        indices = interop.ranges(column.sizes, np.zeros(column.rows, np.int64), 1)
        inputs.append(arrays.from_numbers(indices))
    if captured:
        rows = column.row_numbers()
        inputs += (_spread(each, rows) for each in captured)
    results, *failed = run(inputs, len(column.items))
    if failed and failed[0].true_count:
        column = column.only(arrays.bitmap(column.count_true(failed[0]) == 0))
    return column, results


@array_function(cost=10)
def _transform(*args: Any) -> pa.Array:
    column, results = _run_on_items(*args)
    return column.with_items(results).to_array()


@array_function(cost=15)
def _filter(*args: Any) -> pa.Array:
    column, keep = _run_on_items(*args)
    return column.filter(keep).to_array()


@array_function(cost=40)
def _reduce(values: pa.Array, *args: Any) -> pa.Array:
    """Return a list of each row's total, or an empty one. Each step takes one item of every row."""
    *captured, run, has_index = args
    column = Lists.of(values)
    items, sizes = lists.plain(column.items), column.sizes
    # With the longest lists first, the rows that go on are always the first few.
    order = np.argsort(-sizes)[: np.count_nonzero(sizes)].astype(np.int32)
    starts, going_on = column.bounds[order], len(sizes) - np.cumsum(np.bincount(sizes))
    captured = [_spread(each, arrays.from_numbers(order)) for each in captured]
    totals, finished = lists.take(items, arrays.from_numbers(starts)), []
    is_sound = np.ones(column.rows, np.bool_)
    for index, count in enumerate(going_on[1:-1].tolist(), 1):
        if count < len(totals):
            finished.append(totals[count:])
        inputs = [totals[:count], lists.take(items, arrays.from_numbers(starts[:count] + index))]
        inputs += [arrays.from_numbers(np.full(count, index))] if has_index else []
        totals, *failed = run([*inputs, *(each[:count] for each in captured)], count)
        if failed and failed[0].true_count:
            is_sound[order[:count][arrays.flags(failed[0])]] = False
    by_row = arrays.from_numbers(np.argsort(order).astype(np.int32))
    totals = lists.take(lists.join([totals, *reversed(finished)]), by_row)
    result = Lists(column.rows, lists.offsets_for(sizes > 0), totals, column.validity)
    return result.only(arrays.bitmap(is_sound)).to_array()


def _apply(
    function: ArrayFunction, dtype: DType, a: Value, level: int, roles: Sequence[str], body: Value
) -> Value:
    """Apply one of the array functions above, whose result has items of a type."""
    output, parameters = materialise(body), [_parameter(a, level, role) for role in roles]
    index = _parameter(a, level, INDEX)
    if index in postorder([output, body.failure.rows], ops.args_of):
        parameters.append(index)

    def call(failed: Op) -> Op:
        outputs = [output, *([] if failed is FALSE else [ops.pack(BOOL, failed, TRUE)])]
        detached, captured = bodies.detach(outputs, parameters)
        variant = _ON_WHOLE_COLUMNS[function] if captured else function
        options = detached, index in parameters
        return variant(pa.list_(dtype), materialise(a), *captured, options=options)

    result = from_array(call(body.failure.rows))
    if body.failure.rows is FALSE:
        return replace(result, failure=a.failure)
    # The calls for each cause run only when an error has to be explained.
    causes = _by_cause(body.failure, parameters)
    lifted = tuple(replace(each, rows=~ops.validity(call(each.rows))) for each in causes)
    fails = Failure(~result.valid, "", lifted)
    return replace(result, failure=strict(result.type, result.data, a, fails=fails).failure)


# A captured dictionary may be needed for its categories.
_ON_WHOLE_COLUMNS = {f: replace(f, reads_dictionary=True) for f in (_transform, _filter, _reduce)}


def _by_cause(failure: Failure, parameters: Sequence[Op]) -> list[Failure]:
    """Split the failure of some items into one for each reason, and one for what they captured."""
    failures = postorder([failure], lambda each: each.causes)
    per_item = bodies.dependents((each.rows for each in failures), parameters)
    reached: dict[Failure, Op] = defaultdict(lambda: FALSE, {failure: failure.rows})
    by_reason: dict[str, Op] = defaultdict(lambda: FALSE)
    inherited, inherited_rows = list[Failure](), FALSE
    for each in reversed(failures):
        if each not in reached:
            continue
        if each.rows not in per_item:
            inherited.append(each)
            inherited_rows |= reached[each]
        elif not each.causes:
            by_reason[each.reason] |= reached[each]
        else:
            for cause in each.causes:
                reached[cause] |= reached[each] & cause.rows
    own = [Failure(rows, reason) for reason, rows in by_reason.items()]
    return [*own, Failure(inherited_rows, "", tuple(inherited))] if inherited else own


def transform(a: Value, level: int, body: Value) -> Value:
    """Return the lists of a body's values."""
    return _apply(_transform, lists.plain_type(body.type), a, level, [ITEM], body)


def keep(a: Value, level: int, condition: Value) -> Value:
    """Return the lists of the items for which a condition is true."""
    mask = Value(BOOL, condition.valid & condition.data, failure=condition.failure)
    return keeping_json(_apply(_filter, item_type(a), a, level, [ITEM], mask), a.type)


def reduce(a: Value, level: int, body: Value) -> Value:
    """Return a list of the last total, which is empty for a list that has no items."""
    return _apply(_reduce, item_type(a), a, level, [TOTAL, ITEM], body)


def each_item(a: Value, rule: Callable[[Value], Value]) -> Value:
    """Apply a rule to each item of a list. Any `json` that it gives becomes text."""
    item = replace(parameter(a, _BUILT_IN, ITEM), node=a.node)
    return transform(require_list(a), _BUILT_IN, rule(item))
