"""Merging one aggregator's state into another, widening it, and storing it as an Arrow table."""

import base64
import contextlib
import functools
import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from turbine import dtypes
from turbine import functions as fn
from turbine.aggregates import serialising
from turbine.aggregates.records import Runs
from turbine.arrow import arrays, encodings
from turbine.dtypes import DType
from turbine.errors import ComputeError, ExpressionError, TurbineError
from turbine.functions.types.categories import Categories
from turbine.ir import ops
from turbine.native.table import MISSING
from turbine.planner.aggregation import plan_look_up, plan_merge
from turbine.planner.grouping import Grouping, InputId, StateTypes, column_name
from turbine.runtime.diagnosis import show_first
from turbine.runtime.fold_call import FoldCall
from turbine.runtime.group_state import Exported, GroupState, Numbers
from turbine.runtime.program import Program
from turbine.udfs.aggregate import ACCUMULATORS

FORMAT_VERSION = 1
_IN_IPC = "ipc:"  # what starts a stored type that has no name

Snapshot = tuple[StateTypes, Exported]  # a copy of some state, with its types

_DIFFERS = Program(fn.col("old") != fn.col("new"))


class Merger:
    """Merges and searches the state of one grouping, with a kernel for each set of types."""

    def __init__(self, grouping: Grouping) -> None:
        self._grouping = grouping
        self._calls: dict[tuple[StateTypes, tuple[ops.Op, ...]], FoldCall] = {}
        self._look_ups: dict[tuple[StateTypes, tuple[ops.Op, ...]], FoldCall] = {}

    def widened(self, state: GroupState, types: StateTypes) -> GroupState:
        """Return the state itself if it has these types, or else a copy that does."""
        if state.types == types:
            return state
        wider = GroupState(self._grouping, types)
        if state.is_used:
            self.merge(wider, state.export())
        return wider

    def merge(self, state: GroupState, other: Exported) -> None:
        """Fold in exported state whose types are no wider, as if its rows had come later."""
        other = self._as_types(other, state.types)
        udafs = {number: other[number + 1].pop(ACCUMULATORS) for number in state.accumulators}
        columns = [
            {
                name: ops.column(_stored_name(number, name), values.type)
                for name, values in part.items()
            }
            for number, part in enumerate(other)
        ]
        arrays_by_op = {
            op: other[n][name] for n, part in enumerate(columns) for name, op in part.items()
        }
        key = (state.types, tuple(arrays_by_op))
        if key not in self._calls:
            self._calls[key] = FoldCall(plan_merge(self._grouping, state.types, columns))
        rows = len(next(iter(arrays_by_op.values())))
        fold = functools.partial(self._calls[key], state, arrays_by_op, rows)
        if not udafs:
            fold()
            return
        groups = state.trace(fold, rows).tolist()
        for number, accumulators in udafs.items():
            state.accumulators[number].merge(groups, accumulators)

    def retained(self, state: GroupState, groups: Numbers) -> GroupState:
        """Return a copy of just some groups, which are numbered in the order given."""
        fewer = GroupState(self._grouping, state.types)
        self.merge(fewer, state.export(groups))
        return fewer

    def look_up(self, state: GroupState, keys: Sequence[pa.Array]) -> Numbers:
        """Return the group of each row of some key columns, or `MISSING`. No group is created."""
        given = tuple(dtypes.logical(values.type) for values in keys)
        self._grouping.widest(state.types, state.types._replace(keys=given))  # refuses a mismatch
        rows = len(keys[0])
        if not (rows and state.groups):
            return np.full(rows, MISSING)
        columns, masks = zip(*map(_as_held_key, keys, state.types.keys), strict=True)
        arrays_by_op = {ops.column(f"key{n}", each.type): each for n, each in enumerate(columns)}
        key = (state.types, tuple(arrays_by_op))
        if key not in self._look_ups:
            plan = plan_look_up(state.types, list(arrays_by_op))
            self._look_ups[key] = FoldCall(plan, creates_groups=False)
        groups = state.trace(lambda: self._look_ups[key](state, arrays_by_op, rows), rows)
        for is_exact in masks:
            if is_exact is not None:
                groups[~is_exact.to_numpy(zero_copy_only=False)] = MISSING
        return groups

    def _as_types(self, exported: Exported, types: StateTypes) -> Exported:
        """Cast exported state to types that are at least as wide as its own."""
        keys, *parts = exported
        widened = [dict(zip(keys, map(_cast_key, keys.values(), types.keys), strict=True))]
        for call, part, args in zip(self._grouping.partial_calls, parts, types.args, strict=True):
            typed = zip(call.partial.typed_columns, args, strict=False)
            cast = _cast_items if call.partial.holds_lists else _cast
            widened.append(
                {**call.partial.widen(part, args), **{n: cast(part[n], t) for n, t in typed}}
            )
        return widened


