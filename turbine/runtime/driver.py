"""The native code round every kernel, compiled once per machine.

A kernel sees only whole blocks and byte-aligned bitmaps. The driver arranges that for any Arrow
layout without reading past a buffer, notices failed rows, and closes up the rows that are kept.
"""

from typing import Any

from turbine.codegen import memory as mem
from turbine.codegen.jit import helper
from turbine.codegen.memory import low_bits, words_at
from turbine.codegen.source import WIDTH
from turbine.runtime import job as j

# Rows per call of the kernel. Results that are staged should stay in the first-level cache.
SLAB, STAGED_SLAB = 8192, 256

_buffer_size, _place_of = helper(j.buffer_size), helper(j.place_of)


@helper
def _stream(job: int, index: int) -> Any:
    return words_at(job + 8 * _place_of(index))


@helper
def _count_ones(bitmap: int, count: int) -> int:
    words, total = words_at(bitmap), 0
    for index in range(count >> 6):
        total += mem.count_ones(words[index])
    return total + mem.count_ones(words[count >> 6] & low_bits(count & 63)) if count & 63 else total


@helper
def _input(stream: Any, row: int, count: int, scratch: int) -> int:
    """The kernel's argument for some rows of an input: in place if possible, or else a copy."""
    address, bits = stream[j.ADDRESS], stream[j.BITS]
    if bits == 0:
        return address
    if address == 0:
        mem.fill(scratch, 255, (count + 63 >> 6) * 8)
        return scratch
    first_bit = (stream[j.OFFSET] + row) * bits
    start, shift = address + (first_bit >> 3), first_bit & 7
    if count >= 64 and shift == 0:
        return start
    size = shift + count * bits + 7 >> 3
    mem.copy(scratch, start, size)
    mem.fill(scratch + size, 0, (-count & WIDTH - 1) * bits + 7 >> 3)
    if shift:
        words = words_at(scratch)
        for index in range(count + 63 >> 6):
            words[index] = mem.shift_right(words[index], shift) | words[index + 1] << 64 - shift
    return scratch


@helper
def _append_kept_bits(bitmap: int, position: int, word: int, keep: int) -> None:
    kept, zeros = -1, keep & ~word  # few in a validity bitmap
    while zeros:
        kept ^= 1 << mem.count_ones(keep & ~(-1 << mem.lowest_one(zeros)))
        zeros ^= 1 << mem.lowest_one(zeros)
    words, used = words_at(bitmap + (position >> 6) * 8), position & 63
    words[0] = words[0] & low_bits(used) | kept << used
    words[1] = mem.shift_right(mem.shift_right(kept, 1), 63 - used)


@helper
def _append_kept(stream: Any, position: int, source: int, keep: int, count: int) -> None:
    address, bits = stream[j.ADDRESS], stream[j.BITS]
    for group in range(count + 63 >> 6):
        mask = words_at(keep)[group] & low_bits(count - 64 * group)
        if mask == 0:
            continue
        target, values = address + position * (bits >> 3), source + group * 8 * bits
        if bits == 64:
            mem.copy_kept_64(target, values, mask)
        elif bits == 32:
            mem.copy_kept_32(target, values, mask)
        elif bits == 16:
            mem.copy_kept_16(target, values, mask)
        elif bits == 8:
            mem.copy_kept_8(target, values, mask)
        else:
            _append_kept_bits(address, position, words_at(values)[0], mask)
        position += mem.count_ones(mask)


