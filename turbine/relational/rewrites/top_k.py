"""Tells a sort that only its first rows are needed."""

from dataclasses import replace

from turbine.relational.plan import Limit, Relation, Sort, rebuild


def limit_sorts(plan: Relation) -> Relation:
    def change(step: Relation) -> Relation:
        if isinstance(step, Limit) and isinstance(step.input, Sort):
            rows = step.offset + step.count
            return step.with_inputs(replace(step.input, limit=rows if rows < 2**62 else None))
        return step

    return rebuild(plan, change)
