"""The aggregates that count how often each value comes, and those of distinct values."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa

from turbine.aggregates import ordering, records, serialising, texts, words
from turbine.aggregates.definitions import Aggregate, PartialCall, UnaryAggregate, aggregate
from turbine.aggregates.lists import have_equal_lengths, record_inputs
from turbine.aggregates.partials import Columns, Partial, PartialState, Types, Values
from turbine.aggregates.records import Integers, Runs
from turbine.arrow import arrays
from turbine.dtypes import BINARY, NULL, U64
from turbine.errors import ExpressionError
from turbine.expr import Expr, Subject
from turbine.expr.node import COLUMN, Node, column, replace_nodes, walk
from turbine.expr.printer import to_python
from turbine.ir.folds import Fold, FoldStep, Slot
from turbine.ir.ops import Op, array_function
from turbine.ir.values import Value, vector
from turbine.native.sketches import tally
from turbine.native.table import SEED

__all__ = ["ApproxTopK", "Entropy", "Histogram", "Mode"]

_MAX_K = 1 << 20


@array_function(cost=5)
def _as_tallies(lists: pa.Array, *payloads: pa.Array) -> pa.Array:
    """Return the blobs that the columns of a `Tally` were exported from."""
    runs, items = Runs.of(lists)
    items = items if words.fits_word(items.type) else serialising.to_bytes(items)
    return records.write(runs, items, [words.to_words(Runs.of(each)[1]) for each in payloads])


@dataclass(frozen=True)
class Tally(Partial):
    """The distinct values, in the order in which they first came, and the count of each."""

    is_set: bool = False  # whether it has null as a value too, and needs no counts
    limit: int = 0  # if it is not zero, only about this many of the most frequent values are kept
    is_numbered: bool = False  # whether a second argument gives the rows' order of arrival
    typed_columns = ("values",)
    holds_lists = takes_nulls = takes_blobs_in_place = True
    result_arg = 0

    @property
    def _payload(self) -> tuple[str, ...]:
        """The names of the words that follow each value."""
        return ("counts", "arrivals") if self.is_numbered else () if self.is_set else ("counts",)

    def accept(self, value: Value) -> Value:
        return serialising.of_any_type(value)

    def slots(self, types: Types) -> dict[str, Slot]:
        return {"tally": Slot.BLOB}

    def update(self, args: Sequence[Value], rows: Op) -> list[Fold]:
        x, arrival = args[0], args[1].data if self.is_numbered else 0
        step = tally.tally_number if words.fits_word(x.type) else tally.tally_text
        inputs = (
            *record_inputs(x, words.canonical_word),
            arrival,
            8 * len(self._payload),
            self.limit,
        )
        return [Fold(FoldStep(step), ("tally",), inputs, rows if self.is_set else rows & x.valid)]

    def merge(self, other: Values) -> list[Fold]:
        inputs = texts.as_input(other["tally"]), 8 * len(self._payload), self.limit
        return [Fold(FoldStep(tally.merge_tally), ("tally",), inputs, other["tally"].valid)]

    def export(self, slots: Mapping[str, Any], types: Types) -> Columns:
        blobs, width, dtype = slots["tally"].describe(), len(self._payload), types[0]
        offsets = np.empty(blobs.rows + 1, np.int64)
        data = records.new_words(int(records.count_words(blobs)[0].sum()))
        if not tally.export_tallies(blobs, 8 * width, SEED, offsets.ctypes.data, data.ctypes.data):
            raise MemoryError
        runs = Runs(offsets, arrays.bitmap(slots["tally"].addresses != 0))
        if words.fits_word(dtype):
            blobs, runs = (
                texts.describe(runs.blobs(data, 1)),
                runs._replace(offsets=offsets // (2 + width)),
            )
            runs, items, payload = records.split_numbers(runs, blobs, dtype, width)
        else:
            runs, items, payload = records.read_bytes(runs, data[: offsets[-1]], width)
            items = serialising.from_bytes(items, dtype)
        columns = map(runs.lists, [items, *map(arrays.from_numbers, payload)])
        return dict(zip(("values", *self._payload), columns, strict=True))

    def load(self, columns: Values) -> Values:
        return {"tally": vector(_as_tallies, BINARY, *columns.values())}

    def is_valid(self, columns: Columns) -> bool:
        return have_equal_lengths(columns)


class _Counted(NamedTuple):
    """The distinct values of each group, in the order of their arrival, and their counts."""

    runs: Runs
    values: pa.Array
    counts: Integers

    @classmethod
    def of(cls, state: PartialState) -> "_Counted":
        runs, values = Runs.of(state.columns["values"])
        counted = cls(runs, values, words.to_words(state.columns["counts"].values))
        if "arrivals" not in state.columns:
            return counted
        return counted.sorted_by(words.to_words(state.columns["arrivals"].values))

    def sorted_by(self, keys: Integers) -> "_Counted":
        order = ordering.sort_order(self.runs, [keys])
        return _Counted(self.runs, self.values.take(arrays.from_numbers(order)), self.counts[order])

    def reduced(self, operation: np.ufunc, numbers: Any) -> Any:
        """Combine a number for each value into one for each group, or zero if it has no values."""
        has_values = self.runs.sizes > 0
        results = np.zeros(len(has_values), numbers.dtype)
        results[has_values] = operation.reduceat(numbers, self.runs.offsets[:-1][has_values])
        return results


class _Tallying(UnaryAggregate):
    """An aggregate of a tally. Its result may depend on which value came first."""

    tally: Tally = Tally()

    def partial_calls(self) -> Sequence[PartialCall]:
        return self.calls_of(replace(self.tally, is_numbered=len(self.args) > 1))

    def arriving_by(self, order: Node) -> Self:
        return self._with_argument(order)


@aggregate(sql_names=("mode",))
class Mode(_Tallying):
    """The most frequent value. On ties, the one that came first."""

    def finish(self, *states: PartialState) -> pa.Array:
        runs, values, counts = counted = _Counted.of(states[0])
        sizes = runs.sizes
        most = (counts == runs.repeat(counted.reduced(np.maximum, counts))).nonzero()[0]
        firsts = np.append(most, 0)[most.searchsorted(runs.offsets[:-1])]
        return values.take(arrays.from_numbers(firsts, sizes > 0))


@aggregate(sql_names=("approx_top_k",))
class ApproxTopK(_Tallying):
    """A list of the `k` most frequent values, from the most frequent down, in bounded memory."""

    def __init__(self, x: Subject, k: int, *, where: Subject = None) -> None:
        if isinstance(k, bool) or not isinstance(k, int | np.integer) or not 0 < k <= _MAX_K:
            raise ExpressionError(f"k is a whole number from 1 to {_MAX_K:,}, not {k!r}")
        Aggregate.__init__(self, x, where=where, k=int(k))
        self.k = int(k)
        self.tally = Tally(limit=max(1024, 1 << (8 * self.k - 1).bit_length()))

    def finish(self, *states: PartialState) -> pa.Array:
        runs, values, counts = _Counted.of(states[0])
        top = Runs.with_sizes(np.minimum(runs.sizes, self.k), runs.validity)
        skipped = (runs.offsets - top.offsets)[:-1].repeat(top.sizes)
        chosen = ordering.sort_order(runs, [-counts])[np.arange(len(skipped)) + skipped]
        return top.lists(values.take(arrays.from_numbers(chosen)))


@aggregate(sql_names=("histogram",))
class Histogram(UnaryAggregate):
    """A map from each value, in ascending order, to its count as u64."""

    partial, gives_values = Tally(), False

    def finish(self, *states: PartialState) -> pa.Array:
        counted = _Counted.of(states[0])
        if counted.values.type == NULL:
            return pa.nulls(len(counted.runs.sizes))
        runs, values, counts = counted.sorted_by(ordering.sort_keys(counted.values))
        dtype, fields = pa.map_(values.type, U64), [values, arrays.from_numbers(counts).view(U64)]
        return runs.lists(pa.StructArray.from_arrays(fields, type=dtype.field(0).type), dtype)


@aggregate(sql_names=("entropy",))
class Entropy(UnaryAggregate):
    """Shannon's entropy of the values, in bits. It is 0 if there are none."""

    partial, gives_values = Tally(), False

    def finish(self, *states: PartialState) -> pa.Array:
        runs, _, counts = counted = _Counted.of(states[0])
        totals = np.maximum(counted.reduced(np.add, counts), 1)
        # A value that came once adds nothing to the sum of `count * log2(count)`.
        repeated = (counts > 1).nonzero()[0]
        groups, repeats = runs.rows()[repeated], counts[repeated]
        sums = np.bincount(groups, repeats * np.log2(repeats), len(totals))
        return arrays.from_numbers(np.where(runs.sizes > 1, np.log2(totals) - sums / totals, 0))


