"""Routines for window functions, over rows that are sorted by partition and then by their keys.

`order` has the input's row for each *position* in that order. `bounds` has the position at which
each partition starts, and then the number of rows. A frame is the positions from its start up to,
but not including, its end. Unless a routine says otherwise, starts and ends never decrease.
"""

from turbine.native import Address, inline, routine
from turbine.native.bits import choose, count_ones
from turbine.native.memory import bytes_at, words_at


@routine
def group_rows(order: Address, bounds: Address, partitions: Address, rows: int) -> None:
    """Sort rows stably by the numbers of their partitions. Each bound moves to the next one."""
    out, cursors, of_row = words_at(order), words_at(bounds), words_at(partitions)
    for row in range(rows):
        position = cursors[of_row[row]]
        out[position], cursors[of_row[row]] = row, position + 1


@routine
def invert(positions: Address, order: Address, rows: int) -> None:
    """Write the position of each row."""
    out, row_at = words_at(positions), words_at(order)
    for position in range(rows):
        out[row_at[position]] = position


@routine
def gather(target: Address, source: Address, order: Address, rows: int) -> None:
    """Copy each row's word to its position."""
    out, given, row_at = words_at(target), words_at(source), words_at(order)
    for position in range(rows):
        out[position] = given[row_at[position]]


@routine
def scatter(target: Address, source: Address, order: Address, rows: int) -> None:
    """Copy each position's word to its row."""
    out, given, row_at = words_at(target), words_at(source), words_at(order)
    for position in range(rows):
        out[row_at[position]] = given[position]


@routine
def write_ranks(
    ranks: Address, order: Address, bounds: Address, count: int, is_new: Address, is_dense: bool
) -> None:
    """Write each row's rank. `is_new` flags each run of peers, or is 0 if no rows are to tie."""
    out, row_at, edges = words_at(ranks), words_at(order), words_at(bounds)
    for partition in range(count):
        start, rank = edges[partition], 0
        for position in range(start, edges[partition + 1]):
            step = int(bytes_at(is_new)[position] != 0) if is_new else 1
            rank = rank + step if is_dense else choose(step, position - start + 1, rank)
            out[row_at[position]] = rank


@routine
def write_shifted(rows: Address, order: Address, bounds: Address, count: int, offset: int) -> None:
    """Write, for each row, the row that is `offset` positions later in its partition, or -1."""
    out, row_at, edges = words_at(rows), words_at(order), words_at(bounds)
    for partition in range(count):
        start, end = edges[partition], edges[partition + 1]
        for position in range(start, end):
            other = position + offset
            out[row_at[position]] = row_at[other] if start <= other < end else -1


@routine
def write_row_edges(edges: Address, bounds: Address, count: int, offset: int) -> None:
    """Add an offset to each position, but stay within the ends of its partition."""
    out, limits = words_at(edges), words_at(bounds)
    for partition in range(count):
        start, end = limits[partition], limits[partition + 1]
        for position in range(start, end):
            out[position] = max(start, min(position + offset, end))


@routine
def write_range_edges(
    edges: Address, bounds: Address, count: int, keys: Address, wanted: Address, is_end: bool
) -> None:
    """Find where each wanted key belongs in its partition: before equal keys, or for an end, after.

    Each search starts from the last one's answer, and may go either way.
    """
    out, limits, key_at = words_at(edges), words_at(bounds), words_at(keys)
    for partition in range(count):
        start, end = limits[partition], limits[partition + 1]
        found = start
        for position in range(start, end):
            key = words_at(wanted)[position]
            while found < end and _is_before(key_at[found], key, is_end):
                found += 1
            while found > start and not _is_before(key_at[found - 1], key, is_end):
                found -= 1
            out[position] = found


@inline
def _is_before(a: int, b: int, or_equal: bool) -> bool:
    return a <= b if or_equal else a < b


@routine
def keep_least(heaps: Address, size: int, partitions: Address, keys: Address, rows: int) -> None:
    """Keep each partition's least keys in a heap of its own, which has the greatest of them first.

    The heaps start full of the greatest word.
    """
    of_row, key_of = words_at(partitions), words_at(keys)
    for row in range(rows):
        heap, key = words_at(heaps + 8 * size * of_row[row]), key_of[row]
        if key < heap[0]:
            parent, child = 0, 1
            while child < size:
                child += int(child + 1 < size and heap[child + 1] > heap[child])
                if heap[child] <= key:
                    break
                heap[parent] = heap[child]
                parent, child = child, 2 * child + 1
            heap[parent] = key


