"""The routine that changes text to lower or upper case."""

from turbine.native import Address, Struct, inline, memory, routine, simd
from turbine.native.bits import count_ones, low_bits, next_row
from turbine.native.memory import byte_at, bytes_at, int32s_at
from turbine.native.simd import LINE, readable
from turbine.native.text import spans
from turbine.native.text.buffers import TextBuffer, reserve
from turbine.native.text.chunks import (
    ALL_ROWS,
    Spans,
    copy_spans,
    is_short,
    make_empty,
    run_ends,
    runs_of,
    start_writing,
    total_size,
)
from turbine.native.text.columns import CHUNK


class CaseMapping(Struct):
    """The table that maps each character to its lower case, or to its upper case."""

    first_letter: int  # the first of the 26 ASCII letters that change
    table: Address  # for each of the first code points, 32 bits: the UTF-8 of its new form, or 0
    table_size: int  # the number of code points in the table
    _owners: object = None


@inline
def _new_form(start: Address, end: Address, mapping: CaseMapping) -> tuple[int, int, int]:
    """Return a character's size, and the UTF-8 bytes and the size of its form in the new case.

    The last two are zero if the table has no new form for the character.
    """
    point, size = spans.code_point(start, end)
    is_listed = point < mapping.table_size and (size > 1 or point < 0x80)
    new = int32s_at(mapping.table)[point] & 0xFFFF_FFFF if is_listed else 0
    return size, new, (new > 0) + (new > 0xFF) + (new > 0xFFFF) + (new > 0xFF_FFFF)


@inline
def _may_change(text: Spans, rows: int, first_letter: int) -> bool:
    """Return whether any of the rows has an ASCII letter that changes, or a byte outside ASCII."""
    firsts, lasts = runs_of(text, rows)
    while firsts:
        (first, firsts), (last, lasts) = next_row(firsts), next_row(lasts)
        end = text.starts[last] + text.sizes[last]
        for start in range(text.starts[first], end, LINE):
            line = readable(start, end - start, LINE)
            found = simd.bytes_from(line, first_letter, 26) | simd.bytes_from(line, 128, 128)
            if found & low_bits(end - start):
                return True
    return False


@inline
def _change_run(target: Address, source: Address, size: int, mapping: CaseMapping) -> bool:
    """Copy bytes in the new case. Give up and return false if a character would change its size."""
    end, whole, first_letter, unusual = source + size, size & -LINE, mapping.first_letter, 0
    for done in range(0, whole, LINE):
        spans.read_line_ahead(source + done)
        unusual |= simd.copy_recased(target + done, source + done, first_letter)
    line = readable(source + whole, size - whole, LINE)
    unusual |= simd.copy_recased(target + whole, line, first_letter) & low_bits(size - whole)
    if not unusual:
        return True
    for done in range(0, size, LINE):
        line = readable(source + done, size - done, LINE)
        leads = simd.bytes_from(line, 0xC0, 64) & low_bits(size - done)
        while leads:
            index, leads = next_row(leads)
            width, new, new_width = _new_form(source + done + index, end, mapping)
            if new and new_width != width:
                return False
            for byte in range(new_width):
                bytes_at(target)[done + index + byte] = new >> (8 * byte)
    return True


@inline
def _change_short_ascii(
    out: Spans, target: Address, rows: int, text: Spans, mapping: CaseMapping
) -> bool:
    """Copy rows that are shorter than a line. Give up and return false unless they are ASCII."""
    start_writing(out, target)
    unusual, first_letter = 0, mapping.first_letter
    while rows:
        row, rows = next_row(rows)
        size = text.sizes[row]
        unusual |= simd.copy_recased(target, text.starts[row], first_letter) & ~(-1 << size)
        out.starts[row], out.sizes[row], target = target, size, target + size
    return unusual == 0


@inline
def write_recased(target: Address, start: Address, end: Address, mapping: CaseMapping) -> Address:
    """Copy text in the new case, one character at a time, and return the address after the copy."""
    while start < end:
        width, new, new_width = _new_form(start, end, mapping)
        if new:
            memory.store_word(target, new)
        else:
            for byte in range(width):
                bytes_at(target)[byte] = byte_at(start + byte)
        start, target = start + width, target + (new_width or width)
    return target


@inline
def _change_each_character(
    out: Spans, target: Address, rows: int, text: Spans, mapping: CaseMapping
) -> None:
    """Change the case one character at a time, which lets characters change their size."""
    for row in range(CHUNK):
        out.starts[row], start = target, text.starts[row]
        end = start + text.sizes[row] * ((rows >> row) & 1)
        target = write_recased(target, start, end, mapping)
        out.sizes[row] = target - out.starts[row]


@inline
def _change_single_run(out: Spans, buffer: TextBuffer, text: Spans, mapping: CaseMapping) -> bool:
    """Change a whole chunk at once, if it is one run with a change in its first line."""
    start = text.starts[0]
    size = text.starts[CHUNK - 1] + text.sizes[CHUNK - 1] - start
    if run_ends(text) & low_bits(CHUNK - 1) or size < LINE:
        return False
    if simd.bytes_from(start, mapping.first_letter, 26) == 0:
        return False
    target = reserve(buffer, size)
    if target == 0 or not _change_run(target, start, size, mapping):
        return False
    simd.add_to_words(memory.address_of(out.starts), memory.address_of(text.starts), target - start)
    simd.copy_words(memory.address_of(out.sizes), memory.address_of(text.sizes))
    out.is_padded = True
    return True


@routine
def change_case(
    out: Spans, buffer: TextBuffer, rows: int, text: Spans, mapping: CaseMapping
) -> None:
    """Change the case of each row. A chunk in which nothing changes is not copied."""
    out.is_one_run = rows == ALL_ROWS and _change_single_run(out, buffer, text, mapping)
    if out.is_one_run:
        return
    is_sparse = count_ones(rows) <= CHUNK // 2
    if not is_sparse:
        spans.read_ahead(text.starts)
        if not _may_change(text, rows, mapping.first_letter):
            copy_spans(out, text, ALL_ROWS)
            return
    are_short = is_short(text, rows, LINE)
    size = count_ones(rows) * LINE if are_short and is_sparse else total_size(text, rows)
    target = reserve(buffer, size)
    if target == 0:
        make_empty(out)
        return
    is_scattered = are_short and (is_sparse or count_ones(runs_of(text, rows)[0]) > 4)
    if is_scattered and _change_short_ascii(out, target, rows, text, mapping):
        return
    copy_spans(out, text, rows)
    out.is_padded = True
    for row in range(CHUNK):
        out.starts[row], target = target, target + out.sizes[row]
    firsts, lasts = runs_of(text, rows)
    while firsts:
        (first, firsts), (last, lasts) = next_row(firsts), next_row(lasts)
        source, end = text.starts[first], text.starts[last] + text.sizes[last]
        if not _change_run(out.starts[first], source, end - source, mapping):
            target = reserve(buffer, size + size // 2)  # two bytes can become three
            if target == 0:
                make_empty(out)
                return
            _change_each_character(out, target, rows, text, mapping)
            return
