"""Runs a plan that has joins, fusing each probe into the steps after it where the rows allow that.

A join's right input is computed first. If no left row can have two matches, the join is then only a
filter and a projection that read a table by key. So a chain of joins, and the aggregation after
it, become one kernel. Any other join gets the rows that were computed, and runs as an operator.
"""

import contextlib
import itertools
from collections.abc import Callable, Generator, Hashable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from turbine import dtypes
from turbine import functions as fn
from turbine.arrow import arrays
from turbine.expr import Expr
from turbine.expr.node import Node, column, literal
from turbine.lookups.join_table import JoinTable, can_hold, index_of
from turbine.lookups.keys import outnumbers_floats
from turbine.native import lookup
from turbine.operators.join import KEEPS_RIGHT
from turbine.operators.pieces import Piece, as_one_array, concat_pieces, spare_names
from turbine.operators.spilling.driving import draining, read_what_fits
from turbine.operators.spilling.files import KeptRows
from turbine.planner.columns import References
from turbine.relational.lowering import in_turn, lower
from turbine.relational.normalising import columns_named, substitute
from turbine.relational.plan import Filter, Join, Project, Relation, Scan, Shared, Union, steps_of
from turbine.relational.pruning import required_columns
from turbine.relational.sources import FrameSource, OpenedSource
from turbine.relational.stages import Run, Stage

IS_ENABLED = True  # tests switch it off, to hold the two routes together


def has_joins(plan: Relation) -> bool:
    return IS_ENABLED and any(isinstance(step, Join) for step in steps_of(plan))


