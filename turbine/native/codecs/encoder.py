"""The routine that walks over Arrow columns a row at a time, and carries out an encoder's steps."""

from turbine.native import Address, Struct, inline, memory, routine, simd
from turbine.native.bits import unlikely
from turbine.native.codecs import avro_values, json_values, steps, strings
from turbine.native.codecs.steps import (
    DECLINED,
    DONE,
    FULL,
    EncodeStep,
    bit_at,
    bounds_at,
    integer_at,
)
from turbine.native.codecs.strings import BLOCK
from turbine.native.exchange import ArrowArray
from turbine.native.memory import bytes_at, store_word, words_at

_ZERO = ord("0")


class EncodeJob(Struct):
    """A batch that is being encoded. After `FULL`, the caller makes more room and calls again."""

    steps: Address
    step_count: int
    rows: int
    offsets: Address  # the 64-bit offset of each message in `data`
    powers: Address  # the table of powers of ten, if any step writes a JSON float
    data: Address = 0
    # There must be room after this for all that one pass over the steps writes, apart from text.
    limit: Address = 0
    rows_done: int = 0


@inline
def _bind_buffers(step: EncodeStep, array: ArrowArray) -> None:
    buffers, operation = words_at(array.buffers), step.operation
    step.first += array.offset
    step.validity = buffers[0] if array.null_count else 0
    if array.n_buffers > 1 and operation != steps.DECLINE:
        step.values = buffers[1] + step.first * step.width
        if array.n_buffers > 2 and array.length:
            _, size = bounds_at(buffers[1], step.width, array.offset + array.length - 1)
            step.data, step.data_end = buffers[2], buffers[2] + size


@routine
def bind(job: EncodeJob) -> None:
    """Point the steps at their buffers, and release the exported arrays that describe those.

    The caller must keep the arrays themselves alive.
    """
    for index in range(job.step_count):
        step = EncodeStep.at(job.steps, index)
        if step.parent >= 0:
            parent = EncodeStep.at(job.steps, step.parent)
            step.column = words_at(ArrowArray.at(parent.column).children)[step.child]
            step.first = 0 if parent.operation == steps.ENTER_LIST else parent.first
        if step.column:
            _bind_buffers(step, ArrowArray.at(step.column))
    for index in range(job.step_count):
        step = EncodeStep.at(job.steps, index)
        if step.column and step.parent < 0:
            memory.call_procedure(ArrowArray.at(step.column).release, step.column)


@inline
def _write_constant(at: Address, start: Address, size: int) -> Address:
    """Copy bytes that have at least a block of padding after them."""
    simd.copy_half_line(at, start)
    if unlikely(size > BLOCK):
        memory.copy(at, start, size)
    return at + size


@inline
def _write_bytes(at: Address, step: EncodeStep, row: int, limit: Address) -> Address:
    """Write a row of text or bytes, in any of the ways but as a JSON string."""
    first, end = bounds_at(step.values, step.width, row)
    start, size, operation = step.data + first, end - first, step.operation
    if unlikely(at + size > limit):
        return FULL
    if operation == steps.JSON_BASE64:
        return FULL if at + 2 * size > limit else json_values.write_base64(at, start, start + size)
    if operation != steps.COPY_BYTES:
        at = avro_values.write_length(at, size)
    elif 0 <= step.detail != size:
        return DECLINED
    if operation == steps.AVRO_TEXT:
        return at + size if strings.copy_utf8(at, start, size, step.data_end) else DECLINED
    memory.copy(at, start, size)
    return at + size


@inline
def _is_signed(step: EncodeStep) -> bool:
    return (step.flags & steps.UNSIGNED) == 0


