"""Decodes the plain and dictionary pages of a Parquet column that is not nested.

These routines are a fast path. They decline any other encoding, and anything that is malformed.
"""

from turbine.native import Address, Struct, Words, inline, memory, routine
from turbine.native.bits import low_bits, shift_right, unlikely
from turbine.native.files import snappy
from turbine.native.memory import byte_at, bytes_at, int32s_at, load_word, words_at

SLACK = snappy.SLACK  # the bytes that every buffer has past its end

_DATA_PAGE, _DICTIONARY_PAGE, _DATA_PAGE_V2 = 0, 2, 3
_PLAIN, _PLAIN_DICTIONARY, _RLE, _RLE_DICTIONARY = 0, 2, 3, 8
_TRUE, _FALSE, _I16, _I64, _BINARY, _STRUCT = 1, 2, 4, 6, 8, 12  # Thrift's types
_FIELDS = 16  # the room for the fields of one struct of a header
_MAX_DEPTH = 3


class Page(Struct):
    """A page that is to be decoded."""

    is_dictionary: bool  # whether it is the dictionary itself
    has_indices: bool  # whether its values are positions in the dictionary
    first_row: int
    count: int  # of its rows, or of a dictionary's entries
    levels: Address  # the definition levels, or 0 if they begin the body
    levels_size: int
    stored: Address  # the body, as it is in the file
    stored_size: int
    is_compressed: bool
    body: Address  # the body once it is decompressed, or 0 until then
    size: int


class ColumnChunk(Struct):
    """One column of a row group, and the buffers to decode it into."""

    data: Address
    size: int
    rows: int
    width: int  # the bytes in a value, which are 4 or 8, or else 0 for text
    is_optional: bool
    is_compressed: bool
    wanted: Address = 0  # the sorted numbers of the only rows that matter, or 0 if all do
    wanted_count: int = 0
    # What `list_pages` finds.
    pages: Address = 0
    page_count: int = 0
    body_bytes: int = 0
    most_entries: int = 0  # of text: those of the dictionary, and the values of the plain pages
    # What `decode_pages` writes. A row of text has the 32-bit number of its entry as its value.
    bodies: Address = 0
    values: Address = 0
    is_valid: Address = 0  # a byte for each row
    nulls: int = 0
    entry_starts: Address = 0
    entry_sizes: Address = 0
    entry_count: int = 0
    dictionary: Address = 0
    dictionary_count: int = 0


@inline
def _varint(at: Address) -> tuple[int, Address]:
    """Return a number of up to ten bytes, and the address after it."""
    value, shift, more = 0, 0, 128
    while more and shift < 64:
        more = byte_at(at) & 128
        value |= (byte_at(at) & 127) << shift
        at, shift = at + 1, shift + 7
    return value, at


@routine
def _read_header(fields: Words, at: Address, end: Address) -> int:
    """Read a page's header, and return the address after it, or 0 to decline.

    Its numbers are stored by their field ids, and those of its inner struct `_FIELDS` further on.
    """
    memory.fill(memory.address_of(fields), 255, 16 * _FIELDS)
    ids, depth = words_at(memory.stack(8 * (_MAX_DEPTH + 1))), 0
    ids[0] = 0
    while at < end:
        kind, step = byte_at(at) & 15, byte_at(at) >> 4
        at += 1
        if kind == 0 and depth == 0:
            return at
        if kind == 0:
            depth -= 1
            continue
        ids[depth] = ids[depth] + step
        value = int(kind == _TRUE)
        if step == 0 or (kind == _STRUCT and depth == _MAX_DEPTH):
            return 0
        if kind == _STRUCT:
            depth += 1
            ids[depth] = 0
            continue
        if kind == _BINARY:
            value, at = _varint(at)
            if value < 0 or value > end - at:
                return 0
            at += value
        elif _I16 <= kind <= _I64:
            value, at = _varint(at)
            value = shift_right(value, 1) ^ -(value & 1)
        elif kind > _FALSE:
            return 0
        if depth < 2 and ids[depth] < _FIELDS:
            fields[depth * _FIELDS + ids[depth]] = value
    return 0


