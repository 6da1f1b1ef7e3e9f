"""The constants of `is_in`, held in Arrow arrays so that a long list is handled in bulk.

`comparison` declares the function, and `membership` converts a list to the type of a column.
"""

import array
import datetime as dt
import hashlib
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from types import NoneType
from typing import Annotated, Any, TypeAlias

import numpy as np
import pyarrow as pa

from turbine import dtypes
from turbine.arrow import arrays, encodings
from turbine.dtypes import DATE, STR, WIDE
from turbine.errors import ExpressionError
from turbine.expr.catalog import constant
from turbine.expr.node import WrittenNumber
from turbine.expr.printer import LONGEST, show
from turbine.expr.wrapper import Plain
from turbine.forking import cached_property
from turbine.ir.text import is_text

MAX_SHORT_LIST = 16  # a Python list of up to this many constants is kept as a tuple

# The printer keeps half of `LONGEST` at each end, and a member takes at least three characters.
_SHOWN_AT_EACH_END = LONGEST // 6 + 1

Members: TypeAlias = tuple[Any, ...] | np.ndarray | pa.Array
# Arrays of some Python values, and those values that the arrays could not hold.
_Converted: TypeAlias = tuple[list[pa.Array], Sequence[Any]]


class ValueList:
    """A list of constants. Iterating over it gives Python's values, or else Arrow's scalars.

    The members that are not null are also in `columns`, a plain array for each type. A few may be
    in `others` instead, such as integers beyond 64 bits.
    """

    def __init__(self, members: Members, has_random_order: bool = False) -> None:
        self.has_random_order = has_random_order  # whether another process may list them otherwise
        self.columns: list[pa.Array] = []
        self.others: list[Any] = []
        self.written: Sequence[WrittenNumber] = ()  # the floats that also have exact digits
        if isinstance(members, tuple):
            members, by_class = _group_by_class(members)
            self.has_null = by_class.pop(NoneType, None) is not None
            self.written = by_class.get(WrittenNumber, ())
            for kind, values in by_class.items():
                converted, rest = _converter_of(kind)(values)
                self.columns += converted
                self.others += map(constant, rest)
        elif isinstance(members, np.ndarray):
            self.has_null, self.columns = False, [arrays.from_numbers(members)]
        else:
            self.has_null = members.null_count > 0
            self.columns = [members.drop_null() if self.has_null else members]
        self.members = members
        self.columns = list(filter(len, self.columns))

    @cached_property
    def checksum(self) -> str | None:
        """A digest of a list whose members all have one type, which tells it from any other."""
        if list(map(len, self.columns)) != [len(self)]:
            return None
        (column,), form = self.columns, (isinstance(self.members, pa.Array), self.has_random_order)
        if dtypes.is_number(column.type) or dtypes.is_time(column.type):
            parts: list[Any] = [arrays.numbers(column, f"u{column.type.byte_width}")]
        elif is_text(column.type):
            bounds = arrays.offsets(column)
            parts = [bounds, column.buffers()[2][int(bounds[0]) : int(bounds[-1])]]
        else:
            return None
        return repr((form, column.type, [hashlib.sha256(part).hexdigest() for part in parts]))

    def __len__(self) -> int:
        return len(self.members)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.members.tolist() if isinstance(self.members, np.ndarray) else self.members)

    def __reduce__(self) -> tuple[Any, ...]:
        return ValueList, (self.members, self.has_random_order)

    def __repr__(self) -> str:
        if len(self) <= 2 * _SHOWN_AT_EACH_END:
            return f"[{_shown(self.members)}]"
        first, last = self.members[:_SHOWN_AT_EACH_END], self.members[-_SHOWN_AT_EACH_END:]
        return f"[{_shown(first)}, ..., {_shown(last)}]"


