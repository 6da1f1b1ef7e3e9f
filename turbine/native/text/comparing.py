"""The routine that compares two chunks of text."""

from turbine.native import Words, inline, memory, routine, simd
from turbine.native.bits import count_ones, low_bits, next_row
from turbine.native.memory import address_of, load_word, words_at
from turbine.native.text import spans
from turbine.native.text.chunks import Spans
from turbine.native.text.columns import CHUNK

IF_LESS, IF_SAME, IF_MORE = 1, 2, 4  # flags for the outcomes of a comparison
FEW_ROWS = 16  # with more candidates than this, a chunk's first eight bytes are compared at once


@inline
def _read_prefixes(out: Words, text: Spans) -> None:
    """Read the first eight bytes of each row as a word, padded with zeros."""
    if simd.words_between(address_of(text.sizes), 0, 7):
        spans.read_words(out, text.starts, text.sizes, 0, 8)
        return
    for row in range(CHUNK):
        out[row] = load_word(text.starts[row])


@inline
def _with_equal_prefixes(rows: int, a: Spans, b: Spans) -> int:
    """Return those of some padded rows, of equal sizes, whose first eight bytes are equal too."""
    found = 0
    while rows:
        row, rows = next_row(rows)
        differences = load_word(a.starts[row]) ^ load_word(b.starts[row])
        found |= ((differences & low_bits(8 * a.sizes[row])) == 0) << row
    return found


@routine
def compare_text(rows: int, a: Spans, b: Spans, outcomes: int) -> int:
    """Return the rows in which comparing `a` with `b` has one of the `outcomes` (`IF_` flags)."""
    a_prefixes, b_prefixes = memory.stack(8 * CHUNK), memory.stack(8 * CHUNK)
    if_less, if_more = -(outcomes & IF_LESS), -(outcomes >> 2)  # each is all ones or all zeros
    needs_order, pending, less = if_less != if_more, rows, -1
    if not needs_order:
        pending &= simd.words_equal(address_of(a.sizes), address_of(b.sizes))
    if count_ones(pending) > FEW_ROWS:
        _read_prefixes(words_at(a_prefixes), a)
        _read_prefixes(words_at(b_prefixes), b)
        pending &= simd.words_equal(a_prefixes, b_prefixes)
        less = simd.words_below(a_prefixes, b_prefixes)
    elif not needs_order and a.is_padded and b.is_padded:
        pending = _with_equal_prefixes(pending, a, b)
    result = ~pending & ((less & if_less) | (~less & if_more))
    while pending:
        row, pending = next_row(pending)
        order = spans.compare(a.starts[row], a.sizes[row], b.starts[row], b.sizes[row])
        result |= ((outcomes >> (1 + max(-1, min(order, 1)))) & 1) << row
    return result
