"""The routines that copy fetched messages from librdkafka's queue to columns."""

from turbine.native import Address, Struct, inline, memory, routine
from turbine.native.memory import bytes_at, call_function, call_procedure, words_at
from turbine.native.structs import embedded
from turbine.streaming.kafka.librdkafka.structs import LibraryFunctions, RawMessage, as_int32

# How many messages to take from the queue at a time. These few are freed while they are still in
# the CPU's cache.
POLL_SIZE = 1000


class GrowableBuffer(Struct):
    """Memory that Python allocates and a routine appends to. All sizes are in bytes."""

    data: Address = 0
    size: int = 0
    capacity: int = 0
    needed: int = 0  # the capacity that the routine last asked for


class BinaryBuffers(Struct):
    """The buffers of an Arrow `large_binary` array that a routine appends to."""

    offsets: GrowableBuffer = embedded()
    data: GrowableBuffer = embedded()
    is_valid: GrowableBuffer = embedded()  # a byte for each row
    null_count: int = 0


class MessageColumns(Struct):
    """Consecutive messages of one partition, as columns.

    A *label* is the value of the header that gives a message's origin. A *span* is a range of
    messages whose labels are all the same, and at most `label_every` offsets apart.
    """

    limit: int  # messages from this offset on are left out
    keeps_headers: bool
    label_name: Address  # a C string
    label_every: int
    max_rows: int
    max_value_bytes: int  # no more is polled once the values have this many bytes
    end: int = 0  # the offset after the last message that was seen
    offsets: GrowableBuffer = embedded()
    times: GrowableBuffer = embedded()
    values: BinaryBuffers = embedded()
    keys: BinaryBuffers = embedded()
    header_counts: GrowableBuffer = embedded()
    header_names: BinaryBuffers = embedded()
    header_values: BinaryBuffers = embedded()
    span_offsets: GrowableBuffer = embedded()  # the first and the last offset of each span
    span_labels: BinaryBuffers = embedded()


class PolledMessages(Struct):
    """The messages that have been taken from a queue. Those before `next` have been freed.

    A *run* is a series of messages that have the same topic, partition and leader epoch.
    """

    functions: LibraryFunctions
    queue: Address
    messages: Address  # room for `POLL_SIZE` pointers
    count: int = 0
    next: int = 0
    polls_left: int = 0
    # These describe the run that starts at `next`.
    topic: Address = 0
    partition: int = 0
    epoch: int = 0


@inline
def _message(polled: PolledMessages, index: int) -> RawMessage:
    return RawMessage.at(words_at(polled.messages)[index])


@inline
def _epoch(polled: PolledMessages, message: RawMessage) -> int:
    return as_int32(call_function(polled.functions.message_leader_epoch, message.address))


@routine
def _poll(polled: PolledMessages) -> bool:
    """Take more messages from the queue if none is left, and return whether there are any."""
    if polled.next == polled.count and polled.polls_left:
        consume = polled.functions.consume_batch_queue
        count = call_function(consume, polled.queue, 0, polled.messages, POLL_SIZE)
        polled.next, polled.count = 0, max(count, 0)
        polled.polls_left = polled.polls_left - 1 if count == POLL_SIZE else 0
    return polled.next < polled.count


@routine
def start_run(polled: PolledMessages) -> Address:
    """Describe the next run, and return its first `RawMessage`, or 0 if there is none."""
    if not _poll(polled):
        return 0
    message = _message(polled, polled.next)
    polled.topic, polled.partition = message.topic, as_int32(message.partition)
    polled.epoch = _epoch(polled, message)
    return message.address


@inline
def _reserve(buffer: GrowableBuffer, size: int) -> bool:
    """Ask for room for `size` more bytes, and return whether the buffer already has it."""
    buffer.needed = buffer.size + size
    return buffer.needed <= buffer.capacity