@inline
def _write_value(
    at: Address, step: EncodeStep, row: int, job: EncodeJob, zeros: Address
) -> Address:
    """Write a value that is not null. Return the address after it, `DECLINED` or `FULL`."""
    operation = step.operation
    if operation == steps.JSON_TEXT:
        first, end = bounds_at(step.values, step.width, row)
        if unlikely(at + json_values.MAX_BYTES_PER_BYTE * (end - first) > job.limit):
            return FULL
        return json_values.write_text(at, step.data + first, step.data + end, step.data_end)
    if operation == steps.JSON_BOOLEAN:
        return json_values.write_boolean(at, bit_at(step.values, step.first + row))
    if operation == steps.AVRO_BOOLEAN:
        bytes_at(at)[0] = bit_at(step.values, step.first + row)
        return at + 1
    if operation in (steps.AVRO_TEXT, steps.AVRO_BYTES, steps.COPY_BYTES, steps.JSON_BASE64):
        return _write_bytes(at, step, row, job.limit)
    if operation == steps.JSON_INTEGER:
        return json_values.write_integer(at, integer_at(step, row), _is_signed(step))
    if operation == steps.AVRO_INTEGER:
        number = integer_at(step, row)
        excess = number >> (step.detail - 1)
        if unlikely(excess != 0 and not (excess == -1 and _is_signed(step))):
            return DECLINED
        return avro_values.write_long(at, number)
    if operation == steps.COPY_NUMBER:
        store_word(at, integer_at(step, row))
        return at + step.width
    if operation == steps.JSON_FLOAT:
        bits = integer_at(step, row)
        bits = bits if step.width == 8 else json_values.as_double(bits)
        return json_values.write_double(at, bits, words_at(job.powers), zeros)
    if operation == steps.JSON_TIMESTAMP:
        return json_values.write_timestamp(at, integer_at(step, row), step.detail, step.flags)
    if operation == steps.JSON_DATE:
        return json_values.write_date(at, integer_at(step, row))
    if operation == steps.JSON_DECIMAL:
        low = integer_at(step, row)
        high = words_at(step.values + step.width * row)[1] if step.width > 8 else low >> 63
        return json_values.write_decimal(at, low, high, step.detail)
    if operation == steps.AVRO_DECIMAL:
        return avro_values.write_decimal(at, step.values + 16 * row, step.detail)
    return DECLINED


@inline
def _items_of(step: EncodeStep, row: int) -> tuple[int, int]:
    """Return the first item of a row's list, and the one after its last."""
    if step.width == 0:
        return (step.first + row) * step.detail, (step.first + row + 1) * step.detail
    return bounds_at(step.values, step.width, row)


@inline
def _repeats_a_key(step: EncodeStep, first: int, end: int) -> bool:
    if (step.flags & steps.IS_MAP) == 0 or end - first < 2:
        return False
    key = EncodeStep.at(step.address, 2)  # the step between is that of the entries
    return not strings.are_distinct(key.values, key.width, key.data, first, end)


@routine
def encode_rows(job: EncodeJob) -> int:
    """Encode the rows after `job.rows_done`, and return `DONE`, `DECLINED` or `FULL`."""
    zeros = memory.stack(128)
    memory.fill(zeros, _ZERO, 128)
    step, row = EncodeStep.at(job.steps), job.rows_done
    at = job.data + words_at(job.offsets)[row]
    while True:
        if step.validity and not bit_at(step.validity, step.first + row):
            if step.null_size < 0:
                return DECLINED
            at = _write_constant(at, step.null_text, step.null_size)
            step = EncodeStep.at(step.address, step.jump)
            continue
        at = _write_constant(at, step.prefix, step.prefix_size)
        operation, following = step.operation, EncodeStep.at(step.address, 1)
        if operation > steps.END_ROW:
            at = _write_value(at, step, row, job, zeros)
            if unlikely(at < 0):
                return at
        elif operation == steps.END_ROW:
            job.rows_done = row = row + 1
            words_at(job.offsets)[row] = at - job.data
            if row == job.rows:
                return DONE
            if at > job.limit:
                return FULL
            following = EncodeStep.at(job.steps)
        elif operation == steps.NEXT_ITEM:
            row, owner = row + 1, EncodeStep.at(step.address, step.jump)
            if row < owner.end_item:
                if at > job.limit:
                    return FULL
                following = EncodeStep.at(owner.address, 1)
            else:
                at = _write_constant(at - step.prefix_size, step.null_text, step.null_size)
                row = owner.outer_row
        elif operation == steps.ENTER_LIST:
            first, end = _items_of(step, row)
            step.outer_row, step.end_item, row = row, end, first
            if first == end:
                following = EncodeStep.at(step.address, step.jump - 1)
            elif _repeats_a_key(step, first, end):
                return DECLINED
            elif step.flags & steps.WRITES_COUNT:
                at = avro_values.write_length(at, end - first)
        step = following
