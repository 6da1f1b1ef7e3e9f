"""The structs through which Python describes a call of a kernel to the driver."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from turbine.native.structs import Address, Struct, StructMeta, embedded
from turbine.native.text.buffers import TextResult

# The rows that a kernel takes at once: enough to fill wide registers, too few to spill narrow ones.
BLOCK_ROWS = 16
PIECE_ROWS = 1024  # the most rows that each piece of a large stage takes in its turn

# The statuses that the driver returns. The last is for text that needs offsets of 64 bits.
OK, ROW_FAILED, OUT_OF_MEMORY, PAUSED, TOO_MUCH_TEXT = range(5)

# The roles of an `Argument`, with what its `data` is in each.
CONSTANT = 0  # the word itself
VALUES = 1  # the address of a buffer of values, or of a bitmap
TEXT_INPUT = 2  # the address of a `TextColumn`
TEXT_OUTPUT = 3  # the address of its offsets
SCRATCH = 4  # nothing; the kernel gets the argument's own `text.buffer`


class Argument(Struct):
    """One argument of a kernel: a buffer that it reads or writes, or a constant.

    An input bitmap whose `data` is null reads as all ones, and such an output is thrown away.
    """

    role: int = CONSTANT
    bits: int = 0  # the width of one value, or of one offset of text
    data: int = 0
    offset: int = 0  # the position of the first row in the buffer
    ones: int = 0  # the driver sets this to the number of set bits in an output bitmap
    # In a pipeline an input is an earlier job's output, or else a buffer of a column of the batch.
    source: Address = 0  # that output's `Argument`
    column: int = 0  # or -1 for none
    buffer: int = 0  # the index among that column's Arrow buffers, where 0 is the validity bitmap
    form: int = 0  # how a column of text is laid out
    text: TextResult = embedded()


class PieceCall(Struct):
    """One of the kernels that a large job calls in turn. In memory, its arguments follow it.

    Each argument is two words: the index of one of the job's arguments, and a number to add to it.
    The job has two more arguments for this, which are zero and the address of its temporaries.
    """

    kernel: Address = 0
    blocks_per_chunk: int = 0  # how many of the kernel's blocks make 64 rows
    argument_count: int = 0


class Job(Struct):
    """One call of a kernel. In memory, its `Argument`s follow it.

    The arguments are the inputs, then the outputs, and then the masks of failed and kept rows.
    """

    kernel: Address = 0
    block_rows: int = 0  # how many rows the kernel takes at once
    pieces: Address = 0  # in place of a kernel, some `PieceCall`s and then a zero
    most_piece_arguments: int = 0
    temporary_bytes: int = 0  # the scratch memory for the values that pass between pieces
    has_buffers: bool = False  # whether any argument is scratch space or an output of text
    inputs_end: int = 0  # the index of the argument after the last input
    outputs_end: int = 0  # the index of the argument after the last output
    argument_count: int = 0
    failed: int = 0  # the argument that marks failed rows, or 0 if no row can fail
    keep: int = 0  # the argument that marks the rows to keep, or 0 to keep them all
    extra_words: Address = 0  # constants that the kernel takes after its arguments
    extra_count: int = 0
    bypasses_cache: bool = False  # for results that are too large to stay in the CPU's cache
    # A job with a clock, a C function that counts seconds, pauses each second for Ctrl-C.
    clock: Address = 0
    rows_done: int = 0  # the rows that a paused job has finished, after which it resumes
    rows_kept: int = 0  # the rows that have been written to the outputs
    block: Address = 0  # the memory that a pipeline has allocated for the outputs
    has_results: bool = False  # whether the pipeline's result takes over that memory
    _owners: object = None

    if TYPE_CHECKING:

        @property
        def arguments(self) -> list[Argument]:
            """The arguments, as Python sees them. Native code uses `argument_of`."""


def new_job(arguments: Sequence[Argument]) -> Job:
    job: Job = _job_type(len(arguments))(argument_count=len(arguments))
    job.arguments[:] = arguments
    return job


@functools.cache
def _job_type(count: int) -> Any:
    """Return a subclass of `Job` that ends with an array of `count` arguments."""
    arguments = type(Argument.array([Argument()] * count))
    return StructMeta("Job", (Job,), {"_fields_": [("arguments", arguments)]})


def buffer_size(rows: int, bits: int) -> int:
    """Return the bytes of an output buffer, which has room for 64 more values past its end."""
    return ((rows // 64 + 2) * 8 * bits + 63) // 64 * 64