@functools.lru_cache(maxsize=32)
def _caster(dtype: DType) -> Program:
    return Program(fn.cast("value", dtype))


def _cast(values: pa.Array, dtype: DType) -> pa.Array:
    if dtype in (dtypes.logical(values.type), dtypes.NULL):
        return values
    if values.type == dtypes.NULL:
        return pa.nulls(len(values), dtype)
    if pa.types.is_nested(dtype) and _can_hold(values.type, dtype):
        return values.cast(dtype)
    try:
        return _caster(dtype)(pa.record_batch({"value": values}))
    except ComputeError as error:
        raise _cannot_widen(values[error.row :], dtype) from None


def _cast_items(lists: pa.Array, dtype: DType) -> pa.Array:
    if dtypes.logical(lists.type.value_type) == dtype:
        return lists
    runs, items = Runs.of(lists)
    return runs.lists(_cast(items, dtype))


def _cast_key(values: pa.Array, dtype: DType) -> pa.Array:
    """Cast keys, and refuse to round one, as that could make two groups one."""
    widened = _cast(values, dtype)
    if dtypes.is_integer(values.type) and dtypes.is_float(dtype):
        rounded = values.filter(_DIFFERS(pa.record_batch({"old": values, "new": widened})))
        if len(rounded):
            raise _cannot_widen(rounded, dtype)
    return widened


def _as_held_key(values: pa.Array, dtype: DType) -> tuple[pa.Array, pa.Array | None]:
    """Cast keys to the type that the state holds, with a mask of those that kept their value."""
    if dtypes.logical(values.type) == dtype:
        return values, None
    if dtype == dtypes.NULL:
        return pa.nulls(len(values)), encodings.plain(values).is_null()
    cast, is_exact = _exact_caster(dtype)(pa.record_batch({"value": values})).columns
    return cast, is_exact


@functools.lru_cache(maxsize=32)
def _exact_caster(dtype: DType) -> Program:
    old, new = fn.col("value"), fn.cast_or_null("value", dtype)
    is_same = (old == new) | ((old != old) & (new != new))
    return Program({"cast": new, "is_exact": fn.coalesce(is_same, fn.is_null(old))})


def _cannot_widen(values: pa.Array, dtype: DType) -> TurbineError:
    return TurbineError(
        f"the state cannot widen to {dtypes.name(dtype)}, as it holds {show_first(values)}"
    )


def _stored_name(part: int, name: str) -> str:
    """Return the name in a stored table of a column of `Exported`, whose part 0 is the keys."""
    return column_name(part - 1, name) if part else f"key:{name}"


def to_table(state: GroupState, groups: Numbers | None = None) -> pa.Table:
    """Return the state, or that of some groups, in the stored format."""
    exported = state.export(groups)
    for number, udaf in state.grouping.udafs.items():
        exported[number + 1][ACCUMULATORS] = udaf.methods.store(exported[number + 1][ACCUMULATORS])
    columns = {
        _stored_name(number, name): values
        for number, part in enumerate(exported)
        for name, values in part.items()
    }
    metadata = {
        "turbine.version": str(FORMAT_VERSION),
        "turbine.grouping": state.grouping.fingerprint,
        "turbine.types": json.dumps(list(map(_type_as_text, state.types.flat()))),
    }
    if state.types.categories:
        metadata["turbine.categories"] = json.dumps(
            [[*input_id, categories.as_text()] for input_id, categories in state.types.categories]
        )
    if state.types.json:
        metadata["turbine.json"] = json.dumps(
            [[*input_id, _type_as_text(dtype)] for input_id, dtype in state.types.json]
        )
    return pa.table(columns, metadata=metadata)


def _type_as_text(dtype: DType) -> str:
    """Return a type's name, or if no name stands for it, its Arrow IPC form in Base64."""
    with contextlib.suppress(ExpressionError):
        if dtypes.resolve(name := dtypes.name(dtype)) == dtype:
            return name
    return _IN_IPC + base64.b64encode(pa.schema([("", dtype)]).serialize()).decode()


def _type_from_text(text: str, keeps_json: bool = False) -> DType:
    if not str.startswith(text, _IN_IPC):
        return dtypes.resolve(text)
    (field,) = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text.removeprefix(_IN_IPC))))
    return field.type if keeps_json else serialising.canonical(field.type)


def _stored_categories(table: pa.Table) -> list[tuple[InputId, Categories]]:
    listed = json.loads(table.schema.metadata.get(b"turbine.categories", b"[]"))
    return [(InputId(*input_id), Categories.from_text(text)) for *input_id, text in listed]


