"""The aggregates. Each names the partials that it needs, and finishes from their columns."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, NoReturn, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine.aggregates import partials
from turbine.aggregates.native import calls
from turbine.aggregates.native.layout import OVERFLOWED
from turbine.aggregates.partials import Columns, Partial, Types
from turbine.arrow import arrays
from turbine.dtypes import U64
from turbine.errors import ExpressionError
from turbine.expr import Expr, Subject
from turbine.expr.node import Node
from turbine.expr.printer import quote, to_python
from turbine.expr.wrapper import as_subject


class Need(NamedTuple):
    partial: Partial
    args: tuple[Node, ...] = ()
    where: Node | None = None


class Part(NamedTuple):
    """A partial's state, for every group."""

    columns: Columns
    types: Types

    def numbers(self, name: str, dtype: Any = np.float64) -> NDArray[Any]:
        return arrays.numbers(self.columns[name], dtype)

    def total(self, name: str) -> NDArray[np.float64]:
        """A column of sums of floats, none of which may have overflowed."""
        values = self.numbers(name)
        for group in np.flatnonzero(values.view(np.int64) == OVERFLOWED)[:1]:
            reason = "a sum of the values or their squares overflows f64; scale them down first"
            raise DoesNotFitError(int(group), reason)
        return values


class DoesNotFitError(Exception):
    """A group's result does not fit its type. The arguments are the group and the reason."""


class Aggregate:
    """A summary of the rows of a group. Nulls are skipped, and so are rows that fail `where`."""

    why_not_an_expression = (
        "an aggregate is not an expression; compute it with turbine.Aggregator, and then "
        "compile expressions over the result"
    )
    partial: ClassVar[Partial]  # for the many that need just one
    name: str | None = None

    def __init__(self, *args: Subject, where: Subject = None, **options: object) -> None:
        self.args = tuple(map(as_subject, args))
        self.where = None if where is None else as_subject(where)
        self._options = options

    def alias(self, name: str) -> Self:
        """The same aggregate, with a name for its column."""
        named = copy.copy(self)
        named.name = name
        return named

    def filtered(self, where: Node | None) -> Self:
        """The same aggregate, of only the rows that pass one more condition."""
        both = copy.copy(self)
        if where is not None:
            both.where = where if self.where is None else (Expr(where) & Expr(self.where)).node
        return both

    def with_nodes(self, new: Mapping[Node, Node]) -> Self:
        """The same aggregate, of other expressions."""
        other = copy.copy(self)
        other.args, other.where = (
            tuple(new[arg] for arg in self.args),
            self.where and new[self.where],
        )
        return other

    @property
    def nodes(self) -> list[Node]:
        return [*self.args, *filter(None, [self.where])]

    @property
    def kind(self) -> str:
        return type(self).__name__

    def arriving_by(self, order: Node) -> Self:
        """The same aggregate, for rows that an expression numbers in their order of arrival."""
        return self

    def needs(self) -> Sequence[Need]:
        return self._of(self.partial)

    def finish(self, *parts: Part) -> pa.Array:
        """The results, from the state of each of its needs."""
        return parts[0].columns["value"]

    def _of(self, *pieces: Partial) -> list[Need]:
        return [Need(partial, self.args, self.where) for partial in pieces]

    def _counted(self, *pieces: Partial) -> list[Need]:
        """Some partials, after the two that `_count` takes."""
        return [Need(partials.Rows(skipped=False)), *self._of(partials.Rows(skipped=True), *pieces)]

    def _refuse(self, other: object) -> NoReturn:
        raise ExpressionError(self.why_not_an_expression)

    __add__ = __sub__ = __mul__ = __truediv__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = _refuse

    def describe(self, show: Callable[[Node], str] = to_python) -> str:
        options = [f"{name}={value!r}" for name, value in self._options.items()]
        where = [] if self.where is None else [f"where={show(self.where)}"]
        return f"{self.kind}({', '.join([*map(show, self.args), *options, *where])})"

    def __repr__(self) -> str:
        return self.describe() + ("" if self.name is None else f".alias({quote(self.name)})")


class _OfOne(Aggregate):
    def __init__(self, x: Subject, *, where: Subject = None) -> None:
        super().__init__(x, where=where)


def _count(rows: Part, skipped: Part) -> Any:
    return rows.numbers("count", np.int64) - skipped.numbers("count", np.int64)