@inline
def _describe(page: Page, fields: Words, chunk: ColumnChunk, at: Address) -> bool:
    """Fill in a page from its header, and return whether it is of a kind that can be decoded."""
    kind, encoding, levels_size = fields[1], fields[_FIELDS + 2], 0
    page.is_dictionary, page.count = kind == _DICTIONARY_PAGE, fields[_FIELDS + 1]
    page.levels, page.is_compressed = 0, chunk.is_compressed
    is_known = kind == _DICTIONARY_PAGE
    if kind == _DATA_PAGE:
        is_known = fields[_FIELDS + 3] == _RLE or not chunk.is_optional
    elif kind == _DATA_PAGE_V2:
        encoding, levels_size = fields[_FIELDS + 4], fields[_FIELDS + 5]
        page.levels = at
        page.is_compressed = chunk.is_compressed and fields[_FIELDS + 7] != 0
        is_known = fields[_FIELDS + 6] == 0
    page.has_indices = (encoding == _PLAIN_DICTIONARY) | (encoding == _RLE_DICTIONARY)
    page.levels_size, page.stored, page.body = levels_size, at + levels_size, 0
    page.stored_size, page.size = fields[3] - levels_size, fields[2] - levels_size
    if min(min(levels_size, page.count), min(page.stored_size, page.size)) < 0:
        return False
    if (fields[2] | fields[3]) >> 31 or (page.is_dictionary and page.count > page.size >> 2):
        return False
    if not page.is_compressed:
        page.body = page.stored
        is_known = is_known and page.size == page.stored_size
    return is_known and (page.has_indices or encoding == _PLAIN)


@routine
def list_pages(chunk: ColumnChunk, room: int) -> bool:
    """Find the pages that hold the wanted rows. Return False to decline the chunk."""
    fields, wanted = words_at(memory.stack(16 * _FIELDS)), words_at(chunk.wanted)
    at, end = chunk.data, chunk.data + chunk.size
    row, next_wanted = 0, 0
    while row < chunk.rows:
        is_first = at == chunk.data
        at = _read_header(fields, at, end)
        if at == 0 or chunk.page_count == room or fields[3] > end - at:
            return False
        page = Page.at(chunk.pages, chunk.page_count)
        if not _describe(page, fields, chunk, at):
            return False
        at, page.first_row, is_wanted = at + fields[3], row, True
        if page.is_dictionary:
            if not is_first:
                return False
        elif page.count > chunk.rows - row:
            return False
        else:
            row, passed = row + page.count, next_wanted
            while next_wanted < chunk.wanted_count and wanted[next_wanted] < row:
                next_wanted += 1
            is_wanted = chunk.wanted == 0 or next_wanted > passed
        if is_wanted:
            chunk.page_count += 1
            chunk.body_bytes += page.size if page.is_compressed else 0
            chunk.most_entries += page.count if page.is_dictionary or not page.has_indices else 0
    return True


@routine
def _read_levels(flags: Address, count: int, at: Address, end: Address) -> int:
    """Write whether each row has a value. Return how many have, or -1 to decline."""
    done, present = 0, 0
    while done < count:
        if at >= end:
            return -1
        header, at = _varint(at)
        if header < 2 or header >> 32 or (header >> 1 if header & 1 else 1) > end - at:
            return -1
        if header & 1:
            run = min(8 * (header >> 1), count - done)
            for index in range(run):
                bit = (byte_at(at + (index >> 3)) >> (index & 7)) & 1
                bytes_at(flags)[done + index] = bit
                present += bit
            at += header >> 1
        else:
            run, bit = min(header >> 1, count - done), byte_at(at)
            if bit > 1:
                return -1
            memory.fill(flags + done, bit, run)
            at, present = at + 1, present + bit * run
        done += run
    return present


@inline
def _put(out: Address, place: int, dictionary: Address, index: int, width: int) -> None:
    if width == 8:
        words_at(out)[place] = load_word(dictionary + 8 * index)
    elif width == 4:
        int32s_at(out)[place] = load_word(dictionary + 4 * index)
    else:
        int32s_at(out)[place] = index


@inline
def _read_indices(
    chunk: ColumnChunk, out: Address, count: int, at: Address, end: Address, width: int
) -> bool:
    """Write the dictionary's entry for each index in a page's runs, or for text the index."""
    bits, dictionary, last = byte_at(at), chunk.dictionary, chunk.dictionary_count - 1
    at, done, greatest, mask = at + 1, 0, 0, low_bits(bits)
    while done < count:
        if at >= end or bits > 32 or last < 0:
            return False
        header, at = _varint(at)
        if header < 2 or header >> 32:
            return False
        if header & 1:
            run = min(8 * (header >> 1), count - done)
            if (run * bits + 7) >> 3 > end - at:
                return False
            # This writes whole groups of eight. What pads the last is only kept within bounds.
            for first in range(done, done + run, 8):
                for lane in range(8):
                    bit = lane * bits
                    index = shift_right(load_word(at + (bit >> 3)), bit & 7) & mask
                    if unlikely(int(index > last)):
                        greatest, index = index if first + lane < count else greatest, 0
                    _put(out, first + lane, dictionary, index, width)
                at += bits
        else:
            run, index = min(header >> 1, count - done), load_word(at) & low_bits((bits + 7) & ~7)
            at += (bits + 7) >> 3
            if index > last or at > end:
                return False
            _put(out, done, dictionary, index, width)
            _repeat_first(out, done, run, width)
        done += run
    return greatest == 0


