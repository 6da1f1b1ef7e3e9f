"""Gives both kinds of user-defined aggregate the same methods, for the runtime to call.

An `AggregateFunction` accumulates rows as they come. A function of whole columns has its rows
collected, and is called once for each group.
"""

import dataclasses
import itertools
import operator
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from turbine.arrow import arrays, encodings
from turbine.errors import ComputeError, TurbineError
from turbine.lazy import LazyModule, pc
from turbine.udfs import arguments, results
from turbine.udfs.bases import defines
from turbine.udfs.declaration import calls_for_rows, deep_copy

if TYPE_CHECKING:
    from turbine import packing
    from turbine.udfs.aggregate import Udaf
else:
    packing = LazyModule("turbine.packing")

_IMMUTABLE = (int, float, str, bytes, tuple, frozenset, type(None), np.generic, date, Number)
EMPTY: Any = ...  # the accumulator of a group with no rows; it survives being copied


class RowFailedError(Exception):
    """A user's code failed on a row. The argument is the row, and `__cause__` is the exception."""

    def among(self, rows: Any) -> "RowFailedError":
        """Return this error with its row looked up in `rows`, the selection that it was counted in.

        None means that all the rows were selected.
        """
        return RowFailedError(int(self.args[0] if rows is None else rows[self.args[0]]))

    def to_compute_error(self, name: str, batch: pa.RecordBatch, rows: Any) -> ComputeError:
        """Return the error that the user sees, with the failed row of the batch attached."""
        assert self.__cause__
        problem = results.Problem.raised(self.__cause__)
        error = ComputeError(f"{name} {problem.text}", *self.among(rows).args)
        error.input = batch.slice(error.row, 1)
        return error


class Methods:
    """The operations on the accumulators of one user-defined aggregate."""

    can_merge = True

    def __init__(
        self,
        function: "Udaf",
        keywords: Sequence[str | None],
        plain: Sequence[int],
        is_numbered: bool,
    ) -> None:
        """`plain` has the positions of the arguments that are passed as values, not as columns.

        If `is_numbered`, an extra last argument gives the order in which the rows arrived.
        """
        self._plain = plain
        self.function, self._keywords, self._is_numbered = function, keywords, is_numbered
        self.parameters = arguments.parameters_for(function.signature, keywords)

    def add(
        self, states: dict[int, Any], groups: Any, args: Sequence[pa.Array], method: str
    ) -> None:
        """Fold rows into the accumulators of their groups, which are all in `states`."""
        raise NotImplementedError

    def create(self) -> Any:
        raise NotImplementedError

    def merge(self, accumulator: Any, other: Any) -> Any:
        """Merge `other` into an accumulator. The result may reuse parts of `other`."""
        raise NotImplementedError

    def copy(self, accumulator: Any) -> Any:
        return deep_copy(accumulator, f"an accumulator of {self.function.name}")

    def value(self, accumulator: Any) -> Any:
        raise NotImplementedError

    def store(self, accumulators: Sequence[Any]) -> pa.Array:
        raise NotImplementedError

    def restore(self, stored: pa.Array) -> list[Any]:
        raise NotImplementedError

    def _columns(self, args: Iterable[pa.Array]) -> list[Any]:
        mode, pairs = self.function.mode, enumerate(zip(args, self.parameters, strict=False))
        return [
            values[0].as_py() if n in self._plain else arguments.as_column(values, p, mode)
            for n, (values, p) in pairs
        ]


def _by_group(groups: Any, args: Sequence[pa.Array]) -> Iterable[tuple[int, int, list[pa.Array]]]:
    """Yield each group's number, its first row, and its rows of each argument."""
    order = np.argsort(groups, kind="stable")
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1)).tolist()
    columns = [arrays.narrow(encodings.take(values, arrays.from_numbers(order))) for values in args]
    for start, stop in itertools.pairwise([*starts, len(groups)]):
        yield int(groups[order[start]]), int(order[start]), [each[start:stop] for each in columns]


class RowMethods(Methods):
    """The methods of an `AggregateFunction`."""

    @property
    def can_merge(self) -> bool:  # type: ignore[override]
        return defines(self.function.func, "merge")

    @property
    def _instance(self) -> Any:
        return self.function.instances[0]

    def create(self) -> Any:
        return self._instance.create_accumulator()

    @calls_for_rows
    def add(
        self, states: dict[int, Any], groups: Any, args: Sequence[pa.Array], method: str
    ) -> None:
        step = arguments.by_position(getattr(self._instance, method), self._keywords)
        if self.function.mode != "general":
            for group, row, columns in _by_group(groups, args):
                try:
                    own = states[group]
                    states[group] = _after_call(own, step(own, *self._columns(columns)))
                except Exception as error:
                    raise RowFailedError(row) from error
            return
        columns, failures = arguments.as_rows(args, self.parameters)
        if failures:
            row = min(failures)
            raise RowFailedError(row) from failures[row]
        numbers = groups.tolist()
        pending, done = iter(numbers), iter(numbers)
        try:
            # The maps are lazy, so each call gets the accumulator that the one before it returned.
            calls = map(step, map(states.__getitem__, pending), *columns)
            for returned, group in zip(calls, done, strict=False):
                if returned is not None:
                    states[group] = _after_call(states[group], returned)
            if operator.length_hint(done):
                raise StopIteration  # the user's function raised it, which ended the `map` early
        except Exception as error:
            raise RowFailedError(
                max(0, len(numbers) - operator.length_hint(pending) - 1)
            ) from error

    def merge(self, accumulator: Any, other: Any) -> Any:
        return _after_call(accumulator, self._instance.merge(accumulator, [other]))

    def value(self, accumulator: Any) -> Any:
        return self._instance.get_value(self.create() if accumulator is EMPTY else accumulator)

    def store(self, accumulators: Sequence[Any]) -> pa.Array:
        """Serialize accumulators as the declared type, or else as MessagePack.

        An object is stored as a dict of its attributes.
        """
        dtype, name = self.function.accumulator_dtype, self.function.name
        if dtype is None:
            try:
                packed = [
                    None if a is EMPTY else packing.pack(_attributes(a)) for a in accumulators
                ]
            except TurbineError as error:
                raise TurbineError(f"cannot store an accumulator of {name}: {error}") from None
            return pa.array(packed, pa.large_binary())
        plain = [None if each is EMPTY else [_attributes(each)] for each in accumulators]
        array, problems = results.from_python(plain, pa.list_(dtype))
        if problems:
            accumulator = accumulators[min(problems)]
            raise TurbineError(f"the accumulator {accumulator!r} of {name} does not fit {dtype}")
        return array

    def restore(self, stored: pa.Array) -> list[Any]:
        values = encodings.to_objects(stored)
        is_typed = pa.types.is_list(stored.type)
        unwrap: Callable[[Any], Any] = (lambda each: each[0]) if is_typed else packing.unpack
        return [EMPTY if v is None else _rebuild_as(self.create(), unwrap(v)) for v in values]