@inline
def _append_word(buffer: GrowableBuffer, word: int) -> None:
    memory.store_word(buffer.data + buffer.size, word)
    buffer.size += 8


@routine
def _reserve_binary(column: BinaryBuffers, rows: int, size: int) -> bool:
    """Ask for room for more rows of `size` bytes in all, and return whether there is that room."""
    is_new = column.offsets.size == 0
    has_room = _reserve(column.offsets, 8 * (rows + is_new))
    has_room &= _reserve(column.data, size)
    has_room &= _reserve(column.is_valid, rows)
    if has_room and is_new:
        _append_word(column.offsets, 0)
    return has_room


@inline
def _append_binary(column: BinaryBuffers, source: Address, size: int) -> None:
    """Append a row, which is null if its address is 0."""
    if source:
        memory.copy(column.data.data + column.data.size, source, size)
        column.data.size += size
    else:
        column.null_count += 1
    _append_word(column.offsets, column.data.size)
    bytes_at(column.is_valid.data)[column.is_valid.size] = source != 0
    column.is_valid.size += 1


@routine
def _headers(polled: PolledMessages, index: int) -> Address:
    """Return a message's `rd_kafka_headers_t *`, or 0 if it has none. The first call is slow."""
    message, result = _message(polled, index), memory.stack(8)
    code = as_int32(call_function(polled.functions.message_headers, message.address, result))
    return 0 if code else memory.load_word(result)


@routine
def _label(polled: PolledMessages, index: int, name: Address) -> tuple[Address, int]:
    """Return the address and the size of a message's label. The size is 0 if it has none."""
    headers, result = _headers(polled, index), memory.stack(16)
    find = polled.functions.header_get_last
    if headers == 0 or as_int32(call_function(find, headers, name, result, result + 8)):
        return 0, 0
    return memory.load_word(result), memory.load_word(result + 8)


@routine
def _has_labels(polled: PolledMessages, stop: int, out: MessageColumns) -> bool:
    """Return whether the first few messages or the last have a label. To read all would be slow."""
    for index in range(polled.next, min(polled.next + out.label_every, stop)):
        if _label(polled, index, out.label_name)[1]:
            return True
    return _label(polled, stop - 1, out.label_name)[1] > 0


@routine
def _reserve_spans(polled: PolledMessages, stop: int, out: MessageColumns) -> bool:
    """Ask for room for a span for each label, and return whether there is that room."""
    count = size = 0
    for index in range(polled.next, stop):
        label_size = _label(polled, index, out.label_name)[1]
        count, size = count + (label_size > 0), size + label_size
    return _reserve(out.span_offsets, 16 * count) & _reserve_binary(out.span_labels, count, size)


@routine
def _append_spans(polled: PolledMessages, stop: int, out: MessageColumns) -> None:
    """Append the spans of the messages before `stop`."""
    bounds = out.span_offsets
    last_label = last_size = last_index = 0
    for index in range(polled.next, stop):
        label, size = _label(polled, index, out.label_name)
        if size == 0:
            continue
        offset, last_offset = _message(polled, index).offset, bounds.data + bounds.size - 8
        if (
            size == last_size
            and memory.compare(label, last_label, size) == 0
            and (
                index == last_index + 1 or offset - memory.load_word(last_offset) <= out.label_every
            )
        ):
            memory.store_word(last_offset, offset)
        else:
            _append_word(bounds, offset)
            _append_word(bounds, offset)
            _append_binary(out.span_labels, label, size)
        last_label, last_size, last_index = label, size, index


@inline
def _header_count(polled: PolledMessages, headers: Address) -> int:
    return call_function(polled.functions.header_cnt, headers) if headers else 0


@routine
def _header(polled: PolledMessages, headers: Address, number: int) -> tuple[int, int, int, int]:
    """Return the address and size of a header's name, and of its value."""
    result, get = memory.stack(24), polled.functions.header_get_all
    call_procedure(get, headers, number, result, result + 8, result + 16)
    name, name_size = memory.load_word(result), 0
    while memory.byte_at(name + name_size):
        name_size += 1
    return name, name_size, memory.load_word(result + 8), memory.load_word(result + 16)


