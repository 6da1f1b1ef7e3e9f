"""Answers any number of queries about each document of a chunk, from one outline of it.

The paths of the queries form a tree of `Step`s, so paths that start alike are followed together.
From its first wildcard on, a path has a *chain* of steps of its own, which many values may follow.
"""

from typing import Annotated

from turbine.native import Address, Struct, Words, inline, memory, routine, simd
from turbine.native.bits import next_row, trailing_zeros
from turbine.native.json import answers, fields, scanning, tokens
from turbine.native.json import outline as outlines
from turbine.native.json.answers import EXISTS, as_written
from turbine.native.json.outline import (
    Outline,
    closer_of,
    first_entry,
    marks_from,
    next_entry,
    next_mark,
)
from turbine.native.json.tokens import BLOCK, OPEN_ARRAY, OPEN_OBJECT, QUOTE
from turbine.native.memory import address_of, byte_at, load_word, store_word, words_at
from turbine.native.structs import embedded
from turbine.native.text import buffers
from turbine.native.text.buffers import TextBuffer
from turbine.native.text.chunks import Spans, make_empty
from turbine.native.text.columns import CHUNK

# The kinds of step.
CHILD = 0  # to the member of an object with some name, or to the item of an array at some index
MEMBERS = 1  # to the value of every member of an object
ITEMS = 2  # to every item of an array
DESCENDANTS = 3  # to all that a value holds, level by level; to itself too, if more steps follow

# The shapes of a query's result.
ONE = 0  # the answer for its only step
EACH = 1  # a packed list, with the answer for each of its steps
ALL = 2  # a packed list, with the answer for every value that its chain of steps leads to

NO_INDEX = 2**62  # an index that no array has
BUCKETS = 64
MAX_DESCENT = 1000  # levels; the descendants' total size grows with the square of the depth


class Step(Struct):
    """One step of some paths. Steps refer to each other by number, and 0 is the document itself."""

    kind: int = CHILD
    name: Address = 0
    name_size: int = 0
    index: int = 0  # a negative one counts from the end
    next_named: int = 0  # the next step in its parent's bucket
    next_indexed: int = 0  # the next of its parent's steps that has an index
    # The rest are about the steps that follow it.
    named: int = 0  # how many have a name
    initials: int = (
        0  # a bit for the low six of each byte that a key with such a name can start with
    )
    first_indexed: int = 0
    buckets: Annotated[Words, BUCKETS] = embedded()  # the first with a name, by `bucket_of` that


class Query(Struct):
    """A question of `answers`, and the steps whose values it is about."""

    question: int
    shape: int
    steps: (
        Address  # their numbers; for a chain, the step of the tree that it hangs from comes first
    )
    count: int


class QueryTable(Struct):
    """Queries, and the steps of their paths. No routine changes it, so threads can share it."""

    queries: Address
    query_count: int
    steps: Address  # each comes after its parent
    step_count: int
    forks: Address  # the numbers of the steps that others follow, except in chains, in order
    fork_count: int
    powers: Address  # the table of powers of ten
    _owners: object = None


class _Search(Struct):
    """The working memory of one call."""

    group: scanning.Group
    found: TextBuffer  # for each step, a word for each row: the address of its value, or 0
    key: TextBuffer  # a key with its escapes decoded
    values: TextBuffer  # the addresses that a chain has reached, after those of its earlier steps


@inline
def bucket_of(size: int, first: int, last: int) -> int:
    """Hash a name by its size and two bytes. Only the program's own names share a bucket."""
    return (11 * size + 5 * first + last) & (BUCKETS - 1)


@inline
def _row(search: _Search, row: int) -> tuple[Outline, Words]:
    """Return a row's outline, and its values. That of step `n` is at the index `n * CHUNK`."""
    return Outline.at(search.group.outlines, row), words_at(search.found.data + 8 * row)


@inline
def _read_key(search: _Search, key: Address, end: Address) -> tuple[Address, int, Address]:
    """Return the address and the size of a key's name, and the end of the key."""
    size = trailing_zeros(tokens.unusual_bytes(key + 1))
    if size < BLOCK and byte_at(key + 1 + size) == QUOTE:
        return key + 1, size, key + size + 2
    search.key.size = 0
    stop = tokens.append_string(search.key, key + 1, end)
    return (search.key.data, search.key.size, stop) if stop != tokens.DECLINED else (key, 0, key)


