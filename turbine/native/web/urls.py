"""Routines that find the parts of URLs, by the grammar of RFC 3986.

A part is a span of its URL. Only a scheme or a host that is not in lower case is copied.
"""

from collections.abc import Callable

from turbine.native import Address, inline, memory, routine, simd
from turbine.native.bits import choose, low_bits, next_row, shift_right, trailing_zeros, unlikely
from turbine.native.encodings.alphabets import DIGITS, LETTERS, UPPER_CASE, all_but, marker
from turbine.native.encodings.escapes import mark_form_escapes, read_form_text
from turbine.native.memory import byte_at, bytes_at, load_word
from turbine.native.simd import LINE, readable
from turbine.native.text import spans
from turbine.native.text.buffers import TextBuffer, reserve
from turbine.native.text.casing import CaseMapping, write_recased
from turbine.native.text.chunks import Numbers, Spans, copy_spans, runs_of, total_size
from turbine.native.web.addresses import read_ipv6

_COLON, _SLASH, _OPEN, _DOT, _EQUALS = b":/[.="
_TAB, _NEWLINE, _RETURN, _SPACE, _ZERO, _SMALL_A, _SMALL_V = b"\t\n\r 0av"
_MAY_HAVE_CASE = UPPER_CASE + bytes(range(128, 256))
_HTTP, _HTTPS = (int.from_bytes(word, "little") for word in (b"http://", b"https://"))
LAST_PORT = 65_535

_mark_blanks = marker(range(_SPACE + 1))
_mark_cased = marker(_MAY_HAVE_CASE)
_mark_scheme_ends = marker(all_but(LETTERS + DIGITS + b"+-."))
_mark_authority_ends = marker(b"/?#")
_mark_plain_host_ends = marker(b"/?#:@[]" + _MAY_HAVE_CASE)
_mark_host_ends = marker(b":[]")
_mark_path_ends = marker(b"?#")
_mark_name_ends = marker(b"=&")
_mark_hex_ends = marker(all_but(DIGITS + b"abcdefABCDEF"))
_mark_at, _mark_close, _mark_hash = marker(b"@"), marker(b"]"), marker(b"#")
_mark_percent, _mark_ampersand = marker(b"%"), marker(b"&")


@inline
def _find(mark: Callable[[Address], int], start: Address, end: Address) -> Address:
    """Return the address of the first marked byte in a range, or else its end."""
    while True:
        offset = min(trailing_zeros(mark(readable(start, end - start, LINE))), end - start)
        if offset < LINE:
            return start + offset
        start += LINE


@inline
def _byte_before(end: Address, at: Address) -> int:
    """Return the byte at an address, or -1 if that is not before `end`."""
    return byte_at(at) if at < end else -1


@inline
def _has_blanks(text: Spans, rows: int) -> bool:
    firsts, lasts = runs_of(text, rows)
    blanks = 0
    while firsts:
        (first, firsts), (last, lasts) = next_row(firsts), next_row(lasts)
        start, end = text.starts[first], text.starts[last] + text.sizes[last]
        while start + LINE < end:
            spans.read_line_ahead(start)
            blanks, start = blanks | _mark_blanks(start), start + LINE
        blanks |= _mark_blanks(readable(start, end - start, LINE)) & low_bits(end - start)
    return blanks != 0


@routine
def clean(out: Spans, buffer: TextBuffer, rows: int, text: Spans) -> None:
    """Drop spaces and control characters from the start, and tabs and line breaks anywhere."""
    copy_spans(out, text, rows)
    target = reserve(buffer, total_size(text, rows)) if _has_blanks(text, rows) else 0
    while rows and target:
        row, rows = next_row(rows)
        start, end = text.starts[row], text.starts[row] + text.sizes[row]
        while start < end and byte_at(start) <= _SPACE:
            start += 1
        if spans.count_bytes(start, end, _TAB, _RETURN + 1 - _TAB):
            copy = target
            for at in range(start, end):
                bytes_at(target)[0] = byte = byte_at(at)
                target += (byte != _TAB) & (byte != _NEWLINE) & (byte != _RETURN)
            start, end = copy, target
        out.starts[row], out.sizes[row] = start, end - start


@inline
def _usual_scheme(start: Address, end: Address) -> int:
    """Return the size of the scheme if the text starts with http:// or https://, and else 0."""
    word = load_word(start) if start + 8 <= end else 0
    return 5 * (word == _HTTPS) + 4 * (word & low_bits(56) == _HTTP)


@inline
def _after_scheme(start: Address, end: Address) -> Address:
    """Return the address after a scheme and its colon, or `start` if there is none."""
    size = _usual_scheme(start, end)
    if size:
        return start + size + 1
    stop = _find(_mark_scheme_ends, start, end)
    has_scheme = _byte_before(end, stop) == _COLON and 0 <= (byte_at(start) | 32) - _SMALL_A < 26
    return stop + 1 if has_scheme else start


