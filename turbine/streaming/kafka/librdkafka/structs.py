"""The parts of librdkafka's public header, `rdkafka.h`, that routines use.

Every field of a `Struct` has 64 bits. Where C has a 32-bit integer, the other half of the field is
padding, so it is read through `as_int32`. So is the result of a function that returns one.
"""

from typing import Annotated

from turbine.native import Address, Struct, Words, inline


class LibraryFunctions(Struct):
    """The addresses of librdkafka's functions, each of which has its name after `rd_kafka_`."""

    consume_batch_queue: Address
    message_destroy: Address
    message_timestamp: Address
    message_leader_epoch: Address
    message_headers: Address
    header_cnt: Address
    header_get_all: Address
    header_get_last: Address
    msg_partitioner_murmur2_random: Address
    topic_partition_available: Address
    produce_batch: Address
    produceva: Address
    headers_new: Address
    header_add: Address
    headers_destroy: Address
    error_code: Address
    error_destroy: Address


class RawMessage(Struct):
    """`rd_kafka_message_t`, which is a message, or an event if it has an error code."""

    error: int  # 32 bits
    topic: Address
    partition: int  # 32 bits
    value: Address  # 0 for a tombstone
    value_size: int
    key: Address  # 0 for a null key
    key_size: int
    offset: int
    private: Address


class ProduceArgument(Struct):
    """`rd_kafka_vu_t`, which is one argument of `rd_kafka_produceva`."""

    kind: int  # an `rd_kafka_vtype_t`
    words: Annotated[Words, 8]  # a union, which holds a number, a pointer, or a pointer and a size


def int32(word: int) -> int:
    """Return the signed integer in the low half of a word."""
    return ((word & 0xFFFFFFFF) ^ 0x80000000) - 0x80000000


as_int32 = inline(int32)