def _after_call(accumulator: Any, returned: Any) -> Any:
    """Return the accumulator after a call: the call's result, or the one that it changed in place.

    A method that works in place may return something unrelated, such as the result of `pop`.
    """
    if type(returned) is type(accumulator):
        return returned
    return returned if returned is not None and isinstance(accumulator, _IMMUTABLE) else accumulator


def attribute_names(accumulator: Any) -> list[str] | None:
    """Return the attribute names of an instance of a user's class, or None for other values."""
    if dataclasses.is_dataclass(accumulator):
        fields = [field.name for field in dataclasses.fields(accumulator)]
        return list(dict.fromkeys([*fields, *getattr(accumulator, "__dict__", ())]))
    is_object = hasattr(accumulator, "__dict__") and not isinstance(
        accumulator, list | dict | set | tuple | deque
    )
    return list(vars(accumulator)) if is_object else None


def _attributes(accumulator: Any) -> Any:
    names = attribute_names(accumulator)
    return accumulator if names is None else {name: getattr(accumulator, name) for name in names}


def _rebuild_as(model: Any, value: Any) -> Any:
    """Rebuild a stored value with the classes of `model`, a new accumulator that it may modify."""
    if value is None or model is None:
        return value
    if attribute_names(model) is not None:
        for name, item in value.items():
            object.__setattr__(model, name, _rebuild_as(getattr(model, name, None), item))
    elif isinstance(model, dict):
        fields = {key: _rebuild_as(model.get(key), item) for key, item in value.items()}
        model.clear()
        dict.update(model, fields)
    elif isinstance(model, list | tuple | set | frozenset):
        items = list(value.values() if isinstance(value, dict) else value)
        if isinstance(model, list | tuple) and len(model) == len(items):
            items = [_rebuild_as(*pair) for pair in zip(model, items, strict=True)]
        return model._make(items) if hasattr(model, "_make") else type(model)(items)
    else:
        return value
    return model


class ColumnMethods(Methods):
    """The methods of a function of a group's whole columns.

    An accumulator is a list of pieces, each of which has a slice of every argument.
    """

    def create(self) -> Any:
        return []

    def add(
        self, states: dict[int, Any], groups: Any, args: Sequence[pa.Array], method: str
    ) -> None:
        for group, _, columns in _by_group(groups, args):
            states[group].append(columns)

    def merge(self, accumulator: Any, other: Any) -> Any:
        accumulator += other
        return accumulator

    def copy(self, accumulator: Any) -> Any:
        return accumulator if accumulator is EMPTY else list(accumulator)

    def _table(self, pieces: Any) -> pa.Table:
        tables = [pa.table({str(n): values for n, values in enumerate(piece)}) for piece in pieces]
        return pa.concat_tables(tables, promote_options="permissive").combine_chunks()

    def value(self, accumulator: Any) -> Any:
        if accumulator is EMPTY:
            return None
        columns = accumulator[0]
        if len(accumulator) > 1:
            columns = [column.chunk(0) for column in self._table(accumulator).columns]
        if self._is_numbered:
            order = pc.sort_indices(columns[-1])
            columns = [column.take(order) for column in columns[:-1]]
        call = arguments.by_position(self.function.instances[0], self._keywords)
        value = call(*self._columns(columns))
        is_nan = isinstance(value, float | np.floating) and np.isnan(value)
        return None if is_nan and self.function.mode == "pandas" else value

    def store(self, accumulators: Sequence[Any]) -> pa.Array:
        """Serialize accumulators as a list of rows for each group."""
        groups: list[Any] = [[] if each is EMPTY else each for each in accumulators]
        if not any(groups):
            return pa.nulls(len(groups))
        rows = (
            self._table(piece for pieces in groups for piece in pieces).to_struct_array().chunk(0)
        )
        sizes = (sum(len(piece[0]) for piece in pieces) for pieces in groups)
        return pa.LargeListArray.from_arrays([0, *itertools.accumulate(sizes)], rows)

    def restore(self, stored: pa.Array) -> list[Any]:
        return [
            [rows.values.flatten()] if rows.is_valid and len(rows) else EMPTY for rows in stored
        ]
