"""Comparing text, and finding literals in it."""

from typing import Any

from turbine.codegen import lines
from turbine.codegen import memory as mem
from turbine.codegen.jit import helper
from turbine.codegen.lines import LINE, readable
from turbine.codegen.memory import byte_at, int32s_at, low_bits, next_row, words_at
from turbine.functions.native import layout as at
from turbine.functions.native import spans
from turbine.functions.native.layout import CHUNK

_PROBES = 3
_ENDLESS = 2**62

Probes = tuple[int, int, int, int, int, int, int, int, int]


def compare(out: int, validity: int, a: int, b: int, outcomes: int) -> int:
    """Whether the order of two texts is one of some outcomes."""
    starts, sizes = spans.chunk_in(mem.stack(at.SPANS_ROOM))
    others, other_sizes = spans.chunk_in(mem.stack(at.SPANS_ROOM))
    needs_order = outcomes & at.IF_LESS != outcomes >> 2
    for first in range(0, words_at(a)[at.ROWS], CHUNK):
        pending = spans.read_spans(words_at(a), first, starts, sizes)
        pending &= spans.read_spans(words_at(b), first, others, other_sizes)
        words_at(validity)[first >> 6] = pending
        if not needs_order:
            pending &= lines.words_equal(mem.address_of(sizes), mem.address_of(other_sizes))
        result = ~pending & -(outcomes & at.IF_LESS)
        while pending:
            row, pending = next_row(pending)
            order = spans.order(starts[row], sizes[row], others[row], other_sizes[row])
            result |= (outcomes >> 1 + max(-1, min(order, 1)) & 1) << row
        words_at(out)[first >> 6] = result
    return 0


@helper
def _is_at(literal: Any, start: int) -> bool:
    size, word, ignored = literal[at.SIZE], literal[at.BYTES], literal[at.IGNORED]
    while size > LINE and lines.lines_differ(start, word, ignored) == 0:
        start, word, ignored, size = start + LINE, word + LINE, ignored + LINE, size - LINE
    return lines.lines_differ(readable(start, size, LINE), word, ignored) & low_bits(size) == 0


@helper
def _probes(literal: Any) -> Probes:
    """Its size, and a first, middle and late byte, each with what to ignore and where it is."""
    word, ignored, late = literal[at.BYTES], literal[at.IGNORED], min(literal[at.SIZE], LINE) - 1
    middle = late >> 1
    return (
        literal[at.SIZE],
        byte_at(word),
        byte_at(ignored),
        byte_at(word + middle),
        byte_at(ignored + middle),
        middle,
        byte_at(word + late),
        byte_at(ignored + late),
        late,
    )


@helper
def _candidates(probes: Probes, start: int, end: int) -> int:
    """The places in a line where a literal may start. At least one has room for it."""
    size, first, first_ignored, middle, middle_ignored, to_middle, late, late_ignored, to_late = (
        probes
    )
    line = readable(start, end - start, LINE + to_late)
    found = lines.bytes_like(line, first, first_ignored)
    found &= lines.bytes_like(line + to_middle, middle, middle_ignored)
    found &= lines.bytes_like(line + to_late, late, late_ignored)
    return found & low_bits(end - start - size + 1)


@helper
def _anchored(literal: Any, starts: Any, sizes: Any, rows: int) -> int:
    size, anchors, found = literal[at.SIZE], literal[at.ANCHORS], 0
    longest = size if anchors == at.AT_START | at.AT_END else _ENDLESS
    rows &= lines.words_between(mem.address_of(sizes), size, longest)
    while rows:
        row, rows = next_row(rows)
        start = starts[row] + (sizes[row] - size if anchors == at.AT_END else 0)
        found |= _is_at(literal, start) << row
    return found


@helper
def _anywhere(literal: Any, starts: Any, sizes: Any, ends: int) -> int:
    probes, size, found, first = _probes(literal), literal[at.SIZE], 0, 0
    while ends:
        last, ends = next_row(ends)
        line, end = starts[first], starts[last] + sizes[last]
        while line + size <= end:
            hits, following = _candidates(probes, line, end), line + LINE
            while mem.seldom(hits):
                hit, row = line + mem.lowest_one(hits), first
                if last > first:
                    before = lines.words_between(mem.address_of(starts), 0, hit)
                    row = 63 - mem.leading_zeros(before & low_bits(last + 1))
                row_end, skipped = starts[row] + sizes[row], hit + 1
                if hit + size <= row_end and (size <= _PROBES or _is_at(literal, hit)):
                    found, skipped, following = found | 1 << row, row_end, max(following, row_end)
                hits &= ~low_bits(skipped - line)
            line = following
        first = last + 1
    return found