def run_rows(job: int, start: int, stop: int) -> int:
    """Run a kernel on rows from `start`, a multiple of 64, and return a status."""
    header = words_at(job)
    inputs, outputs, streams = header[j.INPUTS], header[j.OUTPUTS], header[j.STREAMS]
    failed, keep = header[j.FAILED], header[j.KEEP]
    is_staged = keep != 0 or header[j.IS_HUGE] != 0
    slab, room = (STAGED_SLAB, 8 * STAGED_SLAB + 64) if is_staged else (SLAB, SLAB // 8 + 64)
    memory = mem.malloc(streams * (8 + room) + 64)
    if memory == 0:
        return j.OUT_OF_MEMORY
    args, scratch = words_at(memory), memory + 8 * streams + 63 & -64
    status, row, kept = j.OK, start + header[j.DONE], header[j.KEPT] if header[j.DONE] else 0
    clock = header[j.CLOCK]
    began = mem.call_routine(clock, 0) if clock else 0
    while row < stop:
        if clock and mem.call_routine(clock, 0) > began + 1:
            status, header[j.DONE] = j.PAUSED, row - start
            break
        count = min(slab, stop - row)
        if count > 64:
            count &= -64  # the last few rows get a turn of their own
        for index in range(streams):
            stream, spare = _stream(job, index), scratch + index * room
            if index < inputs:
                args[index] = _input(stream, row, count, spare)
            elif stream[j.ADDRESS] == 0 or (
                index < outputs and is_staged and (keep or stream[j.BITS] > 1)
            ):
                args[index] = spare
            else:
                args[index] = stream[j.ADDRESS] + (row >> 3) * stream[j.BITS]
        mem.call_procedure(header[j.KERNEL], memory, (count + WIDTH - 1) // WIDTH, row, count)
        if failed and _count_ones(args[failed], count):
            status = j.ROW_FAILED
            break
        for index in range(inputs, outputs if is_staged else inputs):
            stream = _stream(job, index)
            if keep and stream[j.ADDRESS]:
                _append_kept(stream, kept, args[index], args[keep], count)
            elif stream[j.BITS] > 1:
                target = stream[j.ADDRESS] + (row >> 3) * stream[j.BITS]
                for line in range(0, count * stream[j.BITS] >> 3, 64):
                    mem.copy_line_past_cache(target + line, args[index] + line)
        kept += _count_ones(args[keep], count) if keep else count
        row += count
    mem.free(memory)
    if header[j.IS_HUGE]:
        mem.fence()
    header[j.KEPT] = kept
    for index in range(inputs, outputs):
        stream = _stream(job, index)
        if stream[j.BITS] == 1 and stream[j.ADDRESS]:
            stream[j.ONES] = _count_ones(stream[j.ADDRESS] + (start >> 3), kept)
    return status


_RESULT_WORDS = j.ARRAY_WORDS + 3  # its ArrowArray, two buffer pointers and a pointer to it


@helper
def _allocate_results(job: int, rows: int, copies: bool) -> int:
    """One block for the result's structs and buffers. With `copies`, the outputs move into it."""
    header = words_at(job)
    structs = size = 8 * (_RESULT_WORDS * header[j.RESULTS] + 1) + 63
    for index in range(header[j.INPUTS], header[j.OUTPUTS]):
        size += _buffer_size(rows, _stream(job, index)[j.BITS])
    block = mem.malloc(size)
    address = block + structs & -64
    for index in range(header[j.INPUTS], header[j.OUTPUTS] if block else 0):
        stream = _stream(job, index)
        if copies:
            mem.copy(address, stream[j.ADDRESS], rows * stream[j.BITS] + 7 >> 3)
        stream[j.ADDRESS] = address
        address += _buffer_size(rows, stream[j.BITS])
    return block


@helper
def _describe(address: int, job: int, n_buffers: int, buffers: int) -> Any:
    array = words_at(address)
    mem.fill(address, 0, 8 * j.ARRAY_WORDS)
    array[j.LENGTH], array[j.RELEASE] = words_at(job)[j.KEPT], words_at(job)[j.RELEASE_RESULT]
    array[j.N_BUFFERS], array[j.BUFFERS] = n_buffers, buffers
    words_at(buffers)[0] = 0
    return array


@helper
def _export_results(job: int, block: int) -> None:
    header = words_at(job)
    count, out = header[j.RESULTS], job + 8 * j.RESULT_OUT
    results = _stream(job, header[j.STREAMS])
    for index in range(count):
        struct = block + 8 * (count + 1 + (_RESULT_WORDS - 1) * index)
        buffers = struct + 8 * j.ARRAY_WORDS
        array = _describe(struct if header[j.AS_BATCH] else out, job, 2, buffers)
        words_at(block)[index] = struct
        words_at(buffers)[1] = _stream(job, results[2 * index])[j.ADDRESS]
        if results[2 * index + 1] >= 0:
            validity = _stream(job, results[2 * index + 1])
            array[j.NULL_COUNT] = header[j.KEPT] - validity[j.ONES]
            words_at(buffers)[0] = validity[j.ADDRESS] if array[j.NULL_COUNT] else 0
    if header[j.AS_BATCH]:
        array = _describe(out, job, 1, block + 8 * count)
        array[j.N_CHILDREN], array[j.CHILDREN] = count, block
    words_at(out)[j.PRIVATE_DATA] = block


def run_batch(job: int) -> int:
    """A whole call in one crossing, from an exported batch to a result ready for import."""
    header, batch = words_at(job), words_at(job + 8 * j.BATCH_IN)
    for index in range(header[j.INPUTS]):
        stream = _stream(job, index)
        if stream[j.BITS]:
            column = words_at(words_at(batch[j.CHILDREN])[stream[j.COLUMN]])
            is_used = stream[j.BUFFER] or column[j.NULL_COUNT]
            stream[j.ADDRESS] = words_at(column[j.BUFFERS])[stream[j.BUFFER]] if is_used else 0
            stream[j.OFFSET] = column[j.ARRAY_OFFSET]
    rows = batch[j.LENGTH]
    block = _allocate_results(job, rows, False)
    status = mem.call_routine(header[j.RUN_ROWS], job, 0, rows) if block else j.OUT_OF_MEMORY
    mem.call_procedure(batch[j.RELEASE], job + 8 * j.BATCH_IN)
    if status == j.OK and 4 * header[j.KEPT] < rows:  # a few rows must not pin a large block
        smaller = _allocate_results(job, header[j.KEPT], True)
        if smaller:
            mem.free(block)
            block = smaller
    if status == j.OK and header[j.RESULTS]:
        _export_results(job, block)
    else:
        mem.free(block)
    return status


def release_result(address: int) -> int:
    """The release callback of a result. Its children own nothing."""
    array = words_at(address)
    array[j.RELEASE] = 0
    mem.free(array[j.PRIVATE_DATA])
    return 0
