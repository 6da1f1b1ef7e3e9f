"""Decides, for a relation that several steps read, whether each computes its own or they share."""

from collections import Counter
from dataclasses import replace

from turbine.planner.columns import References
from turbine.relational.plan import Filter, Project, Relation, Scan, Shared, steps_of


def share_repeats(plan: Relation) -> Relation:
    """Return a plan in which only `Shared` relations have more than one reader."""
    steps = steps_of(plan)
    readers = Counter(each for step in steps for each in step.inputs)
    if len(readers) == readers.total():
        return plan
    new: dict[Relation, Relation] = {}
    cheap: set[Relation] = set()
    for step in steps:
        inputs = (_copy(e) if e in cheap and readers[e] > 1 else new[e] for e in step.inputs)
        new[step] = step.with_inputs(*inputs)
        if _is_cheap(step) and cheap.issuperset(step.inputs):
            cheap.add(step)
        elif readers[step] > 1:
            new[step] = Shared((new[step],))
    return new[plan]


def _is_cheap(step: Relation) -> bool:
    """Return whether to repeat a step, so that each reader gets its own columns and filters."""
    is_plain = isinstance(step, Scan | Project | Filter) and not step.is_stream
    return is_plain and not References(step.nodes).functions


def _copy(chain: Relation) -> Relation:
    inputs: tuple[Relation, ...] = ()
    for step in steps_of(chain):
        inputs = (replace(step, inputs=inputs),)
    return inputs[0]