def match(out: int, validity: int, address: int, literals: int, count: int, traps: int) -> int:
    """Whether any literal is there. Returns 1, unfinished, on one of the traps that follow them."""
    text = words_at(address)
    starts, sizes = spans.chunk_in(mem.stack(at.SPANS_ROOM))
    for first in range(0, text[at.ROWS], CHUNK):
        valid, found = spans.read_spans(text, first, starts, sizes), 0
        for index in range(count + (traps if traps and not spans.is_ascii(starts, sizes) else 0)):
            literal = words_at(literals + 8 * at.LITERAL_WORDS * index)
            if literal[at.ANCHORS]:
                rows = _anchored(literal, starts, sizes, valid & ~found)
            else:
                rows = _anywhere(literal, starts, sizes, spans.run_ends(starts, sizes))
            if rows and index >= count:
                return 1
            found |= rows
        words_at(out)[first >> 6], words_at(validity)[first >> 6] = found, valid
    return 0


def count_at_most(address: int, literal: int) -> int:
    """A bound on how often a literal is found."""
    text, probes, total = words_at(address), _probes(words_at(literal)), 0
    starts, sizes = spans.chunk_in(mem.stack(at.SPANS_ROOM))
    for chunk in range(0, text[at.ROWS], CHUNK):
        spans.read_spans(text, chunk, starts, sizes)
        first, ends = 0, spans.run_ends(starts, sizes)
        while ends:
            last, ends = next_row(ends)
            end = starts[last] + sizes[last]
            for line in range(starts[first], end - probes[0] + 1, LINE):
                total += mem.count_ones(_candidates(probes, line, end))
            first = last + 1
    return total


@helper
def _next_match(
    literal: Any, probes: Probes, start: int, end: int, line: int, hits: int
) -> tuple[int, int, int]:
    """The first match from `start`, or else `end`, then the line and the hits to go on from.

    A search begins a line before the text, with no hits.
    """
    while True:
        while hits:
            hit, hits = next_row(hits)
            if line + hit >= start and (probes[0] <= _PROBES or _is_at(literal, line + hit)):
                return line + hit, line, hits
        line += LINE
        if line + probes[0] > end:
            return end, line, 0
        hits = _candidates(probes, line, end)


def replace(
    result: int, address: int, old: int, new: int, new_size: int, most: int, lists: int
) -> int:
    """Write text with up to `most` of a literal in each row replaced. Returns its size.

    With `lists`, each of those ends a value, and that gets the 32-bit offsets of each row's values.
    """
    out, text, literal = words_at(result), words_at(address), words_at(old)
    offsets, data, is_wide = out[at.OUT_OFFSETS], out[at.OUT_DATA], out[at.IS_WIDE]
    starts, sizes = spans.chunk_in(mem.stack(at.SPANS_ROOM))
    probes, written, values = _probes(literal), data, 0
    spans.set_offset(offsets, is_wide, 0, 0)
    for first in range(0, text[at.ROWS], CHUNK):
        valid = words_at(out[at.OUT_VALIDITY])[first >> 6] = spans.read_spans(
            text, first, starts, sizes
        )
        for row in range(min(CHUNK, text[at.ROWS] - first)):
            start, end, left = starts[row], starts[row] + sizes[row], most
            line, hits = start - LINE, 0
            if lists:
                int32s_at(lists)[first + row] = values
            while left:
                hit, line, hits = _next_match(literal, probes, start, end, line, hits)
                if hit == end:
                    break
                written = spans.append(written, start, hit - start)
                start, left = hit + probes[0], left - 1
                if lists:
                    values += 1
                    spans.set_offset(offsets, is_wide, values, written - data)
                else:
                    written = spans.append(written, new, new_size)
            written = spans.append(written, start, end - start)
            values += valid >> row & 1 if lists else 1
            spans.set_offset(offsets, is_wide, values, written - data)
    if lists:
        int32s_at(lists)[text[at.ROWS]] = values
    return written - data


@helper
def _part(
    literal: Any, probes: Probes, start: int, end: int, wanted: int, most: int
) -> tuple[int, int, int]:
    """The number, start and end of the wanted part between separators, or else of the last."""
    line, hits, number = start - LINE, 0, 0
    while number != most:
        hit, line, hits = _next_match(literal, probes, start, end, line, hits)
        if hit == end or number == wanted:
            return number, start, hit
        start, number = hit + probes[0], number + 1
    return number, start, end


def part(
    out_starts: int, out_sizes: int, validity: int, address: int, by: int, index: int, most: int
) -> int:
    """Cut: one of the parts that up to `most` separators leave, or null if there are too few."""
    text, literal, total = words_at(address), words_at(by), 0
    probes = _probes(literal)
    for first in range(0, text[at.ROWS], CHUNK):
        starts, sizes = words_at(out_starts + 8 * first), words_at(out_sizes + 8 * first)
        valid = spans.read_spans(text, first, starts, sizes)
        for row in range(CHUNK):
            start, end, wanted = starts[row], starts[row] + sizes[row], index
            number, left, right = _part(literal, probes, start, end, wanted, most)
            if index < 0:
                wanted += number + 1
                if 0 <= wanted < number:
                    number, left, right = _part(literal, probes, start, end, wanted, most)
            starts[row], sizes[row] = left, (right - left) * (number == wanted)
            valid &= ~((number != wanted) << row)
            total += sizes[row]
        words_at(validity)[first >> 6] = valid
    return total