def _stored_json(table: pa.Table) -> list[tuple[InputId, DType]]:
    listed = json.loads(table.schema.metadata.get(b"turbine.json", b"[]"))
    return [(InputId(*place), _type_from_text(text, keeps_json=True)) for *place, text in listed]


def from_table(grouping: Grouping, table: pa.Table) -> Snapshot:
    """Read stored state, and refuse it if it has another definition or is damaged."""
    metadata = table.schema.metadata or {}
    version, fingerprint, type_names = (
        metadata.get(f"turbine.{name}".encode(), b"").decode(errors="replace")
        for name in ("version", "grouping", "types")
    )
    if not (version and fingerprint and type_names):
        raise TurbineError("this table is not an aggregator's state; to add rows, use update()")
    if version != str(FORMAT_VERSION):
        raise TurbineError(f"the state has format {version}; upgrade Turbine")
    check_same(grouping, fingerprint)
    try:
        pairs = zip(json.loads(type_names), grouping.null_types.flat(), strict=True)
        types = grouping.unflatten([_type_from_text(name) for name, _ in pairs])
        types = types._replace(
            categories=tuple(_stored_categories(table)), json=tuple(_stored_json(table))
        )
    except (ValueError, TypeError, TurbineError, OSError):
        raise TurbineError("the state is damaged: its types cannot be read") from None
    exported = GroupState(grouping, types).export()
    for number, part in enumerate(exported):
        for name, expected in part.items():
            stored = _stored_name(number, name)
            column = table[stored] if table.column_names.count(stored) == 1 else None
            udaf = grouping.udafs.get(number - 1)
            if udaf and column is not None:
                part[name] = udaf.methods.restore(column.combine_chunks())
                continue
            if column is None or not _can_hold(column.type, expected.type):
                raise TurbineError(
                    f"the state is damaged: {stored!r} is missing or of another type"
                )
            part[name] = (
                encodings.plain(arrays.join(column.chunks)) if column.num_chunks else expected[:0]
            )
    if not all(
        call.partial.is_valid(part)
        for call, part in zip(grouping.partial_calls, exported[1:], strict=True)
    ):
        raise TurbineError("the state is damaged: a sketch or set cannot be read")
    return types, exported


def rearranged(
    grouping: Grouping, table: pa.Table, sources: Mapping[int, int], arguments: Sequence[int]
) -> pa.Table:
    """Adapt state that was stored with the same keys but other aggregates to this grouping.

    `sources` maps each partial call that is kept to its stored number, and the others start blank.
    `arguments` has the number of arguments of each stored call.
    """
    names = map(_type_from_text, json.loads(table.schema.metadata[b"turbine.types"]))
    keys, *stored = (tuple(itertools.islice(names, n)) for n in (len(grouping.keys), *arguments))
    args = (
        stored[sources[n]] if n in sources else a for n, a in enumerate(grouping.null_types.args)
    )
    calls = [(None, None), *sources.items()]

    def renumbered(inputs: list[tuple[InputId, Any]]) -> tuple[tuple[InputId, Any], ...]:
        return tuple(
            (input_id._replace(call=new), each)
            for input_id, each in inputs
            for new, old in calls
            if old == input_id.call
        )

    categories, with_json = renumbered(_stored_categories(table)), renumbered(_stored_json(table))
    state = GroupState(grouping, StateTypes(keys, tuple(args), categories, with_json))
    state.make_blank(len(table))
    result = to_table(state)
    parts = {0: 0} | {new + 1: old + 1 for new, old in sources.items()}
    for number, part in enumerate(state.export(np.empty(0, np.int64))):
        if number not in parts:
            continue
        for name in part:
            column = _stored_name(number, name)
            values = table[_stored_name(parts[number], name)]
            result = result.set_column(result.column_names.index(column), column, values)
    return result


def _can_hold(stored: DType, expected: DType) -> bool:
    if any(
        test(stored) and test(expected) for test in (dtypes.is_timestamp, dtypes.is_time_of_day)
    ):
        return True  # Parquet has no seconds, so the unit may have changed
    if not (pa.types.is_nested(stored) and pa.types.is_nested(expected)):
        return bool(dtypes.logical(stored) == dtypes.logical(expected))
    ours, theirs = map(serialising.canonical, (stored, expected))
    if ours.id != theirs.id or (pa.types.is_struct(ours) and ours.names != theirs.names):
        return False
    return all(_can_hold(ours.field(n).type, theirs.field(n).type) for n in range(ours.num_fields))


def check_same(grouping: Grouping, fingerprint: str) -> None:
    """Raise unless some state's fingerprint is that of this grouping."""
    if fingerprint != grouping.fingerprint:
        raise TurbineError("cannot merge state that has other keys, aggregates or filters")