class JoinRunner:
    """Runs a normalised plan, once at a time. A run reuses what the earlier ones have planned."""

    def __init__(self, plan: Relation) -> None:
        self._plan, self._required = plan, required_columns(plan)
        self._taken = {name for step in self._required for name in step.names.known}
        self._tables: dict[Hashable, JoinTable] = {}
        self._stages: dict[Hashable, Stage] = {}

    def result(self, run: Run) -> Generator[Piece, None, None]:
        self._run, self._spare = run, spare_names(self._taken, "$join:")
        self._shared: dict[Relation, Relation] = {}
        self._computed: dict[Relation, Callable[[], Iterator[Piece]]] = {}
        self._choices: list[Hashable] = []  # all that this run's plans depend on, so far
        with contextlib.ExitStack() as self._until_the_end:
            self._until_the_end.callback(self._computed.clear)
            yield from self._pieces(self._plan, None)

    def _scan(
        self, step: Relation, schema: pa.Schema, pieces: Callable[[], Iterator[Piece]]
    ) -> Scan:
        """Return what reads a step's computed rows, whichever run is under way."""
        self._computed[step] = pieces
        self._choices.append((step, *schema.names, *map(str, schema.types)))
        return Scan((), FrameSource(), OpenedSource(schema, lambda: self._computed[step]()))

    def _pieces(
        self, step: Relation, columns: Mapping[str, Node] | None
    ) -> Generator[Piece, None, None]:
        """Yield the rows of a step, or some columns that are computed from them."""
        with contextlib.ExitStack() as held:
            fused = self._fused(step, held)
            if (key := (step, *(columns or ()), *self._choices)) not in self._stages:
                self._stages[key] = lower(Project((fused,), columns) if columns else fused)
            yield from self._run.result(self._stages[key])

    def _wanted(self, step: Relation) -> dict[str, Node]:
        """Return the columns that a step's readers need, and at least one, to count its rows."""
        names = filter(self._required[step].has, step.names.known)
        return columns_named(names) or {next(self._spare): literal(None)}

    def _fused(self, step: Relation, held: contextlib.ExitStack) -> Relation:
        """Return a step with the joins beneath it fused. `held` gets what must then be released."""
        match step:
            case Shared():
                if step not in self._shared:
                    self._shared[step] = self._computed_once(step, held)
                return self._shared[step]
            case Join() if step.how not in KEEPS_RIGHT and not _has_constants(step.left):
                return self._join(step, held)
            case Union() if self._required[step].may_stop_early and not _shares(step):
                return step.with_inputs(self._fused(step.input, held), *step.inputs[1:])
            case Project():
                needed = self._required[step].has
                step = replace(step, columns={n: v for n, v in step.columns.items() if needed(n)})
        return step.with_inputs(*(self._fused(each, held) for each in step.inputs))

    def _computed_once(self, step: Shared, held: contextlib.ExitStack) -> Relation:
        if step.is_stream:
            return step.with_inputs(self._fused(step.input, held))
        rows = KeptRows(self._pieces(step.input, self._wanted(step)), self._run.budget)
        self._until_the_end.callback(rows.close)
        scan = self._scan(step, next(iter(rows)).schema, rows.__iter__)
        return scan if step.names.known else Project((scan,), {})

    def _join(self, join: Join, held: contextlib.ExitStack) -> Relation:
        columns = self._wanted(join.right)
        keys = dict(zip(self._spare, join.keys, strict=False))
        rest = self._pieces(join.right, columns | {name: key.right for name, key in keys.items()})
        held.callback(rest.close)
        reservation = held.enter_context(self._run.budget.reservation(f"{join.how} join"))
        read, has_ended = read_what_fits(rest, reservation.try_resize)
        pieces = list(read)
        table = self._table(join, concat_pieces(pieces), list(keys)) if has_ended else None
        left = self._fused(join.left, held)
        if table is None:

            def handed_over() -> Iterator[Piece]:
                reservation.release()  # as the operator makes its own
                yield from itertools.chain(draining(pieces), rest)

            right = self._scan(join, pieces[0].schema, handed_over)
            computed = [key._replace(right=column(name)) for name, key in keys.items()]
            joined = replace(join, inputs=(left, right), keys=computed)
            shown = (name for name in joined.names.known if name in join.names.known)
            return Project((joined,), columns_named(shown))
        # After Ctrl-C, a thread may still be reading it.
        held.push(lambda kind, *_: None if kind is KeyboardInterrupt else table.release())
        return _as_probe(join, left, table)

    def _table(self, join: Join, rows: pa.Table, key_names: list[str]) -> JoinTable | None:
        """Return the table to probe, or None if the join needs its operator."""
        tested = {each.name for each in References(join.conditions).columns}
        shown = set(filter(self._required[join].has, join.names.known))
        names = [name for name in join.right.names.known if name in tested or name in shown]
        may_repeat = join.how in ("semi", "anti") and not join.conditions
        keys = [as_one_array(rows[name]) for name in key_names]
        if not all(can_hold(rows[name].type) for name in names):
            return None
        if any(outnumbers_floats(dtypes.logical(values.type)) for values in keys):
            return None
        index = index_of(
            keys or [arrays.from_numbers(np.zeros(min(len(rows), 2), np.int64))],
            [key.nulls_equal for key in join.keys] or [False],
            lookup.KEEP_LAST if may_repeat else lookup.STOP,
        )
        if not index.is_complete:
            return None
        columns = {name: as_one_array(rows[name]) for name in names}
        key = join, str(index.types), str([values.type for values in columns.values()])
        if key in self._tables:
            self._tables[key].fill(index, columns)
        else:
            self._tables[key] = JoinTable(index, columns)
        self._choices.append(key)
        return self._tables[key]


def _as_probe(join: Join, left: Relation, table: JoinTable) -> Relation:
    """Return the filter and the projection that do a join's work, given a table of unique keys."""

    def with_columns_at(row: Node) -> dict[str, Node]:
        taken = {name: table.node("take", [row], name) for name in table.schema.names}
        return columns_named(left.names.known) | taken

    row = table.node("find", [key.left for key in join.keys] or [literal(0)])
    columns = with_columns_at(row)
    tests = substitute(join.conditions, columns)
    conditions = [Node("is_not_null", (row,)), *(tests[each] for each in join.conditions)]
    if join.how == "anti":
        conditions = [(~fn.if_null(Expr(in_turn(conditions)), False)).node]
    if join.how in ("semi", "anti"):
        return Filter((left,), conditions)
    if join.how == "inner":
        return Project((Filter((left,), conditions),), columns)
    if join.conditions:
        columns = with_columns_at(fn.when(Expr(in_turn(conditions))).then(Expr(row)).node)
    return Project((left,), columns)


def _has_constants(step: Relation) -> bool:
    """Return whether a step has a column of literals, whose type an operator must first fix."""
    nodes = step.nodes if isinstance(step, Project) else ()
    return any(not References([node]).columns for node in nodes)


def _shares(plan: Relation) -> bool:
    return any(isinstance(step, Shared) for step in steps_of(plan))
