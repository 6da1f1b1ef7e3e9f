"""The layout of a job: the 64-bit words through which Python describes a call to the driver."""

# An ArrowArray of the C data interface.
LENGTH, NULL_COUNT, ARRAY_OFFSET, N_BUFFERS, N_CHILDREN = range(5)
BUFFERS, CHILDREN, DICTIONARY, RELEASE, PRIVATE_DATA = range(5, 10)
ARRAY_WORDS = 10

# The header. Streams up to INPUTS are read, and those from there to OUTPUTS are the results.
# FAILED and KEEP are the streams of those masks, or 0. IS_HUGE results would not stay in cache.
KERNEL, INPUTS, OUTPUTS, STREAMS, FAILED, KEEP, KEPT, IS_HUGE = range(8)
# A job with a CLOCK, the address of a function that counts seconds, pauses after a second so that
# Ctrl-C can take effect, and keeps how many rows are DONE.
CLOCK, DONE = range(8, 10)
# For `run_batch` alone: two routines, the number of result arrays, and two ArrowArrays.
RUN_ROWS, RELEASE_RESULT, RESULTS, AS_BATCH, BATCH_IN = range(10, 15)
RESULT_OUT = BATCH_IN + ARRAY_WORDS
HEADER_WORDS = RESULT_OUT + ARRAY_WORDS

# After the header, a stream for each argument of the kernel.
# BITS is a value's size, and 0 for a literal, whose value then stands in ADDRESS.
# A bitmap at ADDRESS 0 reads as all ones. Any stream written there is thrown away.
# ONES comes back with the number of set bits. COLUMN and BUFFER place an input in BATCH_IN.
ADDRESS, BITS, OFFSET, ONES, COLUMN, BUFFER = range(6)
STREAM_WORDS = 6

# After the streams, two words for each result array: its data stream, and its validity or -1.

OK, ROW_FAILED, OUT_OF_MEMORY, PAUSED = range(4)


def buffer_size(rows: int, bits: int) -> int:
    """The bytes of an output buffer, which has room for a whole group of 64 past its end."""
    return ((rows // 64 + 2) * 8 * bits + 63) // 64 * 64


def place_of(stream: int) -> int:
    return HEADER_WORDS + STREAM_WORDS * stream
