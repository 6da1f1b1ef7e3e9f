"""Turns the equalities among a join's conditions into its keys."""

from dataclasses import replace

from turbine.planner.columns import References
from turbine.relational.plan import Join, Relation, rebuild
from turbine.relational.rewrites.conditions import as_key, joined, terms


def find_join_keys(plan: Relation) -> Relation:
    return rebuild(plan, lambda step: with_keys(step) if isinstance(step, Join) else step)


def with_keys(join: Join) -> Join:
    keys, conditions = list(join.keys), []
    for condition in join.conditions:
        others = []
        for term in terms(condition):
            key = as_key(term, join.left.names.known, join.right.names.known)
            if key and all(each.deterministic for each in References([term]).functions):
                keys.append(key)
            else:
                others.append(term)
        conditions += [joined(others)] if others else []
    return join if len(keys) == len(join.keys) else replace(join, keys=keys, conditions=conditions)
