"""The routine that writes a chunk of intervals, durations or times of day as text."""

from turbine.native import Address, inline, routine
from turbine.native.bits import leading_zeros
from turbine.native.memory import bytes_at, store_word
from turbine.native.numbers.formatting import ZEROS, eight_digits, write_unsigned
from turbine.native.text.buffers import TextBuffer, reserve
from turbine.native.text.chunks import Numbers, Spans, make_empty
from turbine.native.text.columns import CHUNK

_MAX_BYTES = 96  # more than the longest text of one interval
_MINUS, _POINT, _SPACE, _ZERO, _S = b"-. 0s"
_YEAR, _MONTH, _DAY, _MIDNIGHT = (
    int.from_bytes(word, "little") for word in (b" year", b" month", b" day", b"00:00:00")
)
_I64_MAX = 2**63 - 1  # masking with this tells LLVM that a dividend is not negative


@inline
def _write_term(target: Address, count: int, unit: int, unit_size: int) -> Address:
    """Write a term such as "2 days ", unless its count is zero. Return the address after it."""
    if count == 0:
        return target
    bytes_at(target)[0] = _MINUS
    target = write_unsigned(target + (count < 0), abs(count))
    store_word(target, unit | (_S << (8 * unit_size)))
    target += unit_size + (abs(count) != 1)
    bytes_at(target)[0] = _SPACE
    return target + 1


@inline
def _two_digits(number: int) -> int:
    tens = (number * 103) >> 10
    return tens | ((number - 10 * tens) << 8)


@inline
def _write_clock(target: Address, seconds: int, nanos: int) -> Address:
    """Write HH:MM:SS and any fraction, which are not negative. Return the address after them."""
    hours, minutes = seconds // 3600, seconds // 60 % 60
    if hours >= 100:
        target, hours = write_unsigned(target, hours // 100), hours % 100
    digits = _two_digits(hours) | (_two_digits(minutes) << 24) | (_two_digits(seconds % 60) << 48)
    store_word(target, digits | _MIDNIGHT)
    if nanos == 0:
        return target + 8
    last_digits = eight_digits(nanos % 10**8)
    store_word(target + 8, _POINT | ((_ZERO + nanos // 10**8) << 8))
    store_word(target + 10, last_digits | ZEROS)
    return target + 18 - (leading_zeros(last_digits) >> 3)


@routine
def format_intervals(
    out: Spans,
    buffer: TextBuffer,
    rows: int,
    months: Numbers,
    days: Numbers,
    seconds: Numbers,
    nanos: Numbers,
) -> None:
    """Write each row like "1 year 2 months 3 days 04:05:06.7", without the parts that are zero.

    A row's seconds and nanoseconds must not have opposite signs.
    """
    end = reserve(buffer, CHUNK * _MAX_BYTES)
    if end == 0:
        make_empty(out)
        return
    out.is_padded = True
    for row in range(CHUNK):
        start, out.starts[row] = end, end
        if (rows >> row) & 1:
            count = months.values[row]
            if count:
                years = abs(count) // 12 * (-1 if count < 0 else 1)
                end = _write_term(_write_term(end, years, _YEAR, 5), count - 12 * years, _MONTH, 6)
            end = _write_term(end, days.values[row], _DAY, 4)
            whole, part = seconds.values[row], nanos.values[row]
            if whole or part or end == start:
                bytes_at(end)[0] = _MINUS
                end += (whole | part) < 0
                end = _write_clock(end, abs(whole) & _I64_MAX, abs(part) & _I64_MAX)
            else:
                end -= 1  # the last term's space
        out.sizes[row] = end - start
