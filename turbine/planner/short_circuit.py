"""Running an expensive step only on the rows whose result it can still change.

In `a & b`, `b` matters only where `a` is true. Following every path from a step up to the outputs
gives the mask of rows that need it. Steps are put in order, the filter's first and then by cost,
and a step's mask may depend only on earlier steps. So cheap conditions run first.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from turbine.dtypes import BOOL
from turbine.graph import postorder
from turbine.ir import ops
from turbine.ir.ops import FALSE, TRUE, ArrayFunction, Kind, Op
from turbine.ir.text import RoutineCall, choose_text
from turbine.ir.values import keep_where

_MIN_COST = 2  # ns a row; computing the mask would cost a cheaper routine more than it saves
_MAX_DEPENDENTS = 100  # a step with more ops above it runs on every row, which bounds planning

# Marks the source of a vector stage, with the stage's cost as its option. This pass removes it, or
# puts in its place a call that makes the rows that are not needed null.
GATE = ArrayFunction(NotImplemented, cost=0, keeps_nulls=True)


def skip_decided_rows(arrays: Sequence[Op], values: Sequence[Op], keep: Op | None) -> dict[Op, Op]:
    """Return a replacement for each op. The `arrays` matter only in the rows to `keep`."""
    roots = [*filter(None, [keep]), *values, *arrays]
    masks = _Demand(arrays, values, keep).masks()

    def masked_inputs(op: Op) -> Sequence[Op]:
        return (masks[op], *op.args) if op in masks else op.args

    replaced: dict[Op, Op] = {}
    if not masks:
        return replaced
    for op in postorder(roots, masked_inputs):
        args = [replaced[arg] for arg in masked_inputs(op)]
        if op.detail is GATE:
            mask, source = args
            needed = ops.pack(BOOL, mask, TRUE)
            replaced[op] = source if mask is TRUE else keep_where(op.type, needed, source)
        elif op in masks:
            mask, rows, *rest = args
            replaced[op] = ops.with_args(op, mask & rows, *rest)
        else:
            replaced[op] = ops.with_args(op, *args) if args else op
    return replaced


def _cost(op: Op) -> int:
    if op.detail is GATE:
        return int(op.options[0])
    return op.detail.cost if isinstance(op.detail, (RoutineCall, ArrayFunction)) else 0


def _is_expensive(op: Op) -> bool:
    return op.detail is GATE or (isinstance(op.detail, RoutineCall) and _cost(op) >= _MIN_COST)


class _Demand:
    """Works out which rows need each expensive step."""

    def __init__(self, arrays: Sequence[Op], values: Sequence[Op], keep: Op | None) -> None:
        self._keep = keep or TRUE
        self._in_filter = set(postorder([self._keep], ops.args_of))
        self._always, self._if_kept = {self._keep, *values}, set(arrays)
        graph = postorder([self._keep, *values, *arrays], ops.args_of)
        self._users: dict[Op, list[Op]] = defaultdict(list)
        self._after_filter: set[Op] = set()  # ops that will see only the kept rows anyway
        # Masks made only of validity bitmaps. They restrict no step, as null rows are cheap.
        self._only_validity: set[Op] = set()
        total_cost: dict[Op, int] = {}
        for op in graph:
            args = op.args
            for arg in dict.fromkeys(args):
                self._users[arg].append(op)
            total_cost[op] = _cost(op) + max(map(total_cost.__getitem__, args)) if args else 0
            is_late_call = op.kind is Kind.VECTOR and op not in self._in_filter
            if is_late_call or not self._after_filter.isdisjoint(args):
                self._after_filter.add(op)
            is_logic = op.detail in (ops.AND, ops.OR, ops.NOT)
            if op.kind is Kind.VALIDITY or (is_logic and self._only_validity.issuperset(args)):
                self._only_validity.add(op)

        steps = [op for op in graph if _is_expensive(op)]
        steps.sort(key=lambda op: (op not in self._in_filter, total_cost[op]))
        self._rank = {op: rank for rank, op in enumerate(steps)}
        self._latest: dict[Op, int] = {}  # the highest rank among the steps that an op depends on
        for op in graph:
            self._latest[op] = max(
                [self._rank.get(op, -1), *map(self._latest.__getitem__, op.args)]
            )

    def masks(self) -> dict[Op, Op]:
        """Return the mask of the rows that need each expensive step."""
        return {step: self._rows_that_need(step) for step in self._rank}

    def _rows_that_need(self, step: Op) -> Op:
        dependents = self._dependents(step)
        if dependents is None:
            return TRUE
        need: dict[Op, Op] = {}
        is_filtered_first = self._is_known(self._keep, step) and step not in self._after_filter
        for op in dependents:
            rows = TRUE if op in self._always else FALSE
            if op in self._if_kept:
                rows |= self._keep if is_filtered_first else TRUE
            for user in self._users[op]:
                for guard in self._guards(user, op, step):
                    rows |= need[user] & guard
            need[op] = rows
        return need[step]

    def _dependents(self, step: Op) -> list[Op] | None:
        """Return the step and the ops above it, users first, or None if there are too many."""
        found, pending = {step: None}, [step]
        while pending:
            new = [user for user in self._users[pending.pop()] if user not in found]
            found |= dict.fromkeys(new)
            pending += new
            if len(found) > _MAX_DEPENDENTS:
                return None
        return sorted(found, key=lambda op: -op.depth)

    def _is_known(self, mask: Op, step: Op) -> bool:
        """Return whether a mask can be computed before a step runs."""
        return self._latest[mask] < self._rank[step]

    def _guards(self, user: Op, arg: Op, step: Op) -> Iterator[Op]:
        """Yield, for each place where an op uses an argument, the rows in which that can matter."""
        for position in (n for n, each in enumerate(user.args) if each is arg):
            from_end = len(user.args) - position
            condition, when_true = TRUE, True
            if user.detail in (ops.SELECT, choose_text) and from_end <= 2:
                condition, when_true = user.args[-3], from_end == 2
            elif user.detail in (ops.AND, ops.OR):
                other, when_true = user.args[1 - position], user.detail is ops.AND
                condition = TRUE if other in self._only_validity else other
            elif user.detail in (ops.VALID_AND, ops.VALID_OR):
                yield self._guard_of_validity(user, position, step)
                continue
            if condition is TRUE or not self._is_known(condition, step):
                yield TRUE
            else:
                yield condition if when_true else ~condition

    def _guard_of_validity(self, user: Op, position: int, step: Op) -> Op:
        """Return the rows in which an argument can change whether an AND or an OR is null."""
        valid, other = user.args[2:] if position < 2 else user.args[:2]
        if not self._is_known(valid, step):
            return TRUE
        if position % 2:  # an operand's value matters only where the other operand is null
            return ~valid
        if not self._is_known(other, step):
            return TRUE
        return ~(valid & (other if user.detail is ops.VALID_OR else ~other))
