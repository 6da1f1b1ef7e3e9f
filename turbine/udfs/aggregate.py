"""The `udaf` decorator, and the aggregate and the partial that a call of one turns into."""

import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, overload

import pyarrow as pa

from turbine.aggregates.counts import ALL_ROWS
from turbine.aggregates.definitions import Aggregate, PartialCall
from turbine.aggregates.partials import GroupResultError, Partial, PartialState, Types, Values
from turbine.dtypes import BOOL
from turbine.errors import ExpressionError
from turbine.expr import Expr, Subject
from turbine.expr.node import Node
from turbine.ir.folds import Fold, Slot
from turbine.ir.ops import FALSE, Op
from turbine.ir.values import Value, all_of
from turbine.udfs import hints, results
from turbine.udfs.arguments import as_hinted, parameters_for, plain_positions
from turbine.udfs.bases import AggregateFunction, defines
from turbine.udfs.declaration import Declaration
from turbine.udfs.hints import Mode
from turbine.udfs.methods import ColumnMethods, Methods, RowMethods

ACCUMULATORS = "accumulators"  # the name of a udaf's one column in exported state


class Udaf(Declaration):
    """A Python aggregate. Calling it on columns or expressions gives an `Aggregate`."""

    def __init__(self, func: Any, options: Mapping[str, Any]) -> None:
        super().__init__(func, options)
        self.accumulator_dtype = None
        # Whether this is an `AggregateFunction`, rather than a function of whole columns.
        self.has_protocol = issubclass(
            func if isinstance(func, type) else type(func), AggregateFunction
        )
        if self.has_protocol:
            self.signature, _ = self.read_signature("accumulate", skipped=1)
            getter, names = self.read_signature("get_value")
            self.mode = self.find_mode(self.signature)
            self.dtype = self.find_dtype(getter.return_annotation, names)
            if options["accumulator_type"] is not None:
                self.accumulator_dtype = hints.declared_dtype(options["accumulator_type"], names)
        else:
            self.signature, names = self.read_signature("__call__")
            self.mode = self.find_mode(self.signature)
            if self.mode == "general":
                raise self.refuse(
                    'derive from AggregateFunction, or take Series and say func_type="pandas"'
                )
            if options["accumulator_type"] is not None:
                raise self.refuse("only an AggregateFunction has an accumulator")
            self.dtype = self.find_dtype(self.signature.return_annotation, names)
        if self.is_async:
            raise self.refuse("an aggregate cannot be async")

    def __call__(self, /, *args: Any, where: Subject = None, **named: Any) -> "UserAggregate":
        nodes, keywords = self.arguments(self.signature, args, named)
        return UserAggregate(self, nodes, keywords, where)

    def require(self, method: str, use: str) -> None:
        """Raise an error if the aggregate lacks a method that some use of it needs."""
        if self.has_protocol and not defines(self.func, method):
            raise ExpressionError(f"{self.name} needs a method {method}() for {use}")


@dataclass(frozen=True, repr=False)
class Hosted(Partial):
    """The partial of a user-defined aggregate.

    It has no slots in a group's record. The runtime keeps its accumulators beside the records.
    """

    function: Udaf
    keywords: tuple[str | None, ...]
    # The positions of the literals that are passed as values, not as columns.
    plain: tuple[int, ...]
    is_numbered: bool = False  # whether an extra, last argument gives the rows' order of arrival

    def accept(self, value: Value) -> Value:
        return Value(BOOL, FALSE, failure=value.failure)

    def slots(self, types: Types) -> dict[str, Slot]:
        return {}

    def update(self, args: Sequence[Value], rows: Op) -> list[Fold]:
        return []

    def merge(self, other: Values) -> list[Fold]:
        return []

    def as_hinted(self, args: Sequence[Value]) -> list[Value]:
        """Convert numbers as the function's hints ask. A row's number, if it follows, is kept."""
        hinted = as_hinted(args, parameters_for(self.function.signature, self.keywords))
        return [*hinted, *args[len(hinted) :]]

    def rows_of(self, args: Sequence[Value]) -> Op:
        """Return the mask of rows to accumulate: those with no null that the function refuses."""
        takes = self.function.takes_nulls(self.keywords)
        return all_of(
            arg.valid for arg, takes_null in zip(args, takes, strict=False) if not takes_null
        )

    @property
    def methods(self) -> Methods:
        kind = RowMethods if self.function.has_protocol else ColumnMethods
        return kind(self.function, self.keywords, self.plain, self.is_numbered)

    def __repr__(self) -> str:
        return f"Hosted({self.function.name!r}, {self.keywords})"


class UserAggregate(Aggregate):
    """A `udaf` applied to its arguments."""

    def __init__(
        self,
        function: Udaf,
        args: tuple[Node, ...],
        keywords: tuple[str | None, ...],
        where: Subject,
    ) -> None:
        super().__init__(*map(Expr, args), where=where)
        plain = plain_positions(args, parameters_for(function.signature, keywords), function.mode)
        self.function, self.hosted = function, Hosted(function, keywords, plain)

    @property
    def kind(self) -> str:
        return self.function.name

    def arriving_by(self, order: Node) -> Self:
        """Return the aggregate with a group's rows sorted by `order`, if it takes whole columns."""
        if self.function.has_protocol:
            return self
        numbered = copy.copy(self)
        numbered.args, numbered.hosted = (*self.args, order), replace(self.hosted, is_numbered=True)
        return numbered

    def partial_calls(self) -> Sequence[PartialCall]:
        return [ALL_ROWS, *self.calls_of(self.hosted)]

    def finish(self, *states: PartialState) -> pa.Array:
        methods, values = self.hosted.methods, []
        try:
            for accumulator in states[1].columns[ACCUMULATORS]:
                values.append(methods.value(accumulator))
        except Exception as error:
            problems = {len(values): results.Problem.raised(error)}
        else:
            array, problems = results.from_python(values, self.function.dtype)
        if problems:
            group, (text, cause) = min(problems.items())
            raise GroupResultError(group, f"{self.function.name} {text}") from cause
        return array


@overload
def udaf(
    func: None = None,
    *,
    return_dtype: Any = None,
    accumulator_type: Any = None,
    func_type: Mode | None = None,
    deterministic: bool = True,
    name: str | None = None,
) -> Callable[[Any], Udaf]: ...


@overload
def udaf(func: Callable[..., Any] | AggregateFunction, **options: Any) -> Udaf: ...


def udaf(
    func: Any = None,
    *,
    return_dtype: Any = None,
    accumulator_type: Any = None,
    func_type: Mode | None = None,
    deterministic: bool = True,
    name: str | None = None,
    **unknown: Any,
) -> Any:
    """Declare an aggregate: an `AggregateFunction`, or a function of a group's whole columns."""
    options = {option: value for option, value in locals().items() if option != "func"}
    return functools.partial(Udaf, options=options) if func is None else Udaf(func, options)