class Count(Aggregate):
    """The number of rows, or of those where `x` is not null."""

    def __init__(self, x: Subject = None, *, where: Subject = None) -> None:
        super().__init__(*([] if x is None else [x]), where=where)

    def needs(self) -> Sequence[Need]:
        return self._counted()[: 2 if self.args or self.where else 1]

    def finish(self, *parts: Part) -> pa.Array:
        return arrays.from_numbers(_count(*parts)) if parts[1:] else parts[0].columns["count"]


class Sum(_OfOne):
    """The total: i64 for integers and bools (u64 for u64), and f64 for floats."""

    def needs(self) -> Sequence[Need]:
        return self._counted(partials.Total())

    def finish(self, *parts: Part) -> pa.Array:
        rows, skipped, total = parts
        present = rows.numbers("count", np.int64) != skipped.numbers("count", np.int64)
        if "sum" in total.columns:
            return arrays.from_numbers(total.total("sum"), present)
        low, high = total.numbers("low", np.int64), total.numbers("high", np.int64)
        is_unsigned = total.types[0] == U64
        for group in np.flatnonzero(high != ((low < 0) if is_unsigned else 0))[:1]:
            exact = int(high[group]) * 2**64 + int(low[group])
            raise DoesNotFitError(int(group), f'the total {exact} overflows; sum cast(..., "f64")')
        return arrays.from_numbers(low.view(np.uint64 if is_unsigned else np.int64), present)


class Mean(Sum):
    """The average, as f64."""

    def finish(self, *parts: Part) -> pa.Array:
        count, total = _count(*parts[:2]), parts[2]
        is_float = "sum" in total.columns
        sums = total.total("sum") if is_float else partials.Total.as_floats(total.columns)
        return arrays.from_numbers(sums / count, count > 0)


class Min(_OfOne):
    """The least number, time or text. NaN is skipped unless there is nothing else."""

    partial = partials.Extreme(is_least=True)


class Max(Aggregate):
    """The greatest number, time or text. NaN is skipped unless there is nothing else.

    With `skip_nan=False`, NaN is greater than any number, as in SQL.
    """

    def __init__(self, x: Subject, *, skip_nan: bool = True, where: Subject = None) -> None:
        super().__init__(x, where=where, **({} if skip_nan else {"skip_nan": False}))

    def needs(self) -> Sequence[Need]:
        extreme = (
            partials.Extreme if self._options.get("skip_nan", True) else partials.ExtremeWithNan
        )
        return self._of(extreme(is_least=False))


class AnyTrue(_OfOne):
    """Whether a condition holds for some row."""

    partial = partials.Truth(is_least=False)


class AllTrue(_OfOne):
    """Whether a condition holds for every row."""

    partial = partials.Truth(is_least=True)


class _Moment(Aggregate):
    def __init__(self, *args: Subject, ddof: int, where: Subject) -> None:
        if type(ddof) is not int or ddof < 0:
            raise ExpressionError(f"ddof is 0 for a population or 1 for a sample, not {ddof!r}")
        super().__init__(*args, where=where, **({"ddof": ddof} if ddof else {}))
        self.ddof = ddof

    def _scale(self, moment: NDArray[np.float64]) -> NDArray[np.float64]:
        return moment

    def finish(self, *parts: Part) -> pa.Array:
        freedom = parts[0].numbers("n") - self.ddof
        return arrays.from_numbers(self._scale(parts[0].total("comoment") / freedom), freedom > 0)


class Variance(_Moment):
    """The variance, or null with no more than `ddof` values. `ddof=1` gives the sample's."""

    partial = partials.Comoment()

    def __init__(self, x: Subject, ddof: int = 0, *, where: Subject = None) -> None:
        super().__init__(x, ddof=ddof, where=where)


