"""The routines that hand the rows of Arrow arrays to librdkafka as messages."""

from turbine.native import Address, Struct, inline, memory, routine
from turbine.native.memory import byte_at, call_function, call_procedure, int32s_at, words_at
from turbine.native.structs import embedded
from turbine.native.text.columns import TextColumn
from turbine.streaming.kafka.librdkafka.structs import (
    LibraryFunctions,
    ProduceArgument,
    RawMessage,
    as_int32,
)

ANY_PARTITION = -1  # `RD_KAFKA_PARTITION_UA`, with which the partitioner chooses
_COPY = 2  # `RD_KAFKA_MSG_F_COPY`
# The values of `rd_kafka_vtype_t`. `_RKT` gives a topic by its handle, and not by its name.
_RKT, _PARTITION, _VALUE, _KEY, _FLAGS, _TIMESTAMP, _HEADERS = 2, 3, 4, 5, 7, 8, 10
_ARGUMENTS = 7
_MESSAGES_PER_CALL = 128


class TopicState(Struct):
    """A topic of a producer, which is also the opaque value of its partitioner."""

    functions: LibraryFunctions
    handle: Address = 0  # the `rd_kafka_topic_t *`
    # Where messages with no key go. Naming a partition spares librdkafka much work for each.
    sticky_partition: int = 0


class OutgoingColumns(Struct):
    """Messages to produce. Their bytes are in `large_binary` arrays.

    A column of keys or of header names that has no rows stands for one that is not there.
    """

    functions: LibraryFunctions
    client: Address
    topic: Address  # of a `TopicState`
    values: TextColumn
    is_null_a_key: bool  # whether all the messages with a null key go to partition 0
    keys: TextColumn = embedded()
    times: Address = 0  # a timestamp for each message, where 0 means the present
    header_offsets: Address = 0  # the 32-bit offsets of a map array
    header_names: TextColumn = embedded()
    header_values: TextColumn = embedded()
    error: int = 0  # why the last call stopped early


class LabelledRows(Struct):
    """A range of rows, of which the last and one in `every` get a header with this label."""

    start: int
    stop: int
    every: int = 0  # or 0 for no labels
    name: Address = 0  # a C string
    label: Address = 0  # a C string


class DeliveryFailure(Struct):
    """The first failure to deliver a message, if `error` is not zero."""

    error: int = 0
    topic: Address = 0


@routine
def record_failure(_client: Address, message: RawMessage, first: DeliveryFailure) -> None:
    """Record a delivery report, as librdkafka's `dr_msg_cb`.

    A callback in Python could be interrupted by a signal, and the failure would go unnoticed.
    """
    if first.error == 0:
        first.error, first.topic = as_int32(message.error), message.topic


@inline
def _is_available(topic: TopicState, partition: int) -> bool:
    is_available = topic.functions.topic_partition_available
    return as_int32(call_function(is_available, topic.handle, partition)) != 0


@routine
def choose_partition(
    handle: Address, key: Address, key_size: int, partitions: int, topic: TopicState, _: Address
) -> int:
    """Partition a message as the Java client does, as librdkafka's `partitioner_cb`.

    A message with no key goes to any partition that is available, and later ones follow it.
    """
    count, sticky = as_int32(partitions), topic.sticky_partition
    choose = topic.functions.msg_partitioner_murmur2_random
    chosen = as_int32(call_function(choose, handle, key, key_size, count, 0, 0))
    if key:
        return chosen
    # Messages that were queued before the topic's partitions were known all come here, at a time
    # when none may be available yet.
    if not 0 <= sticky < count or (
        _is_available(topic, chosen) and not _is_available(topic, sticky)
    ):
        topic.sticky_partition = sticky = chosen
    return sticky


@inline
def _bytes(column: TextColumn, row: int) -> tuple[Address, int]:
    """Return the address and size of a row. As in librdkafka, only a null has the address 0."""
    bit = column.first_bit + row
    if column.rows == 0 or (
        column.validity and ((byte_at(column.validity + (bit >> 3)) >> (bit & 7)) & 1) == 0
    ):
        return 0, 0
    offsets = words_at(column.values)
    size = offsets[row + 1] - offsets[row]
    return (column.data + offsets[row] if size else column.values), size