@inline
def _find_members(search: _Search, row: int, steps: Address, parent: Step, value: Address) -> None:
    """Find the steps with names in an object. Of equal keys, the first counts."""
    (outline, found), missing, initials = _row(search, row), parent.named, parent.initials
    entries, stop = outline.entries, closer_of(outline, value)
    at, cursor = first_entry(outline, value)
    while at < stop:
        if byte_at(at) != QUOTE:  # it is a value, with entries of its own
            cursor = marks_from(outline, entries, closer_of(outline, at))
        elif (initials >> (byte_at(at + 1) & 63)) & 1:
            name, size, after = _read_key(search, at, stop)
            # For an empty name, both bytes are quotes.
            number = parent.buckets[bucket_of(size, byte_at(name), byte_at(name + size - 1))]
            while number:
                step = Step.at(steps, number)
                is_wanted = step.name_size == size and found[number * CHUNK] == 0
                if is_wanted and fields.are_equal(step.name, name, size):
                    found[number * CHUNK], missing = tokens.skip_colon(after, stop), missing - 1
                number = step.next_named
            if missing == 0:
                return
        at, cursor = next_mark(outline, entries, cursor, stop)


@inline
def _find_item(outline: Outline, array: Address, index: int) -> Address:
    if index < 0:
        index += outlines.count_entries(outline, array)
    item, cursor = first_entry(outline, array)
    while index > 0 and item < closer_of(outline, array):
        (item, cursor), index = next_entry(outline, array, item, cursor), index - 1
    return item if index == 0 and item < closer_of(outline, array) else 0


@routine
def _find_children(search: _Search, rows: int, steps: Address, fork: int) -> None:
    """Find the values of the steps that follow one, given its own. They must start as missing.

    Taking a step in every row before the next step lets the CPU overlap the rows.
    """
    parent = Step.at(steps, fork)
    while rows:
        row, rows = next_row(rows)
        outline, found = _row(search, row)
        value = found[fork * CHUNK]
        if value and byte_at(value) == OPEN_OBJECT:
            _find_members(search, row, steps, parent, value)
        elif value and byte_at(value) == OPEN_ARRAY:
            number = parent.first_indexed
            while number:
                step = Step.at(steps, number)
                found[number * CHUNK] = _find_item(outline, value, step.index)
                number = step.next_indexed


@inline
def _push(values: TextBuffer, value: Address) -> None:
    target = buffers.reserve(values, 8)
    if target:
        store_word(target, value)
        values.size += 8


@routine
def _push_children(values: TextBuffer, outline: Outline, container: Address) -> None:
    is_object = byte_at(container) == OPEN_OBJECT
    entry, cursor = first_entry(outline, container)
    while entry < closer_of(outline, container):
        _push(values, outlines.value_of_key(outline, entry) if is_object else entry)
        entry, cursor = next_entry(outline, container, entry, cursor)


@inline
def _push_descendants(
    values: TextBuffer, outline: Outline, value: Address, with_itself: bool
) -> bool:
    """Push all that a value holds, and return whether that is within `MAX_DESCENT` levels."""
    done = values.size
    if with_itself:
        _push(values, value)
    elif outlines.is_container(value):
        _push_children(values, outline, value)
    for _ in range(MAX_DESCENT + with_itself):
        level, done = done, values.size
        for offset in range(level, done, 8):
            inner = load_word(values.data + offset)
            if outlines.is_container(inner):
                _push_children(values, outline, inner)
        if done == values.size:
            return True
    return False


@inline
def _follow_chain(search: _Search, row: int, table: QueryTable, query: Query) -> int:
    """Push the values that a chain leads to. Return the offset of the first, or -1 if too deep."""
    (outline, found), values, first = _row(search, row), search.values, 0
    values.size = 0
    _push(values, found[words_at(query.steps)[0] * CHUNK])
    for place in range(1, query.count):
        parent, number = words_at(query.steps)[place - 1], words_at(query.steps)[place]
        kind, stop = Step.at(table.steps, number).kind, values.size
        for offset in range(first, stop, 8):
            value = load_word(values.data + offset)
            if value == 0:
                continue
            if kind == CHILD:
                found[parent * CHUNK], found[number * CHUNK] = value, 0
                _find_children(search, 1 << row, table.steps, parent)
                _push(values, found[number * CHUNK])
            elif kind == DESCENDANTS:
                if not _push_descendants(values, outline, value, place < query.count - 1):
                    return -1
            elif byte_at(value) == (OPEN_OBJECT if kind == MEMBERS else OPEN_ARRAY):
                _push_children(values, outline, value)
        first = stop
    return first