@inline
def _starts_authority(start: Address, end: Address) -> bool:
    return start + 2 <= end and byte_at(start) == _SLASH and byte_at(start + 1) == _SLASH


@inline
def _is_ip_literal(start: Address, end: Address) -> bool:
    """Return whether some text may stand in brackets: IPv6, or a future version such as `v7.x`."""
    if _byte_before(end, start) != _SMALL_V:
        return read_ipv6(start, end - start)[2] != 0
    stop = _find(_mark_hex_ends, start + 1, end)
    return start + 1 < stop < end - 1 and byte_at(stop) == _DOT


@routine
def _host_and_port(start: Address, end: Address) -> tuple[int, int, int, int]:
    """Return the start and end of the host, and of the port, of the authority at `start`.

    Both are empty if the host has brackets that are not round an address.
    """
    end = _find(_mark_authority_ends, start, end)
    at_sign = _find(_mark_at, start, end)
    while at_sign < end:
        start, at_sign = at_sign + 1, _find(_mark_at, at_sign + 1, end)
    stop = _find(_mark_host_ends, start, end)
    if stop == end or byte_at(stop) == _COLON:
        return start, stop, min(stop + 1, end), end
    stop = _find(_mark_close, start, end)
    is_closed = stop + 1 == end or _byte_before(end, stop + 1) == _COLON
    if byte_at(start) == _OPEN and is_closed and _is_ip_literal(start + 1, stop):
        return start + 1, stop, min(stop + 2, end), end
    return end, end, end, end


@routine
def _lower_case(out: Spans, buffer: TextBuffer, rows: int, lower: CaseMapping) -> None:
    """Replace some spans with copies that are in lower case as far as any percent sign."""
    target = reserve(buffer, 2 * total_size(out, rows))  # two bytes can become three
    while rows and target:
        row, rows = next_row(rows)
        start, end = out.starts[row], out.starts[row] + out.sizes[row]
        zone, out.starts[row] = _find(_mark_percent, start, end), target
        target = spans.append(write_recased(target, start, zone, lower), zone, end - zone)
        out.sizes[row] = target - out.starts[row]


@routine
def scheme(out: Spans, buffer: TextBuffer, rows: int, urls: Spans, lower: CaseMapping) -> None:
    copy_spans(out, urls, 0)
    cased = 0
    while rows:
        row, rows = next_row(rows)
        start, end = urls.starts[row], urls.starts[row] + urls.sizes[row]
        out.sizes[row] = _usual_scheme(start, end)
        if out.sizes[row] == 0:
            end = max(start, _after_scheme(start, end) - 1)
            out.sizes[row] = end - start
            cased |= (_find(_mark_cased, start, end) < end) << row
    if cased:
        _lower_case(out, buffer, cased, lower)


@routine
def host(out: Spans, buffer: TextBuffer, rows: int, urls: Spans, lower: CaseMapping) -> None:
    """Select each host. `found` leaves out the rows that have none."""
    copy_spans(out, urls, 0)
    cased = 0
    while rows:
        row, rows = next_row(rows)
        end = urls.starts[row] + urls.sizes[row]
        start = _after_scheme(urls.starts[row], end)
        if _starts_authority(start, end):
            start += 2
            stop = _find(_mark_plain_host_ends, start, end)
            if unlikely(stop < end and byte_at(stop) != _SLASH):
                start, stop, _, _ = _host_and_port(start, end)
                cased |= (_find(_mark_cased, start, stop) < stop) << row
            out.starts[row], out.sizes[row] = start, stop - start
    if cased:
        _lower_case(out, buffer, cased, lower)
    out.found = simd.words_above(memory.address_of(out.sizes), 0)


@routine
def port(out: Numbers, rows: int, urls: Spans) -> None:
    """Read each port. `found` leaves out the rows that have none, or one that is not valid."""
    found = 0
    while rows:
        row, rows = next_row(rows)
        end = urls.starts[row] + urls.sizes[row]
        start, number = _after_scheme(urls.starts[row], end), 0
        has_authority = _starts_authority(start, end)
        stop = _find(_mark_plain_host_ends, start + 2, end) if has_authority else end
        if stop < end and byte_at(stop) != _SLASH:
            _, _, start, end = _host_and_port(start + 2, end)
            for at in range(start, end):
                digit = byte_at(at) - _ZERO
                number = min(10 * number + choose(0 <= digit <= 9, digit, 10**5), 10**5)
            found |= (start < end and number <= LAST_PORT) << row
        out.values[row] = number
    out.found = found