@routine
def plan_merges(
    targets: Address, sources: Address, starts: Address, ends: Address, count: int, queue: Address
) -> int:
    """List the merges that give the aggregates of some frames, and return how many there are.

    The rows of a frame are a queue that is made of two stacks. Rows join at the *back*, which is
    one group that they are merged into. When a frame starts within the back, each of its rows takes
    in all the later ones, and those become the *front*. A frame is one of them and the back.

    Row `n` is group `n`. `queue` has the position at which the back starts, that at which it ends,
    its group, and the first of `2 * count` empty groups. The results go in the first half of those.
    """
    into, of, state = words_at(targets), words_at(sources), words_at(queue)
    middle, last, back, results = state[0], state[1], state[2], state[3]
    pairs = 0
    for frame in range(count):
        start, end = words_at(starts)[frame], words_at(ends)[frame]
        if start >= last:
            middle, last, back = start, start, results + count + frame
        elif start > middle:
            for row in range(last - 2, start - 1, -1):
                into[pairs], of[pairs] = row, row + 1
                pairs += 1
            middle, back = last, results + count + frame
        for row in range(last, end):
            into[pairs], of[pairs] = back, row
            pairs += 1
        last = end
        if start < middle:
            into[pairs], of[pairs] = results + frame, start
            pairs += 1
        if middle < last:
            into[pairs], of[pairs] = results + frame, back
            pairs += 1
    state[0], state[1], state[2] = middle, last, back
    return pairs


@routine
def find_greatest(
    results: Address, starts: Address, ends: Address, count: int, keys: Address, suffixes: Address
) -> None:
    """Write each frame's greatest key, in the way of `plan_merges`."""
    key_at, front, least = words_at(keys), words_at(suffixes), -1 << 63
    middle, last, back = 0, 0, least
    for frame in range(count):
        start, end = words_at(starts)[frame], words_at(ends)[frame]
        if start > middle:
            back = least
            for position in range(last - 1, start - 1, -1):
                back = front[position] = max(back, key_at[position])
            middle = last = max(start, last)
            back = least
        for position in range(last, end):
            back = max(back, key_at[position])
        last = end
        words_at(results)[frame] = max(back, front[start]) if start < middle else back


@routine
def count_distinct(
    counts: Address, starts: Address, ends: Address, frames: int, values: Address, tally: Address
) -> None:
    """Count the distinct values in each frame. A value is its index in `tally`, which is zeros."""
    value_at, repeats = words_at(values), words_at(tally)
    first = last = distinct = 0
    for frame in range(frames):
        start, end = words_at(starts)[frame], words_at(ends)[frame]
        for position in range(last, end):
            distinct += int(repeats[value_at[position]] == 0)
            repeats[value_at[position]] += 1
        for position in range(first, start):
            repeats[value_at[position]] -= 1
            distinct -= int(repeats[value_at[position]] == 0)
        first, last = start, end
        words_at(counts)[frame] = distinct


@routine
def select_ranks(
    places: Address,
    each: int,
    starts: Address,
    ends: Address,
    frames: int,
    ranks: Address,
    space: Address,
    size: int,
) -> None:
    """Replace `each` places for every frame by the ranks that sorting the frame would put there.

    The frame's ranks, which all differ, are bits in `size` words, and a Fenwick tree counts those
    of each word. `space` is zeros for both, and `size` is a power of two. An empty frame gives 0.
    """
    rank_at, wanted = words_at(ranks), words_at(places)
    bits, tree = words_at(space), words_at(space + 8 * size)
    first = last = 0
    for frame in range(frames):
        start, end = words_at(starts)[frame], words_at(ends)[frame]
        for position in range(last, end):
            _toggle(space, size, rank_at[position], 1)
        for position in range(first, start):
            _toggle(space, size, rank_at[position], -1)
        first, last = start, end
        for index in range(frame * each, (frame + 1) * each):
            place, word, step = wanted[index], 0, size >> 1
            while step:
                before = tree[word + step]
                is_later = int(before <= place)
                place, word = place - before * is_later, word + step * is_later
                step >>= 1
            wanted[index] = 64 * word + _set_bit(bits[word], place) if start < end else 0


@inline
def _toggle(space: Address, size: int, rank: int, change: int) -> None:
    words_at(space)[rank >> 6] ^= 1 << (rank & 63)
    tree, node = words_at(space + 8 * size), (rank >> 6) + 1
    while node < size:
        tree[node] += change
        node += node & -node


@inline
def _set_bit(word: int, place: int) -> int:
    """Return the index of the set bit that has `place` others below it."""
    index, width = 0, 32
    while width:
        below = count_ones((word >> index) & ((1 << width) - 1))
        is_later = int(below <= place)
        place, index = place - below * is_later, index + width * is_later
        width >>= 1
    return index
