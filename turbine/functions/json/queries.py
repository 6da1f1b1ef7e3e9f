"""The ops that ask questions of JSON documents, and the table that native code runs them from.

Binding makes an op for each *query*, and one that says whether the document is valid. Each has a
kernel form that takes all the queries of its pass, which `planner.json_passes` supplies. Equal
calls are one op, so they then share one reading of the document.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from turbine.arrow import arrays
from turbine.dtypes import BINARY, BOOL, JSON, STR, DType
from turbine.functions.json.paths import Child, Path, has_wildcard
from turbine.ir import ops
from turbine.ir.ops import Kind, Op, array_function
from turbine.ir.text import STRUCT, Fused, RoutineCall, found, nth_text, prepared, routine_call
from turbine.ir.values import Failure, Value, from_array, strict, vector
from turbine.lazy import LazyModule
from turbine.native import interop
from turbine.native.numbers.floats import float_kind
from turbine.native.simd import LINE
from turbine.native.text import buffers, chunks
from turbine.native.text.chunks import Spans
from turbine.native.text.columns import CHUNK

if TYPE_CHECKING:
    from turbine.native.json import answers as answers
    from turbine.native.json import search
else:
    answers = LazyModule("turbine.native.json.answers")
    search = LazyModule("turbine.native.json.search")

_PASS_COST = 60  # rough nanoseconds a row
_NOT_JSON = "the text is not valid JSON; json_valid finds such rows, and try_ makes them null"


class Query(NamedTuple):
    """A question of `native.json.answers`, about the value at one path or at each of a list."""

    question: int
    paths: tuple[Path, ...]
    is_list: bool = False

    @property
    def shape(self) -> int:
        if self.is_list:
            return search.EACH
        return search.ALL if has_wildcard(self.paths[0]) else search.ONE


class _TableBuilder:
    """Joins the paths of some queries into a tree of native steps."""

    def __init__(self) -> None:
        self.steps = [search.Step()]
        self.children: dict[tuple[int, Child], int] = {}  # each step of the tree, by its parent
        self.names: list[pa.Buffer] = []

    def steps_of(self, query: Query) -> list[int]:
        if query.shape != search.ALL:
            return [functools.reduce(self._shared_step, path, 0) for path in query.paths]
        kinds = {"members": search.MEMBERS, "items": search.ITEMS}
        shared = list(itertools.takewhile(lambda step: isinstance(step, Child), query.paths[0]))
        chain = [functools.reduce(self._shared_step, shared, 0)]
        for step in query.paths[0][len(shared) :]:
            if isinstance(step, Child):
                chain.append(self._add_child(chain[-1], step))
            else:
                chain.append(self._add(search.Step(kinds.get(step, search.DESCENDANTS))))
        return chain

    def _shared_step(self, parent: int, child: Any) -> int:
        if (parent, child) not in self.children:
            self.children[parent, child] = self._add_child(parent, child)
        return self.children[parent, child]

    def _add(self, step: search.Step) -> int:
        self.steps.append(step)
        return len(self.steps) - 1

    def _add_child(self, parent_number: int, child: Child) -> int:
        parent, number = self.steps[parent_number], self._add(step := search.Step())
        if child.position is not None:
            step.index = max(-search.NO_INDEX, min(child.position, search.NO_INDEX))
            step.next_indexed, parent.first_indexed = parent.first_indexed, number
        if child.name is not None:
            name = child.name.encode()
            self.names.append(pa.py_buffer(name + bytes(LINE)))
            step.name, step.name_size = self.names[-1].address, len(name)
            ends = name or b'"'
            bucket = vars(search.bucket_of)["__wrapped__"](len(name), ends[0], ends[-1])
            step.next_named, parent.buckets[bucket] = parent.buckets[bucket], number
            parent.named += 1
            parent.initials |= (1 << (ends[0] & 63)) | (1 << (ord("\\") & 63))
        return number


def _table(*queries: Query) -> search.QueryTable:
    builder = _TableBuilder()
    numbers = [np.array(builder.steps_of(query), np.int64) for query in queries]
    natives = search.Query.array(
        [
            search.Query(query.question, query.shape, steps.ctypes.data, len(steps))
            for query, steps in zip(queries, numbers, strict=True)
        ]
    )
    steps = search.Step.array(builder.steps)
    forks = np.array(sorted({parent for parent, _ in builder.children}), np.int64)
    return search.QueryTable(
        queries=ctypes.addressof(natives),
        query_count=len(natives),
        steps=ctypes.addressof(steps),
        step_count=len(steps),
        forks=forks.ctypes.data,
        fork_count=len(forks),
        powers=float_kind(8).powers,
        _owners=(natives, numbers, steps, forks, builder.names),
    )


def _run(documents: pa.Array, *queries: Query) -> Iterator[bytes | None]:
    """Run one query, or just validate, without a kernel. It serves constants."""
    column, table, buffer = interop.describe(documents), _table(*queries), buffers.TextBuffer()
    text, *_ = spans = (Spans * 3)()  # type: ignore[operator]
    result = spans[1 + len(queries)]
    try:
        for first in range(0, column.rows, CHUNK):
            chunks.read_text(text, column, first)
            search.answer_queries(spans[1], buffer, text.found, text, table)
            if buffer.is_out_of_memory:
                raise MemoryError("there is not enough memory to read some JSON")
            for row in range(min(CHUNK, column.rows - first)):
                is_found = (result.found >> row) & 1
                yield ctypes.string_at(result.starts[row], result.sizes[row]) if is_found else None
    finally:
        buffers.release(buffer)


@functools.cache  # equal calls must be one object, so that all their readers share one pass
def _call_for(queries: int) -> RoutineCall:
    return routine_call(search.answer_queries, STRUCT, _PASS_COST, results=1 + queries)


def _pass(document: Fused, queries: Sequence[Query]) -> Op:
    return _call_for(len(queries))(document.data, prepared(_table, *queries), rows=document.valid)


def _fuse_answer(document: Fused, query: Query, shared: Sequence[Query]) -> Fused:
    spans = nth_text(1 + shared.index(query))(_pass(document, shared))
    return Fused(spans, document.valid & found(spans))


@array_function(cost=_PASS_COST, fuse=_fuse_answer)
def _json_answer(documents: pa.Array, query: Query) -> pa.Array:
    """Return the text of each answer, or null where there is none or the JSON is not valid."""
    found = pa.array(_run(documents, query), pa.large_binary())
    return found if _is_packed(query) else found.cast(pa.large_string())


def _fuse_test(document: Fused, query: Query | None, shared: Sequence[Query]) -> Fused:
    spans = _fuse_answer(document, query, shared).data if query else _pass(document, shared)
    return Fused(found(spans), document.valid)


@array_function(cost=_PASS_COST, keeps_nulls=True, fuse=_fuse_test)
def _json_test(documents: pa.Array, query: Query | None) -> pa.Array:
    """Return whether a query has an answer. With no query, return whether the JSON is valid."""
    results = _run(documents, *filter(None, [query]))
    return pa.array([each is not None for each in results], BOOL, mask=~arrays.is_valid(documents))


def is_query(op: Op) -> bool:
    """Return whether an op reads a document. Its only option is its query, or None."""
    return op.kind is Kind.VECTOR and op.detail in (_json_answer, _json_test)


def _is_packed(query: Query) -> bool:
    return query.shape != search.ONE or query.question == answers.KEYS


@array_function(cost=10, keeps_nulls=True)
def _unpack(packed: pa.Array, item_type: DType) -> pa.Array:
    """Turn packed lists into Arrow's, and convert their items from text."""
    column, offsets = interop.describe(packed), np.empty(len(packed) + 1, np.int64)
    size = interop.byte_count(column)
    builder = interop.TextBuilder(STR, size // 8, size)
    size = answers.unpack_lists(builder.output, offsets.ctypes.data, column)
    items = builder.finish(int(offsets[-1]), size, builder.validity)
    if item_type == JSON:
        items = pa.ExtensionArray.from_storage(pa.json_(items.type), items)
    elif item_type != STR:
        items = items.cast(item_type)
    is_narrow = max(size, len(items)) <= arrays.NARROW_LIMIT
    dtype = pa.list_(items.type) if is_narrow else pa.large_list(items.type)
    parts = arrays.validity(packed), pa.py_buffer(offsets.astype("i4" if is_narrow else "i8"))
    return pa.Array.from_buffers(dtype, len(packed), list(parts), children=[items])


def is_valid(document: Value) -> Value:
    """Return whether text is JSON."""
    return vector(_json_test, BOOL, document, options=(None,))


def checked(document: Value, reason: str = _NOT_JSON) -> Value:
    """Return a document that fails in the rows where it is not JSON."""
    fails = Failure(~is_valid(document).data, reason)
    return replace(document, failure=strict(STR, document.data, document, fails=fails).failure)


def exists(document: Value, path: Path) -> Value:
    return vector(_json_test, BOOL, checked(document), options=(Query(answers.EXISTS, (path,)),))


def ask(document: Value, query: Query, item_type: DType = STR) -> Value:
    """Return the text of the answer to a query, or else its list of answers of some type."""
    dtype = BINARY if _is_packed(query) else STR
    if joined := _as_longer_path(document, query):
        array = _json_answer(dtype, document.data.args[0], options=(joined,))
        result = replace(from_array(array), failure=document.failure)
    elif query.shape == search.ALL and "descendants" in query.paths[0]:
        reason = f"the JSON is nested over {search.MAX_DESCENT:,} levels deep, too deep to search"
        result = vector(_json_answer, dtype, checked(document), options=(query,), null_means=reason)
    else:
        result = vector(_json_answer, dtype, checked(document), options=(query,))
    if dtype == STR:
        return result
    return vector(_unpack, pa.list_(item_type), result, options=(item_type,))


def _as_longer_path(document: Value, query: Query) -> Query | None:
    """If a document was itself extracted, return the same query about the one that it came from."""
    op, question = document.data, query.question
    if op.kind is not Kind.VECTOR or op.detail is not _json_answer or op.type != STR:
        return None
    is_whole = op.options[0].question == answers.JSON and document.valid is ops.validity(op)
    # Extracting respells numbers, which changes how they are written, and the type of `-0`.
    if not is_whole or query.shape != search.ONE or question == answers.TYPE:
        return None
    path = (*op.options[0].paths[0], *query.paths[0])
    return Query(answers.TEXT if question == answers.LITERAL else question, (path,))
