"""The driver: the native code round every kernel.

A kernel sees only whole blocks of rows and byte-aligned bitmaps. The driver arranges that for any
Arrow layout without reading past a buffer, notices failed rows, and compacts the kept rows.
"""

from turbine.dtypes import NARROW_LIMIT
from turbine.native import job as jobs
from turbine.native import memory
from turbine.native.bits import shift_right
from turbine.native.compaction import append_kept, count_set_bits
from turbine.native.job import (
    OK,
    OUT_OF_MEMORY,
    PAUSED,
    PIECE_ROWS,
    ROW_FAILED,
    SCRATCH,
    TEXT_OUTPUT,
    TOO_MUCH_TEXT,
    VALUES,
    Argument,
    Job,
    PieceCall,
)
from turbine.native.memory import words_at
from turbine.native.routines import inline, routine
from turbine.native.structs import Address, Words
from turbine.native.text import buffers

# A *slab* is the rows of one call of the kernel. A job is *staged* if its results go through a
# scratch buffer, to be compacted or written past the CPU's cache. Its slabs are then small.
SLAB, STAGED_SLAB = 8192, 256

buffer_size = inline(jobs.buffer_size)


@inline
def argument_of(job: Job, index: int) -> Argument:
    return Argument.at(job.address + Job.BYTES, index)


@inline
def _input_for(argument: Argument, row: int, count: int, scratch: Address) -> int:
    """Return what the kernel gets for some rows of an input: their address, or that of a copy."""
    bits = argument.bits
    if argument.data == 0:
        memory.fill(scratch, 255, ((count + 63) >> 6) * 8)
        return scratch
    first_bit = (argument.offset + row) * bits
    start, shift = argument.data + (first_bit >> 3), first_bit & 7
    if count >= 64 and shift == 0:
        return start
    size, padding = (shift + count * bits + 7) >> 3, -count & 63
    memory.copy(scratch, start, size)
    memory.fill(scratch + size, 0, (padding * bits + 7) >> 3)
    if shift:
        words = words_at(scratch)
        for index in range((count + 63) >> 6):
            words[index] = shift_right(words[index], shift) | (words[index + 1] << (64 - shift))
    return scratch


@inline
def _status_of_text(job: Job) -> int:
    """Return `OK`, or the status for a text buffer that ran out of memory or of 32-bit offsets."""
    for index in range(job.outputs_end):
        text = argument_of(job, index).text
        if text.buffer.is_out_of_memory:
            return OUT_OF_MEMORY
        if text.buffer.size > NARROW_LIMIT and not text.is_wide:
            return TOO_MUCH_TEXT
    return OK


@inline
def _start_text_outputs(job: Job) -> None:
    for index in range(job.inputs_end, job.outputs_end):
        output = argument_of(job, index)
        if output.role == TEXT_OUTPUT:
            output.text.offsets, output.text.is_wide = output.data, output.bits == 64
            output.text.rows_written = words_at(output.data)[0] = 0


@routine
def _run_pieces(job: Job, args: Words, first_row: int, rows: int) -> None:
    """Call each piece on whole chunks of 64 rows, so that no later one reads unwritten memory."""
    own, piece = words_at(memory.stack(8 * job.most_piece_arguments)), PieceCall.at(job.pieces)
    while piece.kernel:
        pairs = words_at(piece.address + PieceCall.BYTES)
        for index in range(piece.argument_count):
            own[index] = args[pairs[2 * index]] + pairs[2 * index + 1]
        blocks = ((rows + 63) >> 6) * piece.blocks_per_chunk
        memory.call_procedure(piece.kernel, memory.address_of(own), blocks, first_row, rows)
        piece = PieceCall.at(memory.address_of(pairs) + 16 * piece.argument_count)


@routine
def run_rows(job: Job, start: int, stop: int) -> int:
    """Run a kernel on the rows from `start`, a multiple of 64, and return a status."""
    inputs_end, outputs_end, total = job.inputs_end, job.outputs_end, job.argument_count
    failed, keep, clock, block_rows = job.failed, job.keep, job.clock, job.block_rows
    is_staged = keep != 0 or job.bypasses_cache != 0
    slab = STAGED_SLAB if is_staged else SLAB
    if keep:  # each slab has a fixed cost, so a filter with few arguments takes more rows
        slab *= max(1, min(4, 48 // total))
    widest = 64
    for index in range(total if is_staged else 0):
        widest = max(widest, argument_of(job, index).bits)
    room = (widest if is_staged else 1) * slab // 8 + 64  # the scratch bytes of each argument
    if job.pieces:
        slab = min(slab, PIECE_ROWS)
    if clock:  # a loop may be very slow, and the clock is read only between slabs
        slab = 64
    words = total + job.extra_count
    block = memory.malloc(8 * (words + 2) + total * room + 64 + job.temporary_bytes)
    if block == 0:
        return OUT_OF_MEMORY
    args, scratch = words_at(block), (block + 8 * (words + 2) + 63) & -64
    args[words], args[words + 1] = 0, scratch + total * room
    for index in range(job.extra_count):
        args[total + index] = words_at(job.extra_words)[index]
    status, row, kept = OK, start + job.rows_done, job.rows_kept if job.rows_done else 0
    if job.has_buffers and not job.rows_done:
        _start_text_outputs(job)
    began = memory.call_function(clock, 0) if clock else 0
    while row < stop:
        if clock and memory.call_function(clock, 0) > began + 1:
            status, job.rows_done = PAUSED, row - start
            break
        count = min(slab, stop - row)
        if count > 64:
            count &= -64  # the last few rows get a slab of their own
        for index in range(total):
            argument, spare = argument_of(job, index), scratch + index * room
            if argument.role == TEXT_OUTPUT or argument.role == SCRATCH:
                args[index] = argument.text.address
                argument.text.rows_to_come = count
            elif argument.role != VALUES:
                args[index] = argument.data
            elif index < inputs_end:
                args[index] = _input_for(argument, row, count, spare)
            elif argument.data == 0 or (
                index < outputs_end and is_staged and (keep or argument.bits > 1)
            ):
                args[index] = spare
            else:
                args[index] = argument.data + (row >> 3) * argument.bits
        if job.pieces:
            _run_pieces(job, args, row, count)
        else:
            blocks = (count + block_rows - 1) // block_rows
            memory.call_procedure(job.kernel, block, blocks, row, count)
        status = _status_of_text(job) if job.has_buffers else OK
        if status == OK and failed and count_set_bits(args[failed], count):
            status = ROW_FAILED
        if status != OK:
            break
        for index in range(inputs_end, outputs_end if is_staged else inputs_end):
            output = argument_of(job, index)
            if output.role != VALUES:
                continue
            if keep and output.data:
                append_kept(output.data, kept, args[index], output.bits, args[keep], count)
            elif output.bits > 1:
                target = output.data + (row >> 3) * output.bits
                for line in range(0, (count * output.bits) >> 3, 64):
                    memory.copy_line_past_cache(target + line, args[index] + line)
        kept += count_set_bits(args[keep], count) if keep else count
        row += count
    memory.free(block)
    if job.has_buffers:
        for index in range(inputs_end):
            if argument_of(job, index).role == SCRATCH:
                buffers.release(argument_of(job, index).text.buffer)
    if job.bypasses_cache:
        memory.fence()
    job.rows_kept = kept
    for index in range(inputs_end, outputs_end):
        output = argument_of(job, index)
        if output.bits == 1 and output.data:
            output.ones = count_set_bits(output.data + (start >> 3), kept)
    return status
