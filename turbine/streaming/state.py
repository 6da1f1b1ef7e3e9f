"""`TurbineState`."""

from collections.abc import Callable, Hashable
from typing import Any

import pyarrow as pa

from turbine.packing import pack, unpack
from turbine.windowing.definitions import Windowing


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
            self._values = dict(zip(map(unpack, keys), values, strict=True))

    def get(self, key: Hashable, default: Any = None) -> Any:
        stored = self._values.get(key)
        return default if stored is None else unpack(stored)

    def put(self, key: Hashable, value: Any) -> None:
        key, stored = key if type(key) is str else unpack(pack(key)), pack(value)
        self._before.setdefault(key, self._values.get(key))
        self._values[key] = stored

    def delete(self, key: Hashable) -> None:
        """Forget a key, if it is there."""
        self._before.setdefault(key, self._values.pop(key, None))

    def items(self, prefix: str | bytes | tuple[Any, ...] | None = None) -> list[tuple[Any, Any]]:
        """The keys that start with some text, bytes or items of a tuple, with their values."""
        return [
            (key, unpack(stored))
            for key, stored in self._values.items()
            if not prefix or (isinstance(key, type(prefix)) and key[: len(prefix)] == prefix)
        ]

    def __contains__(self, key: Hashable) -> bool:
        return key in self._values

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
        columns = {"key": list(map(pack, self._values)), "value": list(self._values.values())}
        return pa.table({name: pa.array(v, pa.large_binary()) for name, v in columns.items()})
