"""The table that a join builds of its right input."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from turbine import dtypes
from turbine.dtypes import DType
from turbine.expr.printer import quote
from turbine.functions.decimals.types import as_decimal
from turbine.lookups.index import KeyIndex
from turbine.lookups.keys import KeyType
from turbine.lookups.table import Contents, KeyedTable, Method
from turbine.native.interop import is_flat_text


class JoinTable(KeyedTable):
    """A table that is fixed during a run, whose columns act as if they were the left input's."""

    def __init__(self, index: KeyIndex, columns: Mapping[str, pa.Array]) -> None:
        super().__init__(index.types, pa.schema((name, v.type) for name, v in columns.items()))
        self.fill(index, columns)

    def fill(self, index: KeyIndex, columns: Mapping[str, pa.Array]) -> None:
        """Give it rows of its own types, as is done again for each run that reuses it."""
        self.show(Contents(index, list(columns.values())))

    def output_type(self, column: str | None) -> DType | None:
        return None if column is None else self.schema.field(column).type

    def call_text(self, args: Sequence[str], method: Method, column: str | None) -> str:
        return f"joined_row({', '.join(args)})" if column is None else f"col({quote(column)})"

    def release(self) -> None:
        """Free the rows, which cached plans would keep alive. Nothing may read it until `fill`."""
        del self.contents


def index_of(keys: Sequence[pa.Array], nulls_equal: Sequence[bool], repeats: int) -> KeyIndex:
    """Index some rows. A key whose nulls are equal is a plain one if it can have no null or NaN."""
    types = []
    for number, (values, may_be_null) in enumerate(zip(keys, nulls_equal, strict=True)):
        key = KeyType.of(f"key {number + 1}", values.type)
        shows_nulls = values.type == key.dtype or is_flat_text(values.type)
        is_plain = shows_nulls and not (values.null_count or dtypes.is_float(key.dtype))
        types.append(key._replace(nulls_equal=may_be_null and not is_plain))
    return KeyIndex(types, keys, len(keys[0]), repeats)


def can_hold(dtype: DType) -> bool:
    """Return whether a column comes out of a `JoinTable` just as it would from Arrow's `take`."""
    if pa.types.is_dictionary(dtype):
        return bool(dtype.value_type == dtypes.STR and not dtype.ordered)
    if dtypes.is_decimal(dtype):
        return bool(as_decimal(dtype) == dtype)
    return dtype in (dtypes.logical(dtype), dtypes.JSON) or is_flat_text(dtype)