class StdDev(Variance):
    """The square root of the variance."""

    def _scale(self, moment: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.sqrt(moment)


class Covariance(_Moment):
    """The covariance, over the rows that have both values."""

    partial = partials.Comoment(0, 1)

    def __init__(self, x: Subject, y: Subject, ddof: int = 0, *, where: Subject = None) -> None:
        super().__init__(x, y, ddof=ddof, where=where)


class Correlation(Aggregate):
    """Pearson's correlation, over the rows that have both values. NaN if either is constant."""

    def __init__(self, x: Subject, y: Subject, *, where: Subject = None) -> None:
        super().__init__(x, y, where=where)

    def needs(self) -> Sequence[Need]:
        return self._of(*(partials.Comoment(x, y) for x, y in ((0, 1), (0, 0), (1, 1))))

    def finish(self, *parts: Part) -> pa.Array:
        xy, xx, yy = (part.total("comoment") for part in parts)
        spread = np.sqrt(xx) * np.sqrt(yy)
        ratio = np.where((spread > 0) & (spread < np.inf), np.clip(xy / spread, -1, 1), np.nan)
        return arrays.from_numbers(ratio, parts[0].numbers("n") > 0)


class _Ordered(Aggregate):
    is_first: ClassVar[bool]

    def __init__(
        self, x: Subject, by: Subject = None, *, descending: bool = False, where: Subject = None
    ) -> None:
        if isinstance(by, Expr) and by.descending:
            raise ExpressionError("`by` is ascending; instead of desc(), pass descending=True")
        if descending and by is None:
            raise ExpressionError("descending=True reverses the order of `by`, so give one")
        options = {"descending": True} if descending else {}
        super().__init__(x, *([] if by is None else [by]), where=where, **options)

    def needs(self) -> Sequence[Need]:
        pick = partials.DescendingPick if self._options.get("descending") else partials.Pick
        return self._of(pick(self.is_first))

    def arriving_by(self, order: Node) -> Self:
        numbered = copy.copy(self)
        numbered.args = (*self.args, order)
        return numbered


class First(_Ordered):
    """The value with the least `by`. Without `by`, and on ties, the earliest to arrive."""

    is_first = True


class Last(_Ordered):
    """The value with the greatest `by`. Without `by`, and on ties, the latest to arrive."""

    is_first = False


class CountDistinct(_OfOne):
    """The exact number of distinct values. Its state holds them all."""

    partial: ClassVar[Partial] = partials.DistinctSet()
    _reader = ("distinct", "count_distinct")

    def finish(self, *parts: Part) -> pa.Array:
        blobs = parts[0].columns["blob"]
        return arrays.from_numbers(
            calls.read_blobs(*self._reader, blobs, np.empty(len(blobs), np.int64))
        )


class ApproxCountDistinct(CountDistinct):
    """The number of distinct values, with a standard error of 0.81%, in at most 20 KiB a group."""

    partial = partials.DistinctSketch()
    _reader = ("hyperloglog", "estimate_distinct")


class TDigestQuantile(Aggregate):
    """An estimate of the `q` quantile, as f64. NaN is skipped unless there is nothing else."""

    def __init__(self, x: Subject, q: float, *, where: Subject = None) -> None:
        if isinstance(q, bool) or not isinstance(q, int | float | np.floating) or not 0 <= q <= 1:
            raise ExpressionError(f"q is a number from 0 to 1, such as 0.99, not {q!r}")
        super().__init__(x, where=where, q=float(q))
        self.q = float(q)

    def needs(self) -> Sequence[Need]:
        return self._counted(partials.Digest())

    def finish(self, *parts: Part) -> pa.Array:
        digests = parts[2].columns["blob"]
        values = calls.read_blobs(
            "digest", "read_quantiles", digests, np.full(len(digests), self.q)
        )
        return arrays.from_numbers(values, _count(*parts[:2]) > 0)


class Multi:
    """Several aggregates by name, computed in one pass. `where` applies to them all."""

    why_not_an_expression = Aggregate.why_not_an_expression

    def __init__(self, /, *aliased: Aggregate, where: Subject = None, **named: Aggregate) -> None:
        condition = None if where is None else as_subject(where)
        self.members: dict[str, Aggregate] = {}
        for name, member in [*((getattr(a, "name", None), a) for a in aliased), *named.items()]:
            if not isinstance(member, Aggregate):
                raise ExpressionError(f"Multi takes aggregates such as Sum(x), not {member!r}")
            if name is None or name in self.members:
                raise ExpressionError(f"{member!r} needs a name of its own, as in Multi(name=...)")
            self.members[name] = member.filtered(condition).alias(name)
        if not self.members:
            raise ExpressionError("Multi needs an aggregate, as in Multi(n=Count())")

    def __repr__(self) -> str:
        return f"Multi({', '.join(map(repr, self.members.values()))})"
