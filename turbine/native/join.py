"""The routines that pair a join's rows, where a key may have several. Row numbers have 32 bits."""

from turbine.native import memory
from turbine.native.memory import bytes_at, int32s_at, words_at
from turbine.native.routines import inline, routine
from turbine.native.structs import Address, Struct

# What `keep_pairs` writes for a left row: its pairs; those or else one with no right row; the same,
# but at most one; one if it has any; one if it has none.
INNER, OUTER, SINGLE, SEMI, ANTI = range(5)
NO_ROW = -1

_AHEAD = 8  # rows between a prefetch and the read that it serves


class RowLists(Struct):
    """The right rows of each key, which is known by the first row that has it."""

    starts: Address  # where each row's list starts in `rows`, and so where the one before it ends
    rows: Address


class Pairs(Struct):
    """Pairs of a left and a right row, in the order of the left ones."""

    left: Address
    right: Address
    capacity: int
    count: int = 0


@routine
def list_rows(lists: RowLists, firsts: Address, count: int) -> int:
    """Sort rows by the first row with their key, and return the most that any key has.

    `lists.starts` must hold `count + 2` zeros.
    """
    starts, rows, keys, most = (
        int32s_at(lists.starts),
        int32s_at(lists.rows),
        int32s_at(firsts),
        0,
    )
    for row in range(count):
        starts[keys[row] + 2] += keys[row] != NO_ROW
    for key in range(2, count + 2):
        most = max(most, starts[key] + 0)
        starts[key] += starts[key - 1]
    for row in range(count):
        if keys[row] != NO_ROW:
            rows[starts[keys[row] + 1]] = row
            starts[keys[row] + 1] += 1
    return most


@inline
def _is_set(bitmap: Address, bit: int) -> bool:
    return bitmap == 0 or (bytes_at(bitmap)[bit >> 3] >> (bit & 7)) & 1 != 0


@routine
def pair_rows(
    out: Pairs, lists: RowLists, firsts: Address, found: Address, start: int, stop: int, most: int
) -> int:
    """Pair left rows with up to `most` matches each, and return the row that had no more room.

    `firsts` has a word for each left row, with its key's first right row if its bit is `found`.
    """
    left, right, keys = int32s_at(out.left), int32s_at(out.right), words_at(firsts)
    starts, rows, count, row = int32s_at(lists.starts), int32s_at(lists.rows), 0, start
    while row < stop:
        if row + 2 * _AHEAD < stop:
            memory.prefetch(lists.starts + 4 * keys[row + 2 * _AHEAD])
            if _is_set(found, row + _AHEAD):
                memory.prefetch(lists.rows + 4 * starts[keys[row + _AHEAD]])
        if _is_set(found, row):
            first = starts[keys[row]]
            size = min(starts[keys[row] + 1] - first, most)
            if count + size > out.capacity:
                break
            for match in range(size):
                left[count + match], right[count + match] = row, rows[first + match]
            count += size
        row += 1
    out.count = count
    return row


@routine
def keep_pairs(out: Pairs, pairs: Pairs, passes: Address, start: int, stop: int, kind: int) -> int:
    """Write what a kind of join gives for some left rows, from the pairs whose bit `passes`.

    Return `NO_ROW`, or for `SINGLE` the first row that has a second match.
    """
    left, right = int32s_at(pairs.left), int32s_at(pairs.right)
    out_left, out_right, count, pair = int32s_at(out.left), int32s_at(out.right), 0, 0
    for row in range(start, stop):
        before = count
        while pair < pairs.count and left[pair] == row:
            out_left[count], out_right[count] = row, right[pair]
            count += _is_set(passes, pair)
            pair += 1
        if kind == SINGLE and count > before + 1:
            return row
        is_unmatched = count == before
        if kind >= SEMI:
            count = before
        out_left[count], out_right[count] = row, NO_ROW
        count += (kind != INNER) & (is_unmatched != (kind == SEMI))
    out.count = count
    return NO_ROW
