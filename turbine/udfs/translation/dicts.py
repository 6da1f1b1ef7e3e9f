"""Translates look-ups in a dict that the function does not change."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from turbine.arrow import arrays
from turbine.dtypes import BOOL, I64, NULL, STR, DType
from turbine.ir.ops import Op, array_function
from turbine.ir.values import vector
from turbine.lazy import pc
from turbine.udfs.translation.dynamic import Dynamic, NotCompilableError, as_value, lift

_MAX_COMPARED_KEYS = 16  # a longer dict is searched by hashing, between kernels


@dataclass(frozen=True, eq=False)
class _Entries:
    """Some keys of a dict and their values, as arrays."""

    keys: pa.Array
    values: pa.Array


@array_function(cost=20)
def _look_up(keys: pa.Array, entries: _Entries) -> pa.Array:
    return entries.values.take(pc.index_in(keys, entries.keys))


class ConstantDict:
    """The items of a dict, as values of the translator."""

    def __init__(self, items: Sequence[tuple[Any, Any]]) -> None:
        self.items = items

    def matches(self, key: Dynamic, equals: Callable[[Any, Any], Op]) -> list[tuple[Op, Any]]:
        """Return the values that a key may have, each after the mask of the rows that have it."""
        if len(self.items) > _MAX_COMPARED_KEYS:
            return self._hashed_matches(key, self._key_type(key))
        # If a literal repeats a key, its last value counts.
        return [(equals(key, each), value) for each, value in reversed(self.items)]

    def _key_type(self, key: Dynamic) -> DType:
        """Return the type of the keys, which must be all text or all integers to be hashed."""
        parts = [part for item in self.items for part in item]
        if all(isinstance(part, Dynamic) and part.is_constant for part in parts):
            kind, *others = {*key.without_none().cases, *(each.kind for each, _ in self.items)}
            if kind in (STR, I64) and not others:
                return kind
        raise NotCompilableError(
            f"searches more than {_MAX_COMPARED_KEYS} items that are not constants with only str "
            "keys or only int keys"
        )

    def _hashed_matches(self, key: Dynamic, key_type: DType) -> list[tuple[Op, Any]]:
        """Make one look-up for each type of value."""
        by_type: dict[DType, dict[Any, Any]] = {}
        for each, value in {each.constant: value for each, value in self.items}.items():
            by_type.setdefault(value.kind, {})[each] = value.constant
        rows, data = key.cases[key_type]
        matches = []
        for kind, items in by_type.items():
            dtype = BOOL if kind == NULL else kind  # None is stored as false, as null means missing
            values = [False if value is None else value for value in items.values()]
            entries = _Entries(
                pa.array(list(items), key_type), pa.array(values, arrays.wide_type(dtype))
            )
            found = vector(_look_up, dtype, as_value(key_type, data), options=(entries,))
            value = lift(None) if kind == NULL else Dynamic.of(found.data)
            matches.append((rows & found.valid, value))
        return matches