@inline
def _repeat_first(out: Address, first: int, count: int, width: int) -> None:
    """Fill a run with its first value, a line at a time, so up to a line past its end."""
    size = 8 if width == 8 else 4
    start = out + size * first
    word = load_word(start) if width == 8 else int32s_at(start)[0] & 0xFFFFFFFF
    word |= 0 if width == 8 else word << 32
    for line in range(start, start + size * count, 64):
        for offset in range(0, 64, 8):
            memory.store_word(line + offset, word)


@routine
def _read_texts(chunk: ColumnChunk, count: int, at: Address, end: Address) -> bool:
    """Add texts that each follow their length to the chunk's entries."""
    starts, sizes, first = (
        words_at(chunk.entry_starts),
        words_at(chunk.entry_sizes),
        chunk.entry_count,
    )
    for entry in range(first, first + count):
        size = load_word(at) & 0xFFFFFFFF
        starts[entry], sizes[entry] = at + 4, size
        at += 4 + size
        if at > end:
            return False
    chunk.entry_count += count
    return True


@inline
def _spread(values: Words, flags: Address, rows: int, present: int) -> None:
    """Move the values of a page to the rows that are not null, and give the others zero."""
    for row in range(rows - 1, -1, -1):
        is_valid = byte_at(flags + row)
        present -= is_valid
        values[row] = values[present] & -is_valid


@routine
def _decode_values(chunk: ColumnChunk, page: Page) -> bool:
    at, end, width, present = page.body, page.body + page.size, chunk.width, page.count
    out = chunk.values + (width if width else 4) * page.first_row
    flags = chunk.is_valid + page.first_row
    if chunk.is_optional:
        levels, size = page.levels, page.levels_size
        if levels == 0:
            levels, size = at + 4, load_word(at) & 0xFFFFFFFF
            at += 4 + size
        present = _read_levels(flags, page.count, levels, levels + size) if at <= end else -1
        if present < 0:
            return False
    if page.has_indices and width == 8:
        is_sound = _read_indices(chunk, out, present, at, end, 8)
    elif page.has_indices and width == 4:
        is_sound = _read_indices(chunk, out, present, at, end, 4)
    elif page.has_indices:
        is_sound = _read_indices(chunk, out, present, at, end, 0)
    elif width:
        is_sound = width * present <= end - at
        memory.copy(out, at, width * present if is_sound else 0)
    else:
        first = chunk.entry_count
        for index in range(present):
            int32s_at(out)[index] = first + index
        is_sound = _read_texts(chunk, present, at, end)
    chunk.nulls += page.count - present
    if present < page.count and width == 8:
        _spread(words_at(out), flags, page.count, present)
    elif present < page.count:
        _spread(int32s_at(out), flags, page.count, present)
    return is_sound


@routine
def decode_pages(chunk: ColumnChunk) -> bool:
    """Decode the listed pages, of which any with no body yet has Snappy's compression."""
    free, is_indexed = chunk.bodies, False
    for number in range(chunk.page_count):
        page = Page.at(chunk.pages, number)
        is_indexed |= page.has_indices and not page.is_dictionary
    for number in range(chunk.page_count):
        page = Page.at(chunk.pages, number)
        if page.is_dictionary and not is_indexed:
            continue
        if page.body == 0:
            if page.size and not snappy.decompress(free, page.size, page.stored, page.stored_size):
                return False
            page.body = free
            # Only a dictionary and text are read later, so other pages share space that is cached.
            free += page.size if page.is_dictionary or chunk.width == 0 else 0
        if page.is_dictionary:
            chunk.dictionary, chunk.dictionary_count = page.body, page.count
            is_sound = chunk.width * page.count <= page.size
            if chunk.width == 0:
                is_sound = _read_texts(chunk, page.count, page.body, page.body + page.size)
        else:
            is_sound = _decode_values(chunk, page)
        if not is_sound:
            return False
    return True
