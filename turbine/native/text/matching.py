"""The routines that test whether each row contains any of a set of literals, called *needles*."""

from typing import Annotated

from turbine.native import Address, Struct, Words, inline, memory, routine, simd
from turbine.native.bits import (
    count_ones,
    leading_zeros,
    low_bits,
    next_row,
    trailing_zeros,
    unlikely,
)
from turbine.native.memory import address_of, byte_at, bytes_at, load_word, words_at
from turbine.native.simd import LINE
from turbine.native.text import spans
from turbine.native.text.buffers import TextBuffer, reserve
from turbine.native.text.chunks import (
    Spans,
    all_if_most,
    copy_spans,
    is_ascii,
    read_text,
    read_words,
    runs_of,
    total_size,
)
from turbine.native.text.columns import CHUNK, TextColumn
from turbine.native.text.comparing import FEW_ROWS
from turbine.native.text.prefilter import (
    AT_END,
    AT_START,
    KEYS,
    Needle,
    NeedleGroup,
    Prefilter,
    candidates,
    is_at,
    prefilter_for,
    prefilter_for_group,
    probe_line,
)


class NeedleSet(Struct):
    """The literals of one search."""

    anchored: Address  # an array of the `Needle`s that are anchored
    anchored_count: int
    groups: Address  # an array of `NeedleGroup`s, which have the others
    group_count: int
    ignored: int  # the bits that a prefilter sets in every byte, so as to ignore case
    _owners: object = None


class FoldedSearch(Struct):
    """A search that ignores case, where two characters outside ASCII also stand for letters.

    The Kelvin sign, whose lower case is "k", is an example of those *exceptions*.
    """

    wanted: NeedleSet
    exceptions: NeedleSet  # those two characters
    points: Annotated[Words, 2]  # their code points
    letters: Annotated[Words, 2]  # what each stands for
    _owners: object = None


@inline
def _relevant_bits(needle: Needle) -> int:
    """Return the bits of a word of text that must equal those of the needle's first word."""
    return low_bits(8 * min(needle.size, 8)) & ~load_word(needle.ignored)


@inline
def _rows_with_room(needle: Needle, text: Spans) -> int:
    """Return the rows whose size lets them start with, end with or equal a needle."""
    longest = needle.size if needle.anchors == (AT_START | AT_END) else 1 << 62
    return simd.words_between(address_of(text.sizes), needle.size, longest)


@inline
def _compared_at(needle: Needle, text: Spans, row: int) -> Address:
    """Return where an anchored needle would be in a row that has room for it."""
    return text.starts[row] + (text.sizes[row] - needle.size) * (needle.anchors == AT_END)


@inline
def _match_first_word_of_few(needle: Needle, text: Spans, rows: int) -> int:
    """Return those of some rows of padded text that have the needle's first eight bytes."""
    relevant, wanted, found = _relevant_bits(needle), load_word(needle.data), 0
    while rows:
        row, rows = next_row(rows)
        found |= (((load_word(_compared_at(needle, text, row)) ^ wanted) & relevant) == 0) << row
    return found


@routine
def _match_in_full(needle: Needle, text: Spans, rows: int) -> int:
    """Return those of some rows that start with, end with or equal a needle. All have room."""
    found = 0
    while rows:
        row, rows = next_row(rows)
        found |= is_at(needle, _compared_at(needle, text, row)) << row
    return found


@routine
def matches_at_ends(rows: int, text: Spans, search: NeedleSet) -> int:
    """Return the rows that start with, end with or equal any of the anchored needles."""
    words, has_prefixes, found = memory.stack(8 * CHUNK), False, 0
    for index in range(search.anchored_count):
        needle = Needle.at(search.anchored, index)
        pending, is_suffix = rows & ~found & _rows_with_room(needle, text), needle.anchors == AT_END
        is_decided = needle.size <= 8
        if needle.size == 0:  # as in `x <> ''`, which the sizes decide
            pass
        elif count_ones(pending) > FEW_ROWS:
            if not has_prefixes or is_suffix:
                read_words(words_at(words), text, needle.size if is_suffix else 0)
            has_prefixes = not is_suffix
            pending &= simd.words_like(words, load_word(needle.data), _relevant_bits(needle))
        elif text.is_padded:
            pending = _match_first_word_of_few(needle, text, pending)
        else:
            is_decided = False
        found |= pending if is_decided or pending == 0 else _match_in_full(needle, text, pending)
    return found


