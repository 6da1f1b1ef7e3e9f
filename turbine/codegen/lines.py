"""Intrinsics on a line of 64 bytes, or of 64 words. A test gives a mask, with a bit for each."""

from typing import Any

from llvmlite import ir

from turbine.codegen.lanes import call
from turbine.codegen.memory import on_words

LINE = 64
PAGE = 4096  # or a multiple of it
_MOST_READABLE = 2 * LINE

_WORD, _BYTE, _INDEX = ir.IntType(64), ir.IntType(8), ir.IntType(32)
_BYTES, _WORDS = ir.VectorType(_BYTE, LINE), ir.VectorType(_WORD, LINE)


def _load(builder: ir.IRBuilder, address: ir.Value, shape: ir.Type = _BYTES) -> ir.Value:
    return builder.load(builder.inttoptr(address, shape.as_pointer()), align=1)


def _store(builder: ir.IRBuilder, address: ir.Value, line: ir.Value) -> None:
    builder.store(line, builder.inttoptr(address, line.type.as_pointer()), align=1)


def _spread(builder: ir.IRBuilder, word: ir.Value, shape: Any = _BYTES) -> ir.Value:
    first = builder.insert_element(shape(None), builder.trunc(word, shape.element), _INDEX(0))
    return builder.shuffle_vector(first, shape(None), ir.VectorType(_INDEX, LINE)(None))


def _mask(builder: ir.IRBuilder, test: str, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.bitcast(builder.icmp_unsigned(test, a, b), _WORD)


@on_words
def readable(builder: ir.IRBuilder, start: ir.Value, size: ir.Value, width: ir.Value) -> ir.Value:
    """Where `width` bytes, at most two lines, can be read that begin with the `size` at `start`.

    Buffers have no padding, but reading past one is harmless within its page. So this is `start`
    itself, or else a copy that lasts until the calling function returns or calls this again.
    """
    with builder.goto_entry_block():
        space = builder.alloca(ir.ArrayType(_BYTE, _MOST_READABLE))
        space.align = LINE
    spare = builder.ptrtoint(space, _WORD)
    start = builder.select(builder.icmp_signed(">", size, _WORD(0)), start, spare)
    reach = builder.add(builder.and_(start, _WORD(PAGE - 1)), width)
    before = builder.block
    with builder.if_then(builder.icmp_unsigned(">", reach, _WORD(PAGE)), likely=False):
        is_short = builder.icmp_unsigned("<", size, width)
        source = builder.inttoptr(start, _BYTE.as_pointer())
        count = builder.select(is_short, size, _WORD(0))
        call(builder, "memcpy", source.type, builder.bitcast(space, source.type), source, count)
        moved, after = builder.select(is_short, spare, start), builder.block
    place = builder.phi(_WORD)
    place.add_incoming(start, before)
    place.add_incoming(moved, after)
    return place


@on_words
def bytes_like(builder: ir.IRBuilder, at: ir.Value, byte: ir.Value, ignored: ir.Value) -> ir.Value:
    """The bytes that equal one, once the `ignored` bits are set."""
    line = builder.or_(_load(builder, at), _spread(builder, ignored))
    return _mask(builder, "==", line, _spread(builder, byte))


@on_words
def lines_differ(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, *ignored: ir.Value) -> ir.Value:
    """Where two lines differ. A third holds bits to set in the first."""
    line = _load(builder, a)
    for bits in ignored:
        line = builder.or_(line, _load(builder, bits))
    return _mask(builder, "!=", line, _load(builder, b))


@on_words
def bytes_from(builder: ir.IRBuilder, at: ir.Value, low: ir.Value, count: ir.Value) -> ir.Value:
    """The bytes that are among the `count` values from `low`."""
    above = builder.sub(_load(builder, at), _spread(builder, low))
    return _mask(builder, "<", above, _spread(builder, count))


@on_words
def bytes_outside(builder: ir.IRBuilder, at: ir.Value, lows: ir.Value, spans: ir.Value) -> ir.Value:
    """The bytes that are not from `low` to `low + span`, by a line of each."""
    above = builder.sub(_load(builder, at), _load(builder, lows))
    return _mask(builder, ">", above, _load(builder, spans))


@on_words
def words_between(builder: ir.IRBuilder, at: ir.Value, low: ir.Value, high: ir.Value) -> ir.Value:
    above = builder.sub(_load(builder, at, _WORDS), _spread(builder, low, _WORDS))
    return _mask(builder, "<=", above, _spread(builder, builder.sub(high, low), _WORDS))


@on_words
def words_equal(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, *addends: ir.Value) -> ir.Value:
    """Where the words of one line equal those of another, or of the sum of several."""
    total = _load(builder, b, _WORDS)
    for addend in addends:
        total = builder.add(total, _load(builder, addend, _WORDS))
    return _mask(builder, "==", _load(builder, a, _WORDS), total)


@on_words
def words_below(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    """Where the bytes in a word of one line sort before those of the other."""
    swapped = (
        call(builder, "llvm.bswap.v64i64", _WORDS, _load(builder, at, _WORDS)) for at in (a, b)
    )
    return _mask(builder, "<", *swapped)


@on_words
def copy_line(builder: ir.IRBuilder, target: ir.Value, source: ir.Value) -> None:
    _store(builder, target, _load(builder, source))


@on_words
def copy_recased(
    builder: ir.IRBuilder, target: ir.Value, source: ir.Value, first_letter: ir.Value
) -> ir.Value:
    """Copy a line, with the 26 letters from one in the other case. Marks UTF-8's leading bytes."""
    line = _load(builder, source)
    above = builder.sub(line, _spread(builder, first_letter))
    is_letter = builder.icmp_unsigned("<", above, _BYTES([26] * LINE))
    _store(builder, target, builder.select(is_letter, builder.xor(line, _BYTES([32] * LINE)), line))
    return _mask(builder, ">=", line, _BYTES([0xC0] * LINE))


@on_words
def copy_padded(
    builder: ir.IRBuilder, target: ir.Value, source: ir.Value, size: ir.Value, marker: ir.Value
) -> None:
    """A line of `size` bytes, a marker and then zeros. A size of -1 makes it all zeros."""
    places, end = _BYTES(list(range(LINE))), _spread(builder, size)
    is_end = builder.icmp_signed("==", places, end)
    padding = builder.select(is_end, _spread(builder, marker), _BYTES(None))
    is_text = builder.icmp_signed("<", places, end)
    _store(builder, target, builder.select(is_text, _load(builder, source), padding))
