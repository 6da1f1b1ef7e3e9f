"""Checks the order of JSON's tokens in 64 lines at once, given a mask for each kind of byte.

A *line* is 64 bytes, and each of its masks is a word. A document's last line is never full, so
nothing carries over from it to the next document's first.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, TypeAlias

from turbine.native import Struct, Words, inline, routine, simd
from turbine.native.bits import shift_right
from turbine.native.masks import bits_as_lanes, lanes_as_bits
from turbine.native.memory import address_of, constant_words
from turbine.native.routines import intrinsic

if TYPE_CHECKING:
    from llvmlite.ir import Value

    from turbine.native.emitter import Emitter

LINES = 64  # in a block
Masks: TypeAlias = Annotated[Words, LINES]

_LAST_BIT = -(2**63)
_nothing = constant_words([0] * LINES)


class Block(Struct):
    """The masks of some lines."""

    rows: Masks  # not a mask, but the row that each line is from
    roots: Masks  # the first byte of a document
    quotes: Masks  # those that are not escaped
    strings: Masks  # each with its first quote, but not its last
    outside: Masks  # the bytes of a document that are in no string
    in_object: Masks  # the bytes whose innermost container is an object
    openers: Masks
    closers: Masks
    # These also mark bytes that are not `outside`.
    commas: Masks
    colons: Masks
    spaces: Masks
    digits: Masks
    zeros: Masks
    points: Masks
    signs: Masks
    backslashes: Masks


class Findings(Struct):
    """What checking a block gives, and the masks that it makes on the way."""

    errors: Masks
    odd: Masks  # some byte of each scalar that is not plainly a number
    entries: Masks  # as in `Outline`
    irregular: Masks  # likewise, but for numbers that are `odd`
    scalars: Masks  # the bytes of numbers and words
    keys: Masks
    in_strings: Masks
    after_scalar: Masks
    after_fraction: Masks
    after_comma: Masks
    after_opener: Masks
    after_colon: Masks
    key_ends: Masks
    after_key: Masks
    carries: Annotated[Words, 8]  # into the next block, for each call of `_follow`


@intrinsic
def _add_through(code: Emitter, out: Value, marks: Value, skipped: Value, carry: Value) -> Value:
    """Add each mark to the run of `skipped` bits after it, across a block. Return the carry."""
    shape = code.vector(code.i64, LINES)
    marked, runs = code.load_at(marks, shape), code.load_at(skipped, shape)
    addend = code.or_(marked, runs)
    total = code.add(marked, addend)
    # Which lines take a carry is the same kind of sum, with a bit for each line.
    tops = code.or_(marked, code.and_(runs, code.not_(total)))
    gives = lanes_as_bits(code, code.icmp_signed("<", tops, shape(None)))
    passes = lanes_as_bits(code, code.icmp_signed("==", runs, shape([-1] * LINES)))
    sums = code.add(code.add(gives, code.or_(gives, passes)), carry)
    takes = bits_as_lanes(code, code.xor(sums, passes), 64)
    code.store_at(out, code.and_(code.sub(total, code.sext(takes, shape)), code.not_(runs)))
    return code.lshr(code.or_(gives, code.and_(passes, code.not_(sums))), code.i64(63))


@routine
def _follow(out: Words, marks: Words, skipped: Words, carry: int) -> int:
    """Mark the first byte after each mark that is not `skipped`. No byte may be in both masks.

    `carry` is 1 if such a byte is yet to come, as passed from one block and returned for the next.
    """
    return _add_through(address_of(out), address_of(marks), address_of(skipped), carry)


@inline
def _mark_numbers(block: Block, found: Findings, line: int, firsts: int) -> tuple[int, int]:
    """Return a line's `odd` bytes, and a byte of each of its fractions and of each `-0`."""
    scalars, digits, points = found.scalars[line], block.digits[line], block.points[line]
    signs, before_digit = block.signs[line] & firsts, shift_right(digits, 1)
    leading_zeros = block.zeros[line] & (firsts | (signs << 1)) & scalars
    odd = scalars & ~(digits | ((signs | (points & ~firsts)) & before_digit))
    odd |= (leading_zeros & (before_digit | _LAST_BIT)) | (found.after_fraction[line] & points)
    return odd, points | (leading_zeros & ~firsts)


@routine
def check_block(block: Block, found: Findings) -> None:
    """Check a block that follows the last one, or that is the first if the carries are zero."""
    for line in range(LINES):
        outside = block.outside[line]
        commas, colons = block.commas[line] & outside, block.colons[line] & outside
        spaces, brackets = block.spaces[line] & outside, block.openers[line] | block.closers[line]
        block.commas[line], block.colons[line], block.spaces[line] = commas, colons, spaces
        block.digits[line] &= outside
        block.points[line] &= outside
        found.scalars[line] = outside & ~(commas | colons | spaces | brackets)
        found.in_strings[line] = block.strings[line] & ~block.quotes[line]
    carries = found.carries
    carries[0] = _follow(found.after_scalar, found.scalars, _nothing(), carries[0])
    carries[1] = _follow(found.after_fraction, block.points, block.digits, carries[1])
    carries[2] = _follow(found.after_comma, block.commas, block.spaces, carries[2])
    carries[3] = _follow(found.after_opener, block.openers, block.spaces, carries[3])
    carries[4] = _follow(found.after_colon, block.colons, block.spaces, carries[4])
    for line in range(LINES):
        firsts = found.scalars[line] & ~found.after_scalar[line]
        found.odd[line], fractions = _mark_numbers(block, found, line, firsts)
        found.irregular[line] = fractions | block.spaces[line] | block.backslashes[line]
        entries = found.after_comma[line] | (found.after_opener[line] & ~block.closers[line])
        found.entries[line] = entries | block.openers[line]
        found.keys[line] = entries & block.in_object[line]
        # Keys and values start exactly where one is wanted, so any other token follows one.
        starts = (block.quotes[line] & block.strings[line]) | firsts | block.openers[line]
        found.errors[line] = starts ^ (entries | found.after_colon[line] | block.roots[line])
    carries[5] = _follow(found.key_ends, found.keys, found.in_strings, carries[5])
    carries[6] = _follow(found.after_key, found.key_ends, block.spaces, carries[6])
    for line in range(LINES):  # a key is a string, and the colons are the tokens that follow keys
        misplaced = found.after_key[line] ^ block.colons[line]
        found.errors[line] |= misplaced | (found.keys[line] & ~block.quotes[line])


@inline
def lines_with(masks: Words) -> int:
    """Mark the lines of a block in which a mask has any byte."""
    return ~simd.words_between(address_of(masks), 0, 0)
