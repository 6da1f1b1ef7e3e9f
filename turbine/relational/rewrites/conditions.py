"""Takes conditions apart, and finds the simpler conditions that they imply."""

import functools
from collections.abc import Collection, Iterable

from turbine.expr.node import COLUMN, Node, walk
from turbine.planner.fingerprints import fingerprints_of
from turbine.relational.plan import JoinKey

AND, OR = "and_", "or_"


def names_in(*nodes: Node) -> set[str]:
    """Return the names of the columns that some expressions read."""
    if len(nodes) == 1 and nodes[0].function == COLUMN:
        return {nodes[0].options["name"]}
    return {node.options["name"] for node in walk(nodes) if node.function == COLUMN}


def terms(condition: Node, connective: str = AND) -> list[Node]:
    """Return the conditions that a chain of ANDs, or of ORs, joins."""
    found, pending, seen = [], [condition], set()
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            if node.function in (connective, "sql_condition"):  # which only checks a type
                pending += reversed(node.args)
            else:
                found.append(node)
    return found


def joined(conditions: Iterable[Node], connective: str = AND) -> Node:
    return functools.reduce(lambda a, b: Node(connective, (a, b)), conditions)


def factored(condition: Node) -> tuple[list[Node], Node | None]:
    """Return the terms that every branch of an OR has, and the rest of it, if any is left.

    So `(k & a) | (k & b)` gives `k` and `a | b`.
    """
    branches = [terms(branch) for branch in terms(condition, OR)]
    if len(branches) == 1:
        return [], condition
    digests = fingerprints_of(walk([condition]))
    common = set.intersection(*({digests[term] for term in branch} for branch in branches))
    if not common:
        return [], condition
    rests = [[term for term in branch if digests[term] not in common] for branch in branches]
    rest = joined(map(joined, rests), OR) if all(rests) else None
    return [term for term in branches[0] if digests[term] in common], rest


def implied_on(condition: Node, names: Collection[str]) -> list[Node]:
    """Return a condition on only these columns that an OR implies, if there is one."""
    branches = [
        [term for term in terms(branch) if (used := names_in(term)) and used.issubset(names)]
        for branch in terms(condition, OR)
    ]
    return [joined(map(joined, branches), OR)] if len(branches) > 1 and all(branches) else []


def as_key(condition: Node, left: Collection[str], right: Collection[str]) -> JoinKey | None:
    """Return an equality as a join's key, if each of its operands reads just one side."""
    if condition.function == "equal":
        for a, b in (condition.args, condition.args[::-1]):
            if _reads_only(a, left) and _reads_only(b, right):
                return JoinKey(a, b)
    return None


def _reads_only(node: Node, names: Collection[str]) -> bool:
    return bool(used := names_in(node)) and used.issubset(names)
