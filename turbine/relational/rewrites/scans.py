"""Tells a source what the query does with its rows, so that it can skip those that are dropped.

The filter or the sort stays in the plan, and so it alone decides the result.
"""

from dataclasses import replace
from typing import Any

from turbine.expr.node import COLUMN, Node
from turbine.relational.plan import Filter, Project, Relation, Scan, Sort, rebuild
from turbine.relational.rewrites.conditions import terms
from turbine.runtime.selection import MOST_TOP_ROWS, Top, is_harmless


def skip_files(plan: Relation) -> Relation:
    """Skip the files whose folders' keys fail a filter."""
    return _offer_conditions(plan, "of_files")


def skip_row_groups(plan: Relation) -> Relation:
    """Skip the row groups whose statistics show that no row passes a filter."""
    return _offer_conditions(plan, "of_row_groups")


def filter_in_scans(plan: Relation) -> Relation:
    """Decode a filter's columns first, and the others only for the rows that pass."""
    return _offer_conditions(plan, "of_rows")


def limit_scans(plan: Relation) -> Relation:
    """Decode a top-k's keys first, and the other columns only for the first rows."""

    def change(sort: Relation) -> Relation:
        if not isinstance(sort, Sort) or not 0 < (limit := sort.limit or 0) <= MOST_TOP_ROWS:
            return sort
        project = sort.input if isinstance(sort.input, Project) else None
        rows = project.input if project else sort.input
        scan = rows.input if isinstance(rows, Filter) else rows
        keys = [node for node, _ in sort.keys]
        if project and all(key.function == COLUMN for key in keys):
            keys = [project.columns[key.options["name"]] for key in keys]
        is_plain = all(key.function == COLUMN for key in keys)
        if not (isinstance(scan, Scan) and _can_select(scan) and is_plain):
            return sort
        conditions, is_whole = _conditions(rows, scan) if isinstance(rows, Filter) else ([], True)
        if not is_whole:
            return sort
        order = [
            (key.options["name"], down) for key, (_, down) in zip(keys, sort.keys, strict=True)
        ]
        new: Relation = _selecting(scan, of_rows=conditions, top=Top(order, limit))
        new = rows.with_inputs(new) if isinstance(rows, Filter) else new
        return sort.with_inputs(project.with_inputs(new) if project else new)

    return rebuild(plan, change)


def _offer_conditions(plan: Relation, use: str) -> Relation:
    def change(step: Relation) -> Relation:
        if not (isinstance(step, Filter) and isinstance(scan := step.input, Scan)):
            return step
        conditions = _conditions(step, scan)[0] if _can_select(scan) else []
        return step.with_inputs(_selecting(scan, **{use: conditions})) if conditions else step

    return rebuild(plan, change)


def _can_select(scan: Scan) -> bool:
    return scan.opened is not None and scan.opened.select is not None


def _selecting(scan: Scan, **changes: Any) -> Scan:
    assert scan.opened is not None and scan.opened.select is not None
    return replace(scan, opened=scan.opened.select(scan.opened.selection._replace(**changes)))


def _conditions(step: Filter, scan: Scan) -> tuple[list[Node], bool]:
    """Return the terms of a filter that a source may apply, and whether they are all of it.

    None comes from after a condition that can fail, which has to meet the rows that it would drop.
    """
    assert scan.opened is not None
    found: list[Node] = []
    for condition in step.conditions:
        own = terms(condition)
        harmless = [term for term in own if is_harmless(term, scan.opened.schema)]
        found += harmless
        if len(harmless) < len(own):
            return found, False
    return found, True