@routine
def _answer_lists(
    out: Spans, buffer: TextBuffer, rows: int, search: _Search, table: QueryTable, query: Query
) -> None:
    """Set some rows of a result to packed lists, as `_answer` sets them."""
    steps, values, powers = words_at(query.steps), search.values, words_at(table.powers)
    while rows:
        row, rows = next_row(rows)
        (outline, found), offset, first = _row(search, row), buffer.size, 0
        if query.shape == ALL:
            first = _follow_chain(search, row, table, query)
        if first < 0:
            continue
        for place in range(query.count if query.shape == EACH else (values.size - first) >> 3):
            if query.shape == EACH:
                value = found[steps[place] * CHUNK]
            else:
                value = words_at(values.data + first)[place]
            if value or query.shape == EACH:
                answers.append_item(buffer, outline, query.question, value, powers)
        out.starts[row], out.sizes[row] = ~offset, buffer.size - offset
        out.found |= 1 << row


@inline
def _answer(
    out: Spans, buffer: TextBuffer, rows: int, search: _Search, table: QueryTable, query: Query
) -> None:
    """Set some rows of a result. Text in the buffer, which may yet move, starts at `~offset`."""
    question, place, answered = query.question, words_at(query.steps)[0] * CHUNK, out.found
    while rows:
        row, rows = next_row(rows)
        outline, found = _row(search, row)
        value = found[place]
        if value == 0 or answers.is_null(question, value):
            continue
        answered |= 1 << row
        if question == EXISTS:
            continue
        start, size = as_written(outline, question, value)
        if size >= 0:
            out.starts[row], out.sizes[row] = start + outline.moved_by, size
        else:
            offset = buffer.size
            answers.append_answer(buffer, outline, question, value, words_at(table.powers))
            out.starts[row], out.sizes[row] = ~offset, buffer.size - offset
    out.found = answered


@inline
def _answer_group(
    out: Spans, buffer: TextBuffer, rows: int, search: _Search, table: QueryTable
) -> None:
    pending = rows
    while pending:
        row, pending = next_row(pending)
        outline, found = _row(search, row)
        found[0] = outline.start
    for fork in range(table.fork_count):
        _find_children(search, rows, table.steps, words_at(table.forks)[fork])
    for number in range(table.query_count):
        result, query = Spans.at(out.address, number + 1), Query.at(table.queries, number)
        if query.shape == ONE:
            _answer(result, buffer, rows, search, table, query)
        else:
            _answer_lists(result, buffer, rows, search, table, query)


@routine
def answer_queries(
    out: Spans, buffer: TextBuffer, rows: int, text: Spans, table: QueryTable
) -> None:
    """Write the result of each query to one of the `Spans` after `out`.

    `out.found` gets the rows that are valid JSON.
    """
    search = _Search.at(memory.stack(_Search.BYTES))
    memory.fill(search.address, 0, _Search.BYTES)
    size_before, target = buffer.size, buffers.reserve(buffer, 0)
    for number in range(table.query_count + 1):
        result = Spans.at(out.address, number)
        result.found = 0
        for row in range(CHUNK):
            result.starts[row], result.sizes[row] = ~size_before, 0
    largest = simd.bits_of_words(address_of(text.sizes), rows)  # or at most twice that
    has_room = scanning.make_room(search.group, largest)
    if target and has_room and buffers.reserve(search.found, 8 * CHUNK * table.step_count):
        memory.fill(search.found.data, 0, 8 * CHUNK * table.step_count)
        while rows:
            valid, rows = scanning.outline_rows(search.group, text, rows)
            out.found |= valid
            _answer_group(out, buffer, valid, search, table)
    for scratch in (search.group.memory, search.found, search.key, search.values):
        buffer.is_out_of_memory |= scratch.is_out_of_memory
        buffers.release(scratch)
    buffer.size = size_before
    for number in range(1, table.query_count + 1):
        result, data = Spans.at(out.address, number), buffer.data
        result.is_padded = text.is_padded
        for row in range(CHUNK):
            start = result.starts[row]
            result.starts[row] = data + ~start if start < 0 else start
        if buffer.is_out_of_memory:
            make_empty(result)
