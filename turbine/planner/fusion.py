"""Moving functions of text into kernels.

Binding makes every such function a call on whole arrays. This pass replaces those that have a
kernel form, except where running on distinct values pays more: on a dictionary's entries, or behind
a memo with an expensive call such as a hash. Those calls stay together as one vector stage.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from pyarrow import types as pat

from turbine import dtypes
from turbine.graph import postorder
from turbine.ir import ops, text
from turbine.ir.loops import LastValue
from turbine.ir.ops import FALSE, Kind, Op
from turbine.ir.text import Fused
from turbine.native import interop
from turbine.planner.json_passes import gather_queries
from turbine.planner.pattern_sets import gather_searches
from turbine.planner.plan import is_worth_a_memo
from turbine.planner.short_circuit import GATE, skip_decided_rows

_MIN_GATED_COST = 100  # ns a row; below this, masking out unneeded rows costs more than it saves
_MAX_GENERATED_ROUTINES = 16  # in one plan, as each takes up to a second to compile


class Fusion:
    """Some arrays and masks, rewritten so that kernels compute every function of text they can.

    `keep` is the filter, if there is one. `is_inner` marks a plan that runs inside a vector stage,
    which fuses every call that it can. A routine *declines* a row when it bails out on it. Without
    `may_decline`, a function whose routine could do so stays a call on whole arrays.
    """

    def __init__(
        self,
        arrays: Sequence[Op],
        values: Sequence[Op],
        keep: Op | None = None,
        *,
        is_inner: bool = False,
        may_decline: bool = True,
    ) -> None:
        """Rewrite `values`, which are needed in every row, and `arrays`, in only the kept rows."""
        self._may_decline = may_decline
        self._arrays: dict[Op, Op] = {}  # the replacement for each op, where an array is wanted
        self._fused: dict[Op, Fused] = {}  # the kernel form of each call that was fused
        self._declining: dict[Op, None] = {}  # the calls of routines that may decline a row
        self._masked: dict[Op, Op] = {}  # each replacement, after short-circuiting
        graph = postorder([*arrays, *values, *filter(None, [keep])], ops.args_of)
        if not any(op.kind is Kind.VECTOR for op in graph):
            return
        # A loop's body refers to its inputs by their identity, so they cannot be replaced.
        loops = (op for op in graph if isinstance(op.detail, LastValue))
        pinned = set(postorder(loops, ops.args_of))
        # A search that joins a set becomes a test of one bit, which is always done in a kernel.
        bit_tests = gather_searches(op for op in graph if op not in pinned)
        graph = postorder(graph, lambda op: bit_tests.get(op, op).args) if bit_tests else graph
        others = [op for op in graph if op not in bit_tests]
        calls = (op for op in others if op.kind is Kind.VECTOR and op.detail.generates_routine)
        self._may_generate = len({op.options[0] for op in calls}) <= _MAX_GENERATED_ROUTINES
        stages = (
            {} if is_inner else self._distinct_value_stages(op for op in others if op not in pinned)
        )
        gates = {
            op: GATE(origin.type, origin, options=(cost,))
            for origin, steps in stages.items()
            if (cost := sum(op.detail.cost for op in steps)) >= _MIN_GATED_COST
            and interop.is_flat_text(origin.type)
            for op in steps
            if origin in op.args
        }
        self._bitmap_owners = _cheaper_bitmaps(stages)
        # A kernel cannot write the spans of a pattern's groups, which a later stage may read.
        structs = (op for op in arrays if not (dtypes.is_native(op.type) or text.is_text(op.type)))
        unfused = pinned.union(structs, *stages.values())
        self._json_passes = gather_queries(op for op in others if op not in unfused)
        for op in graph:
            if op in bit_tests:
                self._replace(test := bit_tests[op], fuses=True, gate=None)
                self._arrays[op], self._fused[op] = self._arrays[test], self._fused[test]
            elif op not in pinned and op.args:
                self._replace(op, op not in unfused and self._can_fuse(op), gates.get(op))
        self._masked = skip_decided_rows(
            [self._array(op) for op in arrays],
            [self._value(op) for op in values],
            keep and self._value(keep),
        )

    def replacements(self) -> dict[Op, Op]:
        """Return what kernels compute, or stages write, in place of each op that has changed."""
        return {op: self.value(op) for op in self._arrays}

    def array(self, op: Op) -> Op:
        """Return the replacement for an op that is needed as a whole Arrow array."""
        return self._masked.get(replaced := self._array(op), replaced)

    def value(self, op: Op) -> Op:
        """Return the replacement for an op that a kernel reads."""
        return self._masked.get(replaced := self._value(op), replaced)

    def declined(self, roots: Iterable[Op]) -> Op:
        """Return the mask of the rows that any routine under some rewritten ops declines."""
        reached, mask = set(postorder(roots, ops.args_of) if self._declining else ()), FALSE
        for call in (self._masked.get(op, op) for op in self._declining):
            if call in reached:
                mask |= text.declined(call)
        return mask

    def _can_fuse(self, op: Op) -> bool:
        function = op.detail
        if op.kind is not Kind.VECTOR or function.fuse is None:
            return False
        if function.generates_routine and not self._may_generate:
            return False
        return self._may_decline or not function.may_decline

    def _distinct_value_stages(self, graph: Iterable[Op]) -> dict[Op, list[Op]]:
        """Return the calls that should run on distinct values, by the array that they stem from."""
        origins: dict[Op, Op] = {}
        chains: dict[Op, list[Op]] = defaultdict(list)
        for op in graph:
            if op.kind is Kind.VECTOR and not op.detail.reads_dictionary:
                origin, *others = {origins.get(a, a) for a in op.args if a.kind is not Kind.LITERAL}
                if not others:
                    origins[op] = origin
                    chains[origin].append(op)
        return {
            origin: steps
            for origin, steps in chains.items()
            if pat.is_dictionary(origin.type) or self._wants_memo(origin, steps)
        }

    def _wants_memo(self, origin: Op, steps: Collection[Op]) -> bool:
        cost = sum(
            op.detail.cost for op in steps if op.detail.prefers_memo or not self._can_fuse(op)
        )
        return text.is_text(origin.type) and is_worth_a_memo(cost, results=1)

    def _replace(self, op: Op, fuses: bool, gate: Op | None) -> None:
        """Record an op's replacement, given those of its arguments.

        With `fuses`, the op moves into a kernel. A `gate` wraps the source array of an expensive
        vector stage, so that `short_circuit` can mask out the rows that are not needed.
        """
        if op.kind is Kind.VALIDITY:
            owner = self._bitmap_owners.get(op, op.array)
            is_fused = owner in self._fused
            replaced = self._fused[owner].valid if is_fused else ops.bitmap(self._array(owner))
        elif op.kind is not Kind.VECTOR:
            replaced = ops.with_args(op, *map(self._value, op.args))
        else:
            args = [self._array(arg) for arg in op.args]
            if gate:
                args = [
                    ops.with_args(gate, a) if a is self._array(gate.args[0]) else a for a in args
                ]
            replaced = ops.with_args(op, *args)
        if fuses:
            given = [self._fused.get(arg) or text.as_fused(self._array(arg)) for arg in op.args]
            shared = [self._json_passes[op]] if op in self._json_passes else []
            fused = self._fused[op] = op.detail.fuse(*given, *op.options, *shared)
            if op.detail.may_decline:
                self._declining[_call_behind(fused.data)] = None
            if not op.detail.makes_plain:  # Arrow can copy views for a call that needs that
                replaced = ops.pack(op.type, *fused)
        self._arrays[op] = replaced

    def _array(self, op: Op) -> Op:
        return self._arrays.get(op, op)

    def _value(self, op: Op) -> Op:
        return self._fused[op].data if op in self._fused else self._array(op)


def _cheaper_bitmaps(stages: dict[Op, list[Op]]) -> dict[Op, Op]:
    """Return, for the validity of a dictionary's decoded text, a number that has the same nulls.

    Otherwise the text would be copied into every row, just for its bitmap to be read.
    """
    return {
        ops.validity(step): step
        for origin, steps in stages.items()
        if origin.kind is Kind.COLUMN and pat.is_dictionary(origin.type)
        for step in steps
        if dtypes.is_native(step.type) and text.is_text(ops.validity(step).array.type)
    }


def _call_behind(result: Op) -> Op:
    """Return the call of a routine that some accessors and conversions read."""
    while not isinstance(result.detail, text.RoutineCall):
        result = result.args[0]
    return result
