"""A table that expressions probe by key, and the rules that bind those expressions."""

import array
import itertools
from collections.abc import Sequence
from typing import Literal, TypeAlias

import pyarrow as pa

from turbine import dtypes
from turbine.arrow import encodings
from turbine.dtypes import BOOL, I64, DType
from turbine.expr.node import LOOKUP, Node
from turbine.expr.printer import quote
from turbine.ir import ops, text
from turbine.ir.ops import TRUE
from turbine.ir.text import STRUCT, Fused, Prepared
from turbine.ir.values import Value, all_of, from_array, strict
from turbine.lookups.columns import column_class
from turbine.lookups.index import KeyIndex
from turbine.lookups.keys import KeyType, probe_words, reading_a_table
from turbine.lookups.locking import ReadWriteLock
from turbine.native import lookup

# "find" gives the number of a key's row, and "take" a column's value at such a number.
Method: TypeAlias = Literal["contains", "get", "find", "take"]

_serial_numbers = itertools.count(1)


class Contents:
    """An index of some rows' keys, and their columns."""

    def __init__(self, index: KeyIndex, columns: Sequence[pa.Array]) -> None:
        self.index = index
        self.columns = [
            column_class(values.type)(encodings.plain(values), index.capacity) for values in columns
        ]
        parts = (part.address for column in self.columns for part in column.parts)
        self.addresses = array.array("q", parts)


_FIND_ROWS = text.routine_call(lookup.find_rows, STRUCT, cost=3, is_variadic=True)


@reading_a_table
def _find(*args: Fused | Prepared) -> Fused:
    """Take each word of the key, of which the first has the key's validity, and then the handle."""
    words = [each for each in args if isinstance(each, Fused)]
    handle = ops.literal(args[-1], STRUCT)
    call = _FIND_ROWS(handle, *(word.data for word in words), rows=words[0].valid)
    return Fused(text.numbers(I64)(call), text.found(call))


def _handle_of(table: "KeyedTable") -> lookup.TableHandle:
    return table.handle


class KeyedTable:
    """The part of a lookup or a join that nodes of expressions refer to.

    Plans depend only on its types, so its `contents` can be replaced while none of them is running.
    """

    lock: ReadWriteLock | None = None  # which programs hold, if the contents can change

    def __init__(self, keys: Sequence[KeyType], schema: pa.Schema) -> None:
        self.keys, self.schema = keys, schema
        self.identity = next(_serial_numbers)  # tells it from the others in this process
        self.handle, self.contents = lookup.TableHandle(), Contents.__new__(Contents)

    def show(self, contents: Contents) -> None:
        """Make these the contents that kernels read."""
        addresses = contents.index.native.address, contents.addresses.buffer_info()[0]
        self.contents, self.handle.keys, self.handle.columns = contents, *addresses

    def node(self, method: Method, args: Sequence[Node], column: str | None = None) -> Node:
        return Node(LOOKUP, tuple(args), {"table": self, "method": method, "column": column})

    def bind(self, args: Sequence[Value], method: Method, column: str | None) -> Value:
        """Return the value of one of its nodes. Those with equal keys share one search."""
        handle = Prepared(_handle_of, (self,))
        if method == "take":
            rows = ops.pack(I64, args[0].data, args[0].valid)
        else:
            keys = [probe_words(*each, handle) for each in zip(args, self.keys, strict=True)]
            first, *others = (word for words, _ in keys for word in words)
            packs = [ops.pack(I64, word, TRUE) for word in others]
            valid = all_of(valid for _, valid in keys)
            rows = _find(I64, ops.pack(I64, first, valid), *packs, options=(handle,))
        if column is not None:
            number = self.schema.names.index(column)
            dtype = self.schema.field(number).type
            held = dtype if dtype == dtypes.JSON else dtypes.logical(dtype)
            value = column_class(dtype).bind(held, rows, handle, number)
        else:
            value = Value(BOOL, ops.validity(rows)) if method == "contains" else from_array(rows)
        failure = strict(BOOL, TRUE, *args).failure
        return Value(value.type, value.data, value.valid, failure, encoding=value.encoding)

    def output_type(self, column: str | None) -> DType | None:
        """Return the type of a column that becomes an output, if it is not its value's type."""
        return None

    def call_text(self, args: Sequence[str], method: Method, column: str | None) -> str:
        """Return the text of one of its nodes, given that of the arguments."""
        keys = args[0] if len(args) == 1 else f"[{', '.join(args)}]"
        return f"lookup.{method}({keys if column is None else f'{keys}, {quote(column)}'})"

    def __repr__(self) -> str:
        return f"the table with the key {', '.join(quote(key.name) for key in self.keys)}"