@inline
def _select(
    out: Spans, rows: int, urls: Spans, locate: Callable[[int, int], tuple[int, int]]
) -> None:
    """Select the part of each row whose start and end `locate` gives."""
    copy_spans(out, urls, 0)
    while rows:
        row, rows = next_row(rows)
        start, end = locate(urls.starts[row], urls.starts[row] + urls.sizes[row])
        out.starts[row], out.sizes[row] = start, end - start


@inline
def _path(start: Address, end: Address) -> tuple[Address, Address]:
    start = _after_scheme(start, end)
    if _starts_authority(start, end):
        start = _find(_mark_authority_ends, start + 2, end)
    return start, _find(_mark_path_ends, start, end)


@inline
def _query(start: Address, end: Address) -> tuple[Address, Address]:
    mark = _find(_mark_path_ends, start, end)
    end = _find(_mark_hash, mark, end)
    return min(mark + 1, end), end


@inline
def _fragment(start: Address, end: Address) -> tuple[Address, Address]:
    return min(_find(_mark_hash, start, end) + 1, end), end


@routine
def path(out: Spans, rows: int, urls: Spans) -> None:
    _select(out, rows, urls, _path)


@routine
def query(out: Spans, rows: int, urls: Spans) -> None:
    _select(out, rows, urls, _query)


@routine
def fragment(out: Spans, rows: int, urls: Spans) -> None:
    _select(out, rows, urls, _fragment)


@routine
def _decodes_to(start: Address, end: Address, name: Address, size: int, buffer: TextBuffer) -> bool:
    """Return whether some text of a query is a name once it is decoded."""
    decoded = reserve(buffer, end - start)
    if decoded == 0:
        return False
    decoded_end, _ = read_form_text(decoded, start, end - start)
    return spans.compare(decoded, decoded_end - decoded, name, size) == 0


@inline
def _may_be_name(line: Address, left: int, name: Address, size: int) -> int:
    """Mark the places where a name may start, among the first `left` bytes of a line.

    With no escape in the line, those have its first and last bytes, or lie too near its end.
    """
    reach = min(max(size - 1, 0), LINE - 1)
    firsts = simd.bytes_like(line, byte_at(name) if size else _EQUALS, 0)
    lasts = simd.bytes_like(line, byte_at(name + reach) if size else _EQUALS, 0)
    escapes = mark_form_escapes(line) & low_bits(left)
    return choose(escapes, firsts | escapes, firsts & ~shift_right(~lasts, reach)) & low_bits(left)


@inline
def _may_have_name(start: Address, query_size: int, name: Address, size: int) -> bool:
    line = readable(start, query_size, LINE)
    candidates = _may_be_name(line, query_size, name, size) & ((_mark_ampersand(line) << 1) | 1)
    return (candidates != 0) | (query_size > LINE)


@inline
def _end_of_name(
    start: Address, end: Address, name: Address, size: int, buffer: TextBuffer
) -> Address:
    """Return where a name ends in a query, or 0 if no parameter has it."""
    follows_separator = 1
    for first in range(start, end, LINE):
        line = readable(first, end - first, LINE)
        separators = _mark_ampersand(line)
        candidates = _may_be_name(line, end - first, name, size)
        candidates &= (separators << 1) | follows_separator
        follows_separator = int(separators < 0)
        while candidates:
            hit, candidates = next_row(candidates)
            at = first + hit
            stop = _find(_mark_name_ends, at, end)
            if unlikely(_find(mark_form_escapes, at, stop) < stop):
                if _decodes_to(at, stop, name, size, buffer):
                    return stop
            elif stop - at == size and spans.compare(at, size, name, size) == 0:
                return stop
    return 0


@routine
def parameter(out: Spans, buffer: TextBuffer, rows: int, queries: Spans, names: Spans) -> None:
    """Select the first value for a name in each query, not yet decoded. `found` has those rows."""
    copy_spans(out, queries, 0)
    rows &= simd.words_above(memory.address_of(queries.sizes), 0)
    found, pending, rows = 0, rows, 0
    while pending:  # a first pass, with no branch on the text, spares the second many wrong guesses
        row, pending = next_row(pending)
        name, size = names.starts[row], names.sizes[row]
        rows |= _may_have_name(queries.starts[row], queries.sizes[row], name, size) << row
    while rows:
        row, rows = next_row(rows)
        start, end = queries.starts[row], queries.starts[row] + queries.sizes[row]
        stop = _end_of_name(start, end, names.starts[row], names.sizes[row], buffer)
        if stop:
            end = _find(_mark_ampersand, stop, end)
            out.starts[row] = start = min(stop + 1, end)
            out.sizes[row], found = end - start, found | (1 << row)
    out.found = found