@inline
def _match_anywhere(
    group: NeedleGroup, prefilter: Prefilter, is_single: bool, text: Spans, rows: int
) -> int:
    """Return those of some rows that contain any needle of a group.

    Rows that are adjacent in memory are scanned as one text, and each hit is traced to its row.
    """
    starts, sizes, found = text.starts, text.sizes, 0
    firsts, lasts = runs_of(text, all_if_most(rows))
    while firsts:
        (first, firsts), (last, lasts) = next_row(firsts), next_row(lasts)
        line, end = starts[first], starts[last] + sizes[last]
        while line + prefilter.min_size <= end:
            while line < end - 2 * LINE and not unlikely(probe_line(prefilter, is_single, line)):
                spans.read_line_ahead(line)
                line += LINE
            spans.read_line_ahead(line)
            has_room = line + prefilter.min_size <= end
            hits = candidates(prefilter, is_single, line, end) if has_room else 0
            next_line = line + LINE
            while hits:
                hit, row = line + trailing_zeros(hits), first
                key = byte_at(hit + prefilter.first) & (KEYS - 1)
                needle = Needle.at(group.shortest if is_single else group.needles[key])
                resume_at = hit + 1
                if hit + needle.size <= end and is_at(needle, hit):
                    if last > first:
                        started = ~simd.words_above(address_of(starts), hit)
                        row = 63 - leading_zeros(started & low_bits(last + 1))
                    row_end = starts[row] + sizes[row]
                    if hit + needle.size <= row_end:
                        found |= 1 << row
                        resume_at, next_line = row_end, max(next_line, row_end)
                hits &= ~low_bits(resume_at - line)
            line = next_line
    return found


@routine
def _match_one_anywhere(group: NeedleGroup, ignored: int, text: Spans, rows: int) -> int:
    prefilter = prefilter_for(Needle.at(group.shortest), ignored)
    return _match_anywhere(group, prefilter, True, text, rows)


@routine
def _match_several_anywhere(group: NeedleGroup, ignored: int, text: Spans, rows: int) -> int:
    return _match_anywhere(group, prefilter_for_group(group, ignored), False, text, rows)


@routine
def matches(rows: int, text: Spans, search: NeedleSet) -> int:
    """Return the rows that contain any needle, at the ends that it is anchored to."""
    found = matches_at_ends(rows, text, search) if search.anchored_count else 0
    for index in range(search.group_count):
        group, pending = NeedleGroup.at(search.groups, index), rows & ~found
        if pending == 0:
            break
        if group.count == 1:
            found |= _match_one_anywhere(group, search.ignored, text, pending)
        else:
            found |= _match_several_anywhere(group, search.ignored, text, pending)
    return found


@inline
def _replace_exceptions(target: Address, start: Address, end: Address, search: FoldedSearch) -> int:
    """Copy a span with each exception as its letter, and return the size of the copy."""
    written = 0
    while start < end:
        point, size = spans.code_point(start, end)
        if point == search.points[0] or point == search.points[1]:
            bytes_at(target)[written] = search.letters[int(point == search.points[1])]
            written += 1
        else:
            memory.copy(target + written, start, size)
            written += size
        start += size
    return written


@routine
def matches_any_case(buffer: TextBuffer, rows: int, text: Spans, search: FoldedSearch) -> int:
    """Return the rows that contain any needle, once their case has been folded."""
    found = matches(rows, text, search.wanted)
    if is_ascii(all_if_most(rows & ~found), text):
        return found
    pending = unusual = matches(rows & ~found, text, search.exceptions)
    target = reserve(buffer, total_size(text, unusual))
    if target == 0 or unusual == 0:
        return found
    folded = Spans.at(memory.stack(Spans.BYTES))
    copy_spans(folded, text, 0)
    while pending:
        row, pending = next_row(pending)
        size = _replace_exceptions(
            target, text.starts[row], text.starts[row] + text.sizes[row], search
        )
        folded.starts[row], folded.sizes[row], target = target, size, target + size
    return found | matches(unusual, folded, search.wanted)


@routine
def match_column(out: Address, validity: Address, column: TextColumn, search: NeedleSet) -> None:
    """Write the result of `matches` for a whole column, as a bitmap."""
    text = Spans.at(memory.stack(Spans.BYTES))
    for first in range(0, column.rows, CHUNK):
        read_text(text, column, first)
        words_at(out)[first >> 6] = matches(text.found, text, search)
        words_at(validity)[first >> 6] = text.found