class Distinct(_Tallying):
    """Another aggregate, of each distinct value once.

    `finish` gives a list of those values. The runtime then runs `inner` over them, which reads them
    as the column `VALUE`.
    """

    VALUE: ClassVar = "$value"
    tally, checks_types_in_finish = Tally(is_set=True), True

    def __init__(self, of: Aggregate, x: Node | None = None) -> None:
        """Wrap an aggregate. `x` gives the values, and is its first argument by default."""
        if isinstance(of, Distinct) or not (x or of.args):
            raise ExpressionError(f"distinct() needs an aggregate of one argument, not {of!r}")
        x = x or of.args[0]
        super().__init__(Expr(x), where=Expr(of.where) if of.where else None)
        text, parts, stand_in = to_python(x), set(walk(x.args)), column(self.VALUE)

        def replaced(node: Node) -> Node | None:
            is_candidate = node.function == x.function and node not in parts
            return stand_in if is_candidate and to_python(node) == text else None

        unfiltered = copy.copy(of)
        unfiltered.where = None
        self.inner, self.name = unfiltered.with_nodes(replace_nodes(of.args, replaced)), of.name
        if any(n.function == COLUMN and n is not stand_in for n in walk(self.inner.args)):
            raise ExpressionError(
                f"with distinct values, every argument and sort key must follow from {text}"
                f"\n  in {of!r}"
            )

    @property
    def kind(self) -> str:
        return self.inner.kind

    def finish(self, *states: PartialState) -> pa.Array:
        if "arrivals" not in states[0].columns:
            return states[0].columns["values"]
        runs, values, _ = _Counted.of(states[0])
        return runs.lists(values)

    def describe(self, show: Callable[[Node], str] = to_python) -> str:
        text = self.inner.describe().replace(to_python(column(self.VALUE)), show(self.args[0]))
        where = "" if self.where is None else f", where={show(self.where)}"
        return f"{text[:-1]}{where}).distinct()"
