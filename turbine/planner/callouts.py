"""Binding calls of UDFs.

A function that compiles becomes ops like any other. The rest are *callouts*: Python runs them
before the plan, and each adds two columns to its input, for the values and the rows that failed.

Compiled code may bail out of a row that it cannot compute as Python would. The first plan is
*speculative*, and fails such a row. Only then is a *fallback* plan made, in which a callout
computes just those rows.
"""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from turbine import dtypes
from turbine.dtypes import BOOL
from turbine.expr.node import Node
from turbine.functions.conditional import conditional
from turbine.functions.times import now
from turbine.functions.types import decoding
from turbine.ir import ops
from turbine.ir.ops import FALSE, TRUE, Op
from turbine.ir.values import NEVER, Failure, Value, all_of
from turbine.lazy import LazyModule
from turbine.planner.plan import Plan
from turbine.planner.schedule import schedule
from turbine.udfs.arguments import as_hinted, parameters_for, plain_positions, plain_value
from turbine.udfs.scalar import Udf
from turbine.udfs.translation.dynamic import NotCompilableError

if TYPE_CHECKING:
    from turbine.udfs.translation import scalar as translation
else:
    translation = LazyModule("turbine.udfs.translation.scalar")


@dataclass(frozen=True)
class Callout:
    """One call of a UDF that runs in Python, with the plan that computes its arguments."""

    function: Udf
    keywords: tuple[str | None, ...]
    parameters: list[inspect.Parameter]
    constants: dict[int, Any]  # the arguments that a function of columns takes as plain values
    plan: Plan  # computes the other arguments and then, if `is_masked`, the rows to run on
    is_masked: bool
    values: Op  # the added input column that has the results
    failed: Op  # and the one that has the mask of the rows that failed


class UdfCalls:
    """Binds the UDF calls of one plan, and collects those that must run in Python."""

    def __init__(self, *, uses_fallback: bool) -> None:
        self.uses_fallback = uses_fallback
        self.callouts: list[Callout] = []
        self.is_speculative = False
        self.reads_clock = False  # whether the plan has `now`, which is an added column too
        self.obstacles: dict[Node, str | None] = {}  # why each call runs in Python, if it does
        self._wanted: dict[Node, Op] = {}  # the rows that need each call so far
        self._called: dict[Node, tuple[Op, Value]] = {}  # the rows sent to Python, and the value

    @property
    def columns(self) -> list[Op]:
        """The columns that `now` and the callouts add to the plan's input."""
        added = [op for callout in self.callouts for op in (callout.values, callout.failed)]
        return [now.COLUMN, *added] if self.reads_clock else added

    def operators(self) -> dict[int | None, list[Udf]]:
        """Return the functions that run in Python, grouped by their `concurrency`.

        Each group is an *operator*, which has one batch size and one heading in `explain`.
        """
        operators: dict[int | None, list[Udf]] = {}
        for function in dict.fromkeys(
            n.options["function"] for n, why in self.obstacles.items() if why
        ):
            operators.setdefault(function.concurrency, []).append(function)
        return operators

    def batch_sizes(self) -> dict[Udf, int | None]:
        """Return the batch size of each vectorised UDF: the smallest given in its operator."""
        return {
            function: min((each.batch_size for each in functions if each.batch_size), default=None)
            for functions in self.operators().values()
            for function in functions
            if function.mode != "general"
        }

    def bind(self, node: Node, args: Sequence[Value], needed: Op) -> Value:
        """Return a call's value on the rows in `needed`, and on any that needed it before."""
        function: Udf = node.options["function"]
        keywords = node.options["keywords"]
        args = as_hinted(args, parameters_for(function.signature, keywords))
        takes_nulls = function.takes_nulls(keywords)
        strict = [arg for arg, takes in zip(args, takes_nulls, strict=True) if not takes]
        inherited = functools.reduce(operator.or_, (arg.failure for arg in args), NEVER)
        inherited = inherited.only(all_of(arg.valid | arg.failure.rows for arg in strict))
        needed = self._wanted[node] = self._wanted.get(node, FALSE) | needed
        has_good_args = all_of(
            [*(arg.valid for arg in strict), *(~arg.failure.rows for arg in args)]
        )

        compiled = self._compile(
            node,
            list(map(translation.CallArgument, keywords, args, takes_nulls)),
            needed & has_good_args,
        )
        if compiled is None:
            value = self._call_out(node, args, needed & has_good_args)
        else:
            value = replace(
                compiled.value, valid=compiled.value.valid & all_of(a.valid for a in strict)
            )
            bails_out = compiled.bails_out & has_good_args
            if bails_out is not FALSE and self.uses_fallback:
                in_python = self._call_out(node, args, bails_out & needed)
                value = conditional(Value(BOOL, bails_out), in_python, value)
            elif bails_out is not FALSE:
                value = replace(value, failure=Failure(bails_out, is_bail_out=True))
                self.is_speculative = True
        encoding = None if function.dtype == dtypes.logical(function.dtype) else function.dtype
        return replace(value, failure=inherited | value.failure, encoding=encoding)

    def _compile(
        self, node: Node, args: list[translation.CallArgument], wanted: Op
    ) -> translation.Translated | None:
        self.obstacles[node] = None
        try:
            return translation.translate(node.options["function"], args, wanted)
        except NotCompilableError as obstacle:
            self.obstacles[node] = str(obstacle)
            return None

    def _call_out(self, node: Node, args: Sequence[Value], rows: Op) -> Value:
        """Add a callout for some rows, leaving out those that an earlier callout covers."""
        function, keywords = node.options["function"], node.options["keywords"]
        done, earlier = self._called.get(node, (FALSE, None))
        rows &= ~done
        parameters = parameters_for(function.signature, keywords)
        plain = plain_positions(node.args, parameters, function.mode)
        constants = {number: plain_value(node.args[number], args[number]) for number in plain}
        outputs = [decoding.materialise(arg) for n, arg in enumerate(args) if n not in constants]
        outputs += [] if rows is TRUE else [ops.pack(BOOL, rows, TRUE)]
        name = f"\0{len(self.callouts)}"
        values, failed = ops.column(name, function.dtype), ops.column(f"{name} failed", BOOL)
        self.callouts.append(
            Callout(
                function,
                keywords,
                parameters,
                constants,
                schedule(outputs),
                rows is not TRUE,
                values,
                failed,
            )
        )
        value = replace(decoding.load(values), failure=Failure(failed))
        value = value if earlier is None else conditional(Value(BOOL, done), earlier, value)
        self._called[node] = done | rows, value
        return value