@inline
def _header_range(columns: OutgoingColumns, row: int) -> tuple[int, int]:
    if columns.header_offsets == 0:
        return 0, 0
    offsets = int32s_at(columns.header_offsets)
    # Adding 0 widens each to 64 bits, so that both returns have the same type.
    return offsets[row] + 0, offsets[row + 1] + 0


@inline
def _set_argument(arguments: Address, index: int, kind: int, first: int, second: int) -> None:
    argument = ProduceArgument.at(arguments, index)
    argument.kind, argument.words[0], argument.words[1] = kind, first, second


@routine
def _produce_one(columns: OutgoingColumns, row: int, name: Address, label: Address) -> bool:
    """Produce a row with its whole envelope and any label, and return whether it was accepted."""
    functions, headers = columns.functions, 0
    first, stop = _header_range(columns, row)
    if label or first < stop:
        headers = call_function(functions.headers_new, stop - first + 1)
    for header in range(first, stop):
        own_name, name_size = _bytes(columns.header_names, header)
        value, size = _bytes(columns.header_values, header)
        call_procedure(functions.header_add, headers, own_name, name_size, value, size)
    if label:
        call_procedure(functions.header_add, headers, name, -1, label, -1)

    (value, size), (key, key_size) = _bytes(columns.values, row), _bytes(columns.keys, row)
    topic, partition = TopicState.at(columns.topic), ANY_PARTITION
    if key == 0:
        partition = 0 if columns.is_null_a_key else topic.sticky_partition
    time = words_at(columns.times)[row] if columns.times else 0
    arguments = memory.stack(_ARGUMENTS * ProduceArgument.BYTES)
    _set_argument(arguments, 0, _RKT, topic.handle, 0)
    _set_argument(arguments, 1, _PARTITION, partition, 0)
    _set_argument(arguments, 2, _VALUE, value, size)
    _set_argument(arguments, 3, _KEY, key, key_size)
    _set_argument(arguments, 4, _FLAGS, _COPY, 0)
    _set_argument(arguments, 5, _TIMESTAMP, time, 0)
    _set_argument(arguments, 6, _HEADERS, headers, 0)
    error = call_function(functions.produceva, columns.client, arguments, _ARGUMENTS)
    if error:
        columns.error = as_int32(call_function(functions.error_code, error))
        call_procedure(functions.error_destroy, error)
        if headers:  # only a message that is accepted owns its headers
            call_procedure(functions.headers_destroy, headers)
        return False
    return True


@routine
def _produce_plain(columns: OutgoingColumns, start: int, stop: int) -> int:
    """Produce rows that have only a value, and return the first that was not accepted.

    librdkafka takes these in bulk, which is faster. Once its queue is full, it takes no more.
    """
    messages, count = memory.stack(_MESSAGES_PER_CALL * RawMessage.BYTES), stop - start
    for index in range(count):
        message = RawMessage.at(messages, index)
        message.error = message.key = message.key_size = message.private = 0
        message.value, message.value_size = _bytes(columns.values, start + index)
    produce, topic = columns.functions.produce_batch, TopicState.at(columns.topic)
    accepted = call_function(produce, topic.handle, topic.sticky_partition, _COPY, messages, count)
    if as_int32(accepted) < count:
        for index in range(count):
            columns.error = as_int32(RawMessage.at(messages, index).error)
            if columns.error:
                return start + index
    return stop


@inline
def _is_plain(columns: OutgoingColumns, row: int) -> bool:
    """Return whether a row has only a value."""
    first, stop = _header_range(columns, row)
    return columns.keys.rows == 0 and columns.times == 0 and first == stop


@routine
def produce_rows(columns: OutgoingColumns, rows: LabelledRows, row: int) -> int:
    """Produce some rows in order from `row` on, and return the first that was not accepted.

    If that is not `rows.stop`, then `columns.error` says why.
    """
    columns.error = 0
    while row < rows.stop and columns.error == 0:
        labelled = rows.stop  # the next row that gets a label
        if rows.every:
            labelled = min(row + (rows.start - row) % rows.every, rows.stop - 1)
        stop = row
        while stop < min(labelled, row + _MESSAGES_PER_CALL) and _is_plain(columns, stop):
            stop += 1
        if stop > row:
            row = _produce_plain(columns, row, stop)
        elif _produce_one(columns, row, rows.name, rows.label if row == labelled else 0):
            row += 1
    return row