def read_constants(values: object) -> tuple[Any, ...] | ValueList:
    """Check the list that a user gave, and return a copy of it."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        chunks = getattr(values, "chunks", [values]) or [pa.nulls(0)]
        return ValueList(arrays.join([encodings.plain(chunk) for chunk in chunks]))
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise ExpressionError(f"expected a list of values, not {values!r}")
    if type(values) is np.ndarray and values.ndim == 1 and len(values) > MAX_SHORT_LIST:
        return ValueList(_from_numpy(values))
    members = tuple(values)
    # Only numbers hash alike in every process. The order goes into the fingerprint of stored state.
    has_random_order = isinstance(values, Set) and not all(
        isinstance(member, int | float | np.number) for member in members
    )
    if len(members) > MAX_SHORT_LIST:
        return ValueList(members, has_random_order)
    constants = map(constant, members)
    return tuple(sorted(constants, key=repr) if has_random_order else constants)


Constants: TypeAlias = Annotated[Iterable[Plain], read_constants]


def _from_numpy(values: np.ndarray) -> Members:
    """Return the members of a NumPy array in a form that reads each as `constant` would."""
    kind = values.dtype.kind
    if kind in "iuf" and values.itemsize <= 8:
        return values.astype(f"{kind}8")
    if kind == "M" and np.datetime_data(values.dtype)[0] not in "YMWD":
        nanos, is_valid = values.astype("M8[ns]"), ~np.isnat(values)
        if (nanos.astype(values.dtype) == values)[is_valid].all():  # NumPy overflows silently
            return arrays.from_numbers(nanos.view(np.int64), is_valid).view(pa.timestamp("ns"))
    return tuple(values.tolist() if kind in "UST" else values)


def _group_by_class(members: tuple[Any, ...]) -> tuple[tuple[Any, ...], dict[type, Sequence[Any]]]:
    """Return the members as plain constants, and those of each class."""
    classes = set(map(type, members))
    if not classes <= {*_CONVERTERS, NoneType}:
        members = tuple(map(constant, members))
        classes = set(map(type, members))
    if len(classes) == 1:
        return members, {classes.pop(): members}
    return members, {
        kind: [member for member in members if type(member) is kind]
        for kind in sorted(classes, key=repr)
    }


def _texts(values: Sequence[str]) -> _Converted:
    try:
        joined = "\0".join(values).encode()
    except UnicodeEncodeError:
        return [], values  # `constant` reports the one at fault
    separators = np.flatnonzero(np.frombuffer(joined, np.uint8) == 0)
    if len(separators) >= len(values):  # some text has a NUL of its own
        return [arrays.from_bytes(list(map(str.encode, values))).view(WIDE[STR])], ()
    bounds = np.concatenate([[-1], separators, [len(joined)]]) - np.arange(-1, len(values))
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(joined.replace(b"\0", b""))]
    return [pa.Array.from_buffers(WIDE[STR], len(values), buffers)], ()


def _integers(values: Sequence[int]) -> _Converted:
    try:
        return [_numbers("q", values)], ()
    except OverflowError:
        signed = [value for value in values if -(2**63) <= value < 2**63]
        unsigned = [value for value in values if 2**63 <= value < 2**64]
        huge = [value for value in values if not -(2**63) <= value < 2**64]
        return [_numbers("q", signed), _numbers("Q", unsigned)], huge


def _numbers(code: str, values: Sequence[float]) -> pa.Array:
    """Convert numbers to an array of the type that a code of the `array` module stands for."""
    return arrays.from_numbers(np.asarray(array.array(code, values)))


def _dates(values: Sequence[dt.date]) -> _Converted:
    ordinals = np.fromiter(map(dt.date.toordinal, values), np.int32, len(values))
    return [arrays.from_numbers(ordinals - dt.date(1970, 1, 1).toordinal()).view(DATE)], ()


def _datetimes(values: Sequence[dt.datetime]) -> _Converted:
    if set(map(operator.attrgetter("tzinfo"), values)) == {None}:
        return [pa.array(values, pa.timestamp("us"))], ()
    naive = [value for value in values if value.utcoffset() is None]
    zoned = [value for value in values if value.utcoffset() is not None] if naive else values
    return [pa.array(zoned, pa.timestamp("us", "UTC"))], naive


def _pandas_times(values: Sequence[Any]) -> _Converted:
    columns, rest = _datetimes([value for value in values if not value.nanosecond])
    return columns, [*rest, *(value for value in values if value.nanosecond)]


_CONVERTERS: dict[type, Callable[[Sequence[Any]], _Converted]] = {
    str: _texts,
    bytes: lambda values: ([arrays.from_bytes(values)], ()),
    bool: lambda values: ([], sorted(set(values))),
    int: _integers,
    float: lambda values: ([_numbers("d", values)], ()),
    WrittenNumber: lambda values: ([_numbers("d", values)], ()),
    dt.date: _dates,
    dt.datetime: _datetimes,
}


def _converter_of(kind: type) -> Callable[[Sequence[Any]], _Converted]:
    if issubclass(kind, dt.datetime) and hasattr(kind, "nanosecond"):
        return _pandas_times
    return _CONVERTERS.get(kind, lambda values: ([], values))


def _shown_duration(member: pa.Scalar) -> str:
    return show(f"{member.value} {member.type.unit}" if member.is_valid else None)


def _shown(members: Members) -> str:
    if isinstance(members, pa.Array) and dtypes.is_duration(members.type):
        return ", ".join(_shown_duration(each) for each in members)
    if isinstance(members, pa.Array) and members.type == dtypes.INTERVAL:
        members = tuple(members)
    if isinstance(members, pa.Array) and pa.types.is_temporal(members.type):
        members = members.cast(STR)  # Python's classes cannot hold every time
    return ", ".join(map(show, members if isinstance(members, tuple) else members.tolist()))
