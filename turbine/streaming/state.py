"""`TurbineState`."""

import datetime as dt
import decimal
import math
import uuid
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from turbine.errors import TurbineError
from turbine.windowing.definitions import Windowing


class _Extension(NamedTuple):
    """A type that MessagePack lacks, and how it turns into values that it has, and back."""

    kind: type
    to_plain: Callable[[Any], Any]
    from_plain: Callable[[Any], Any]


# Checkpoints hold each one's position, so add new ones at the end.
_EXTENSIONS = (
    _Extension(tuple, list, tuple),
    _Extension(set, list, set),
    _Extension(frozenset, list, frozenset),
    _Extension(int, hex, lambda text: int(text, 16)),
    _Extension(dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    _Extension(dt.date, dt.date.isoformat, dt.date.fromisoformat),
    _Extension(
        dt.timedelta, lambda t: [t.days, t.seconds, t.microseconds], lambda t: dt.timedelta(*t)
    ),
    _Extension(decimal.Decimal, str, decimal.Decimal),
    _Extension(uuid.UUID, str, uuid.UUID),
    _Extension(dict, lambda mapping: list(map(list, mapping.items())), dict),
)


def _packable(value: Any) -> Any:
    kind = type(value)
    if kind in (str, float, bool, bytes, type(None)) or (kind is int and -(2**63) <= value < 2**63):
        return value
    if isinstance(value, list):
        return list(map(_packable, value))
    if kind is dict and all(type(key) is str for key in value):
        return {key: _packable(item) for key, item in value.items()}
    if isinstance(value, np.generic | pa.Scalar):
        return _packable(value.item() if isinstance(value, np.generic) else value.as_py())
    for code, extension in enumerate(_EXTENSIONS):
        if isinstance(value, extension.kind):
            return msgspec.msgpack.Ext(code, _encode(extension.to_plain(value)))
    raise TurbineError(
        f"the state cannot hold a {kind.__name__}; store numbers, text, bytes, dates and times, "
        "or lists, tuples, sets and dicts of them"
    )


def _encode(value: Any) -> bytes:
    return msgspec.msgpack.encode(_packable(value))


def _extended(code: int, data: memoryview) -> Any:
    return _EXTENSIONS[code].from_plain(_decode(data))


_decode = msgspec.msgpack.Decoder(ext_hook=_extended).decode


def _as_key(key: Any) -> Any:
    """One spelling for keys that mean the same, such as an Arrow scalar and its value."""
    if type(key) in (str, int):
        return key
    if isinstance(key, tuple):
        return tuple(map(_as_key, key))
    key = _decode(_encode(key))
    return math.nan if key != key else key  # a dict finds a NaN only by its identity


class TurbineState:
    """A handler's own values by key, checkpointed with its windows and offsets.

    `put` stores a copy and `get` returns one, so a value changes only when it is put again.
    """

    def __init__(
        self, update_window: Callable[[Windowing, Any], None], stored: pa.Table | None
    ) -> None:
        self._update_window = update_window
        self._values: dict[Hashable, bytes] = {}
        self._before: dict[Hashable, bytes | None] = {}  # of the keys changed since `_commit`
        if stored is not None:
            keys, values = (column.to_pylist() for column in stored.columns)
            self._values = dict(zip(map(_as_key, map(_decode, keys)), values, strict=True))

    def get(self, key: Hashable, default: Any = None) -> Any:
        stored = self._values.get(_as_key(key))
        return default if stored is None else _decode(stored)

    def put(self, key: Hashable, value: Any) -> None:
        key, stored = _as_key(key), _encode(value)
        self._before.setdefault(key, self._values.get(key))
        self._values[key] = stored

    def delete(self, key: Hashable) -> None:
        """Forget a key, if it is there."""
        key = _as_key(key)
        self._before.setdefault(key, self._values.pop(key, None))

    def items(self, prefix: str | bytes | tuple[Any, ...] | None = None) -> list[tuple[Any, Any]]:
        """The keys that start with some text, bytes or items of a tuple, with their values."""
        prefix = _as_key(prefix)
        return [
            (key, _decode(stored))
            for key, stored in self._values.items()
            if not prefix or (isinstance(key, type(prefix)) and key[: len(prefix)] == prefix)
        ]

    def __contains__(self, key: Hashable) -> bool:
        return _as_key(key) in self._values

    def _commit(self) -> None:
        self._before.clear()

    def _roll_back(self) -> None:
        for key, stored in self._before.items():
            if stored is None:
                self._values.pop(key, None)
            else:
                self._values[key] = stored
        self._before.clear()

    def _store(self) -> pa.Table:
        columns = {"key": list(map(_encode, self._values)), "value": list(self._values.values())}
        return pa.table({name: pa.array(v, pa.large_binary()) for name, v in columns.items()})
