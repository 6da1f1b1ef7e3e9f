"""Gathers the queries of each JSON document, so that they share one pass over it."""

from collections import defaultdict
from collections.abc import Iterable

from turbine.functions.json.queries import Query, is_query
from turbine.ir.ops import Op

_MAX_QUERIES = 128  # in one pass, as the result of each takes a kilobyte of a kernel's stack


def gather_queries(graph: Iterable[Op]) -> dict[Op, tuple[Query, ...]]:
    """Return, for each op that reads a document, all the queries of the pass that it is in."""
    by_document: dict[Op, list[Op]] = defaultdict(list)
    for op in filter(is_query, graph):
        by_document[op.args[0]].append(op)
    passes: dict[Op, tuple[Query, ...]] = {}
    for readers in by_document.values():
        for first in range(0, len(readers), _MAX_QUERIES):
            some = readers[first : first + _MAX_QUERIES]
            passes |= dict.fromkeys(some, tuple(op.options[0] for op in some if op.options[0]))
    return passes
