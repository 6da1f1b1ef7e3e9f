"""Inferring the types of messages' fields. A type only ever widens."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as pat

from turbine.dtypes import BOOL, F64, I64, NULL, STR, U64, DType
from turbine.streaming.shapes import DEEPEST, MOST_FIELDS, is_exact_float

_LARGE = {"turbine": "large integers"}
_NARROWEST = {bool: BOOL, int: I64, str: STR, list: pa.list_(NULL), dict: pa.struct([])}


def widen(dtype: DType, messages: list[dict[str, Any]]) -> DType:
    """A struct type that holds all that this one does, and as many of the messages as can be."""
    shallow = [message for message in messages if _nests_within(message, DEEPEST)]
    return _Widening(MOST_FIELDS - _count_fields(dtype)).of(dtype, shallow)


def _nests_within(value: Any, depth: int) -> bool:
    items = value.values() if type(value) is dict else value
    return depth > 0 and all(_nests_within(i, depth - 1) for i in items if type(i) in (dict, list))


def with_large_integers_marked(dtype: DType, columns: Mapping[str, pa.Array]) -> DType:
    """A field that has held an integer which floats lack, such as an id, never turns to floats."""

    def marked(field: pa.Field) -> pa.Field:
        if field.type not in (I64, U64) or field.metadata:
            return field
        extremes = pc.min_max(columns[field.name]).as_py().values()
        is_large = any(abs(number or 0) > 2**53 for number in extremes)
        return field.with_metadata(_LARGE) if is_large else field

    return pa.struct(map(marked, dtype))


def _count_fields(dtype: DType) -> int:
    if pat.is_list(dtype):
        return _count_fields(dtype.value_type)
    return sum(1 + _count_fields(field.type) for field in dtype) if pat.is_struct(dtype) else 0


class _Widening:
    def __init__(self, spare_fields: int) -> None:
        self._spare_fields = spare_fields

    def of(self, dtype: DType, values: list[Any]) -> DType:
        """None of the values is null."""
        if not values:
            return dtype
        if dtype == NULL:
            kinds = Counter(int if type(value) is float else type(value) for value in values)
            dtype = _NARROWEST[kinds.most_common(1)[0][0]]
            integers = [value for value in values if type(value) is int]
            if dtype == I64 and sum(2**63 <= n < 2**64 for n in integers) > sum(
                n < 0 for n in integers
            ):
                dtype = U64
        if dtype in (I64, U64):
            floats = sum(type(value) is float for value in values)
            rounded = sum(type(value) is int and not is_exact_float(value) for value in values)
            return F64 if floats >= max(1, rounded) else dtype
        if pat.is_list(dtype):
            items = [i for value in values if type(value) is list for i in value if i is not None]
            return pa.list_(self.of(dtype.value_type, items))
        if pat.is_struct(dtype):
            return self._of_objects(dtype, [v for v in values if type(v) is dict])
        return dtype

    def _of_objects(self, dtype: DType, objects: list[dict[str, Any]]) -> DType:
        types = {field.name: field.type for field in dtype}
        by_name: dict[str, list[Any]] = {name: [] for name in types}
        for each in objects:
            new = each.keys() - by_name.keys()
            if len(new) <= self._spare_fields:  # or it would use them all up, and still not fit
                self._spare_fields -= len(new)
                for name, value in each.items():
                    by_name.setdefault(name, []).extend(() if value is None else (value,))
        settled = {field.name: field for field in dtype if field.metadata}
        return pa.struct(
            settled.get(name) or (name, self.of(types.get(name, NULL), values))
            for name, values in by_name.items()
        )
