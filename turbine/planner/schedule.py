"""Cutting a graph of ops into as few kernels as its vector calls allow."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

from turbine import collector, dtypes
from turbine.codegen.array_source import render
from turbine.codegen.fold_source import FoldCode, FoldPass
from turbine.graph import postorder
from turbine.ir import ops
from turbine.ir.bodies import Body
from turbine.ir.ops import FALSE, TRUE, Kind, Op
from turbine.ir.text import Accessor, is_text
from turbine.native.interop import has_offsets
from turbine.planner.cutting import cut, weight
from turbine.planner.fusion import Fusion
from turbine.planner.pieces import array_pieces, fold_pieces
from turbine.planner.plan import FoldStage, InnerPlan, KernelStage, Plan, Stage, VectorStage, Write

# A stage with more steps or outputs is cut into pieces, which share kernels and so compile sooner.
MOST_STEPS = 120
_MAX_STORES = 48
# The text columns that one kernel filters. Each is slow to compile, so Arrow filters any others.
_MAX_FILTERED_TEXTS = 32
_FILTERING_COST = 30  # ns a row; an aggregation filters first only before calls that cost more


@collector.paused()
def schedule(
    outputs: Sequence[Op],
    failed: Op = FALSE,
    keep: Op | None = None,
    keep_failed: Op = FALSE,
    *,
    is_inner: bool = False,
    may_decline: bool = True,
) -> Plan:
    """Return the plan that computes some arrays, and checks that no row `failed`.

    With `keep`, rows are dropped as early as possible, and `failed` counts only for those kept.
    A plan that `is_inner` runs within a vector stage, which has found the distinct values already.
    """
    general = functools.partial(
        schedule, outputs, failed, keep, keep_failed, is_inner=is_inner, may_decline=False
    )
    fusion = Fusion(
        [*outputs, failed], [keep_failed], keep, is_inner=is_inner, may_decline=may_decline
    )
    outputs, keep = list(map(fusion.array, outputs)), keep and fusion.value(keep)
    failed, keep_failed = fusion.value(failed), fusion.value(keep_failed)
    declined = fusion.declined([*outputs, failed])
    keep_declined = fusion.declined([keep_failed, keep or TRUE])
    open_stages = _assign_stages(outputs, failed | declined, keep, keep_failed | keep_declined)
    fallback = None if (declined | keep_declined) is FALSE else general
    return Plan(
        _connect(open_stages, outputs, is_inner), tuple(outputs), fusion.replacements(), fallback
    )


def _assign_stages(
    outputs: Sequence[Op], failed: Op, keep: Op | None, keep_failed: Op
) -> "list[_OpenKernelStage | _OpenVectorStage]":
    """Put the ops into stages: first those up to the filter, and then all the others."""
    scheduler = _Scheduler([*outputs, failed, keep_failed, keep or TRUE])
    if keep is not None:
        last_kernel = scheduler.up_to_last_kernel([], [keep_failed, keep])
        # Whatever else needs no further vector call shares the filter's loop.
        ready = scheduler.computable([failed, *outputs])
        if failed in ready:
            keep_failed, failed = keep_failed | (failed & keep), FALSE
        packs = [op for op in ready if op.kind is Kind.PACK]
        scheduler.add_kernel([*last_kernel, *packs], keep_failed, keep)
    last_kernel = scheduler.up_to_last_kernel(outputs, [failed])
    scheduler.add_kernel(last_kernel, failed)
    scheduler.up_to_last_kernel(outputs, [], finish=True)
    return scheduler.open_stages


@collector.paused()
def schedule_fold(
    fold_pass: FoldPass, failed: Op = FALSE, keep_failed: Op = FALSE, *, may_decline: bool = True
) -> Plan:
    """Return the plan that folds rows into groups. It finds failures before any state changes."""
    general = functools.partial(schedule_fold, fold_pass, failed, keep_failed, may_decline=False)
    fusion = Fusion(
        [*fold_pass.inputs(), failed], [keep_failed], fold_pass.keep, may_decline=may_decline
    )
    fold_pass = fold_pass.with_inputs(fusion.value, fusion.array)
    failed, keep_failed = fusion.value(failed), fusion.value(keep_failed)
    declined = fusion.declined([*fold_pass.inputs(), failed])
    keep_declined = fusion.declined([keep_failed, fold_pass.keep])
    failed, keep_failed = failed | declined, keep_failed | keep_declined
    code = FoldCode(fold_pass)
    scheduler = _Scheduler([*code.needs, failed, keep_failed, fold_pass.keep])
    if fold_pass.keep is not TRUE:
        scheduler.up_to_last_kernel([], [keep_failed, fold_pass.keep])
        if scheduler.vector_cost([failed, *code.needs]) > _FILTERING_COST:
            scheduler.add_kernel([], keep_failed, fold_pass.keep)
            fold_pass, keep_failed = replace(fold_pass, keep=TRUE), FALSE
        elif not fold_pass.keys and _checks_decimals(scheduler.computable([failed]), failed):
            scheduler.add_kernel([], keep_failed | (failed & fold_pass.keep), fold_pass.keep)
            fold_pass, keep_failed, failed = replace(fold_pass, keep=TRUE), FALSE, FALSE
        code = FoldCode(fold_pass)
    failed = keep_failed | (failed & fold_pass.keep)
    scheduler.up_to_last_kernel([failed, *code.needs], [], finish=True)
    scheduler.add_check(failed)
    scheduler.add_kernel([], fold=code)
    fallback = None if (declined | keep_declined) is FALSE else general
    return Plan(_connect(scheduler.open_stages, []), (), fusion.replacements(), fallback)


def _checks_decimals(ready: Collection[Op], failed: Op) -> bool:
    """Return whether the next kernel can find the failed rows, and reads decimals to do so.

    That kernel may as well filter too. Passing on its results for the kept rows costs less than
    reading such wide columns a second time.
    """
    return failed in ready and any(dtypes.is_decimal(arg.type) for op in ready for arg in op.args)


@dataclass
class _OpenKernelStage:
    """A kernel stage that is being built, and whose outputs are not yet known."""

    clusters: list[list[Op]] = field(default_factory=list)  # the steps of each of its kernels
    packs: list[Op] = field(default_factory=list)
    failed: Op = FALSE
    keep: Op | None = None
    fold: FoldCode | None = None

    @property
    def steps(self) -> list[Op]:
        return [op for cluster in self.clusters for op in cluster]


@dataclass
class _OpenVectorStage:
    """A vector stage that is being built, and whose outputs are not yet known."""

    source: Op | None
    steps: list[Op]


class _Scheduler:
    """Assigns each op to a stage."""

    def __init__(self, roots: Iterable[Op]) -> None:
        self.open_stages: list[_OpenKernelStage | _OpenVectorStage] = []
        self._done: set[Op] = set()
        self._accessors: dict[Op, list[Op]] = defaultdict(list)  # by the call that they read
        for op in postorder(roots, ops.args_of):
            if isinstance(op.detail, Accessor):
                self._accessors[op.args[0]].append(op)

    def _pending(self, roots: Iterable[Op]) -> list[Op]:
        """Return the ops still to compute, deepest first, so that few values are live at once."""

        def unfinished_args(op: Op) -> Iterable[Op]:
            by_depth = sorted(op.args, key=ops.depth_of, reverse=True)
            return itertools.filterfalse(self._done.__contains__, by_depth)

        return postorder([op for op in roots if op not in self._done], unfinished_args)

    def computable(self, roots: Iterable[Op]) -> dict[Op, None]:
        """Return the ops under the roots that need no further vector call."""
        ready: dict[Op, None] = {}
        for op in self._pending(roots):
            if op.kind is not Kind.VECTOR and all(a in ready or a in self._done for a in op.args):
                ready[op] = None
        return ready

    def up_to_last_kernel(
        self, arrays: Sequence[Op], masks: Sequence[Op], *, finish: bool = False
    ) -> list[Op]:
        """Add every stage that must run before the kernel that computes some arrays and masks.

        Return the arrays that this last kernel has to write. With `finish`, also add the stages for
        the `arrays` that vector calls produce.
        """
        results = [op for op in dict.fromkeys(arrays) if op.kind is Kind.PACK]
        pending = self._pending([*masks, *arrays])
        if not any(op.kind is Kind.VECTOR for op in pending):
            return results
        rounds: dict[Op, int] = {}  # how many kernels must run before each op can
        vectors: dict[int, list[Op]] = defaultdict(list)
        feeds: dict[int, dict[Op, None]] = defaultdict(dict)
        for op in pending:
            waits = [arg for arg in op.args if arg in rounds]
            rounds[op] = max([0, *[rounds[arg] + (arg.kind is Kind.PACK) for arg in waits]])
            if op.kind is Kind.VECTOR:
                vectors[rounds[op]].append(op)
                for arg in waits:
                    if arg.kind is Kind.PACK:
                        feeds[rounds[arg]][arg] = None
        goals = arrays if finish else [*masks, *results]
        last = max((rounds.get(op, 0) for op in goals), default=0)
        for number in range(last):
            self._add_vector_calls(vectors[number])
            self.add_kernel(list(feeds[number]))
        self._add_vector_calls(vectors[last])
        return [*feeds[last], *results]

    def _add_vector_calls(self, calls: list[Op]) -> None:
        """Add stages for some vector calls. Those that stem from one array share a stage."""
        sources: dict[Op, Op] = {}
        chains: dict[Op, _OpenVectorStage] = {}
        for op in calls:
            source, *others = {sources.get(a, a) for a in op.args if a.kind is not Kind.LITERAL}
            if others or op.detail.reads_dictionary:
                self.open_stages.append(_OpenVectorStage(None, [op]))
                continue
            if source not in chains:
                chains[source] = _OpenVectorStage(source, [])
                self.open_stages.append(chains[source])
            sources[op] = source
            chains[source].steps.append(op)
        self._done.update(calls)

    def vector_cost(self, roots: Iterable[Op]) -> int:
        return sum(op.detail.cost for op in self._pending(roots) if op.kind is Kind.VECTOR)

    def add_check(self, failed: Op) -> None:
        """Add a kernel that only looks for failed rows. Later ones compute its values again."""
        done = set(self._done)
        self.add_kernel([], failed)
        self._done = done

    def add_kernel(
        self,
        packs: list[Op],
        failed: Op = FALSE,
        keep: Op | None = None,
        fold: FoldCode | None = None,
    ) -> None:
        """Add the stage that writes the arrays `packs`, or several if it is large and has text.

        The last one also checks the mask `failed`, filters by `keep`, and runs the `fold`.
        """
        staged = list(fold.staged.values() if fold else ())
        pending = self._pending([failed, *([] if keep is None else [keep]), *packs, *staged])
        natives = (op for op in pending if op.kind is Kind.NATIVE)
        steps = list({step: None for op in natives for step in self._with_accessors(op)})
        if sum(map(weight, steps)) > MOST_STEPS or (fold and fold.fold_pass.is_wide):
            stages = list(map(_OpenKernelStage, cut(steps) or [[]]))
            # Text reaches the piece that filters or folds it only as an array, from another stage.
            texts = {op for op in stages[-1].steps if is_text(op.type)}
            if texts and (keep is not None or not texts.isdisjoint(staged)):
                stages.append(_OpenKernelStage())
        else:
            stages = [_OpenKernelStage([steps] if steps else [])]
        stage_of = {op: number for number, stage in enumerate(stages) for op in stage.steps}
        for op in (packs := [op for op in pending if op.kind is Kind.PACK]):
            stages[max(stage_of.get(arg, 0) for arg in op.args)].packs.append(op)
        stages[-1].failed, stages[-1].keep, stages[-1].fold = failed, keep, fold
        if stages[0] != _OpenKernelStage():
            self.open_stages += stages
        self._done.update(steps, packs)

    def _with_accessors(self, op: Op) -> list[Op]:
        """Return an op and those that read its struct, which cannot pass to another kernel."""
        if not (readers := self._accessors.get(op)):
            return [op]
        return [op, *(each for reader in readers for each in self._with_accessors(reader))]


def _connect(
    open_stages: list[_OpenKernelStage | _OpenVectorStage],
    outputs: Sequence[Op],
    is_inner: bool = False,
) -> tuple[Stage, ...]:
    """Work out, from the last stage back, what each must write for those after it."""
    stages: list[Stage] = []
    needed = dict.fromkeys(outputs)
    for open_stage in reversed(open_stages):
        if isinstance(open_stage, _OpenKernelStage):
            stages.append(
                _fold_stage(open_stage, open_stage.fold, needed)
                if open_stage.fold
                else _kernel_stage(open_stage, needed)
            )
            continue
        writes = tuple(op for op in open_stage.steps if op in needed)
        made = set(open_stage.steps)
        reads = [a for op in open_stage.steps for a in op.args if a not in made]
        last_use_of, source = (
            _update_liveness(needed, writes, reads),
            None if is_inner else open_stage.source,
        )
        inner = None if is_inner else _inner_plan(open_stage.steps, writes)
        steps = tuple(open_stage.steps)
        bodies = {} if inner else _body_plans(steps)
        stages.append(VectorStage(source, steps, writes, last_use_of, inner, bodies))
    return tuple(reversed(stages))


def _inner_plan(steps: list[Op], writes: Sequence[Op]) -> InnerPlan | None:
    """Return a plan for the steps of a vector stage, if kernels can do some of them."""
    if not any(op.detail.fuse and not op.detail.makes_plain for op in steps):
        return None
    copies: dict[Op, Op] = {}
    columns: dict[Op, Op] = {}
    for op in steps:
        for arg in op.args:
            if arg not in copies and arg.kind is not Kind.LITERAL:
                copies[arg] = columns[arg] = ops.column(str(len(columns)), arg.type)
        copies[op] = ops.with_args(op, *(copies.get(arg, arg) for arg in op.args))
    return InnerPlan(schedule([copies[op] for op in writes], is_inner=True), columns)


def _body_plans(steps: Iterable[Op]) -> dict[Body, InnerPlan]:
    """Return a plan for each lambda that some vector calls apply to the items of lists."""
    bodies = (option for op in steps for option in op.options if isinstance(option, Body))
    return {
        body: InnerPlan(schedule(body.outputs), {op: op for op in body.columns}) for body in bodies
    }


def _update_liveness(
    needed: dict[Op, None], writes: Iterable[Op], reads: Iterable[Op]
) -> tuple[Op, ...]:
    """Move the set of `needed` arrays back over a stage. Return those that it reads last."""
    arrays = dict.fromkeys(op.array for op in reads if op.kind is not Kind.LITERAL)
    last_use_of = tuple(op for op in arrays if op not in needed)
    for op in writes:
        del needed[op]
    needed.update(arrays)
    return last_use_of


def _fold_stage(open_stage: _OpenKernelStage, code: FoldCode, needed: dict[Op, None]) -> FoldStage:
    steps, is_cut = open_stage.steps, code.fold_pass.is_wide or len(open_stage.clusters) > 1
    source, inputs = fold_pieces(open_stage.clusters, code) if is_cut else code.render(steps)
    texts = tuple(text.array for text in code.texts)
    _update_liveness(needed, (), [*inputs.values(), *texts])
    return FoldStage(
        source,
        tuple(steps),
        inputs,
        writes=(),
        checks=False,
        filters=False,
        filtered_by_arrow=(),
        last_use_of=(),
        slots=len(code.fold_pass.slots),
        texts=texts,
        makes_text=bool(code.computed_texts),
    )


def _kernel_stage(open_stage: _OpenKernelStage, needed: dict[Op, None]) -> KernelStage:
    """Finish a kernel stage: choose the arrays that it writes, and render its source."""
    writes = [Write(pack, *pack.args) for pack in open_stage.packs]
    writes += [Write(op, op, TRUE) for op in open_stage.steps if op in needed]
    by_arrow = []
    if open_stage.keep is not None:  # every array that lives on must lose the same rows
        made = {write.array for write in writes}
        passing = [op for op in needed if op not in made]
        texts = [op for op in passing if has_offsets(op.type)][:_MAX_FILTERED_TEXTS]
        for op in passing:
            if dtypes.is_native(op.type) or op in texts:
                writes.append(Write(op, op, TRUE if op.kind is Kind.NATIVE else ops.bitmap(op)))
            else:
                by_arrow.append(op)
    stores = {}
    for number, write in enumerate(writes):
        stores[f"out{number}"] = write.data
        if write.valid is not TRUE:
            stores[f"out{number}_valid"] = write.valid
    if open_stage.failed is not FALSE:
        stores["failed"] = open_stage.failed
    if open_stage.keep is not None:
        stores["keep"] = open_stage.keep
    source, inputs = (
        array_pieces(open_stage.clusters, stores)
        if len(open_stage.clusters) > 1 or len(stores) > _MAX_STORES
        else render(open_stage.steps, stores, open_stage.keep)
    )
    return KernelStage(
        source,
        tuple(open_stage.steps),
        inputs,
        tuple(writes),
        checks="failed" in stores,
        filters="keep" in stores,
        filtered_by_arrow=tuple(by_arrow),
        last_use_of=_update_liveness(needed, (write.array for write in writes), inputs.values()),
        only_checks_nulls=list(stores) == ["failed"] and _needs_a_null(open_stage),
    )


def _needs_a_null(open_stage: _OpenKernelStage) -> bool:
    """Return whether no row of a stage can fail unless an earlier stage gave it a null."""
    known: dict[Op, Op] = {}

    def without_nulls(op: Op) -> Op:
        is_computed_bitmap = op.kind is Kind.VALIDITY and op.array.kind is not Kind.COLUMN
        return TRUE if is_computed_bitmap else known.get(op, op)

    for op in open_stage.steps:
        if op.detail in (ops.AND, ops.OR, ops.NOT):
            known[op] = ops.with_args(op, *map(without_nulls, op.args))
    return without_nulls(open_stage.failed) is FALSE