@routine
def _reserve_headers(polled: PolledMessages, stop: int, out: MessageColumns) -> bool:
    """Ask for room for the headers of the messages before `stop`, and return whether there is."""
    count = name_bytes = value_bytes = 0
    for index in range(polled.next, stop):
        headers = _headers(polled, index)
        for number in range(_header_count(polled, headers)):
            _, name_size, _, value_size = _header(polled, headers, number)
            name_bytes, value_bytes = name_bytes + name_size, value_bytes + value_size
            count += 1
    has_room = _reserve(out.header_counts, 8 * (stop - polled.next))
    has_room &= _reserve_binary(out.header_names, count, name_bytes)
    return has_room & _reserve_binary(out.header_values, count, value_bytes)


@routine
def _append_headers(polled: PolledMessages, stop: int, out: MessageColumns) -> None:
    """Append the headers of the messages before `stop`."""
    for index in range(polled.next, stop):
        headers = _headers(polled, index)
        count = _header_count(polled, headers)
        for number in range(count):
            name, name_size, value, value_size = _header(polled, headers, number)
            _append_binary(out.header_names, name, name_size)
            _append_binary(out.header_values, value, value_size)
        _append_word(out.header_counts, count)


@routine
def _append_messages(polled: PolledMessages, stop: int, out: MessageColumns) -> bool:
    """Append the messages before `stop`, or none if there is no room. Return whether there was."""
    rows, value_bytes, key_bytes = stop - polled.next, 0, 0
    for index in range(polled.next, stop):
        message = _message(polled, index)
        value_bytes, key_bytes = value_bytes + message.value_size, key_bytes + message.key_size
    has_room = _reserve(out.offsets, 8 * rows) & _reserve(out.times, 8 * rows)
    has_room &= _reserve_binary(out.values, rows, value_bytes)
    has_room &= _reserve_binary(out.keys, rows, key_bytes)
    has_labels = _has_labels(polled, stop, out)
    if has_labels:
        has_room &= _reserve_spans(polled, stop, out)
    if out.keeps_headers:
        has_room &= _reserve_headers(polled, stop, out)
    if not has_room:
        return False

    if has_labels:
        _append_spans(polled, stop, out)
    if out.keeps_headers:
        _append_headers(polled, stop, out)
    for index in range(polled.next, stop):
        message = _message(polled, index)
        _append_word(out.offsets, message.offset)
        _append_word(
            out.times, call_function(polled.functions.message_timestamp, message.address, 0)
        )
        _append_binary(out.values, message.value, message.value_size)
        _append_binary(out.keys, message.key, message.key_size)
    return True


@routine
def append_run(polled: PolledMessages, out: MessageColumns) -> bool:
    """Move the run that `start_run` described to some columns, until it ends or they are full.

    If this returns false, the caller must give each buffer the capacity that it needs, and call
    again.
    """
    while out.values.data.size < out.max_value_bytes and _poll(polled):
        stop = kept = polled.next
        most = min(polled.count, polled.next + out.max_rows - out.offsets.size // 8)
        while stop < most:
            message = _message(polled, stop)
            if (
                as_int32(message.error)
                or message.topic != polled.topic
                or as_int32(message.partition) != polled.partition
                or _epoch(polled, message) != polled.epoch
            ):
                break
            stop += 1
            if message.offset < out.limit:
                kept = stop
        if stop == polled.next:
            break
        if kept > polled.next and not _append_messages(polled, kept, out):
            return False
        out.end = max(out.end, min(_message(polled, stop - 1).offset + 1, out.limit))
        for index in range(polled.next, stop):
            call_procedure(polled.functions.message_destroy, _message(polled, index).address)
        polled.next = stop
    return True
