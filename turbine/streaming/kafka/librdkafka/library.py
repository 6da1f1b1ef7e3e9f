"""Loads librdkafka, and declares the parts of its public header, `rdkafka.h`, that Python uses."""

import contextlib
import ctypes
import functools
from collections.abc import Iterable, Iterator
from ctypes import c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p
from types import SimpleNamespace
from typing import Any

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException, TopicPartition, cimpl

from turbine.errors import TurbineError
from turbine.streaming import origins
from turbine.streaming.kafka.librdkafka.structs import LibraryFunctions

# The oldest and newest versions that have been tested. pyproject.toml has the same range.
# Version 2.13 skips a message if a partition is paused at its end and then resumed.
OLDEST_VERSION, NEWEST_VERSION = (2, 14), (2, 16)
ERROR_TEXT_BYTES = 512  # the room to give librdkafka for describing an error
LABEL_NAME = ctypes.create_string_buffer(origins.HEADER.encode())  # as a C string

# Each function's name without `rd_kafka_`, with the types of its result and its parameters.
_PROTOTYPES: dict[str, list[Any]] = {
    "conf_new": [c_void_p],
    "conf_destroy": [None, c_void_p],
    "conf_set": [c_int, c_void_p, c_char_p, c_char_p, c_char_p, c_size_t],
    "conf_set_opaque": [None, c_void_p, c_void_p],
    "conf_set_dr_msg_cb": [None, c_void_p, c_void_p],
    "conf_set_error_cb": [None, c_void_p, c_void_p],
    "conf_set_log_cb": [None, c_void_p, c_void_p],
    "conf_set_stats_cb": [None, c_void_p, c_void_p],
    "conf_set_throttle_cb": [None, c_void_p, c_void_p],
    "conf_set_oauthbearer_token_refresh_cb": [None, c_void_p, c_void_p],
    "conf_enable_sasl_queue": [None, c_void_p, c_int],
    "new": [c_void_p, c_int, c_void_p, c_char_p, c_size_t],
    "destroy": [None, c_void_p],
    "name": [c_char_p, c_void_p],
    "poll": [c_int, c_void_p, c_int],
    "set_log_queue": [c_int, c_void_p, c_void_p],
    "mem_malloc": [c_void_p, c_void_p, c_size_t],
    # Errors
    "fatal_error": [c_int, c_void_p, c_char_p, c_size_t],
    "error_code": [c_int, c_void_p],
    "error_string": [c_char_p, c_void_p],
    "error_is_fatal": [c_int, c_void_p],
    "error_is_retriable": [c_int, c_void_p],
    "error_destroy": [None, c_void_p],
    # OAuth
    "sasl_background_callbacks_enable": [c_void_p, c_void_p],
    "oauthbearer_set_token": [
        *(c_int, c_void_p, c_char_p, c_int64, c_char_p),
        *(c_void_p, c_size_t, c_char_p, c_size_t),
    ],
    "oauthbearer_set_token_failure": [c_int, c_void_p, c_char_p],
    # Topics and partitions
    "default_topic_conf_dup": [c_void_p, c_void_p],
    "topic_conf_set_opaque": [None, c_void_p, c_void_p],
    "topic_conf_set_partitioner_cb": [None, c_void_p, c_void_p],
    "topic_new": [c_void_p, c_void_p, c_char_p, c_void_p],
    "topic_name": [c_char_p, c_void_p],
    "topic_destroy": [None, c_void_p],
    "last_error": [c_int],
    "metadata": [c_int, c_void_p, c_int, c_void_p, c_void_p, c_int],
    "metadata_destroy": [None, c_void_p],
    "topic_partition_list_new": [c_void_p, c_int],
    "topic_partition_list_add": [c_void_p, c_void_p, c_char_p, c_int32],
    "topic_partition_list_destroy": [None, c_void_p],
    "topic_partition_set_leader_epoch": [None, c_void_p, c_int32],
    # Fetching
    "poll_set_consumer": [c_int, c_void_p],
    "queue_get_consumer": [c_void_p, c_void_p],
    "queue_io_event_enable": [None, c_void_p, c_int, c_char_p, c_size_t],
    "queue_destroy": [None, c_void_p],
    "incremental_assign": [c_void_p, c_void_p, c_void_p],
    "incremental_unassign": [c_void_p, c_void_p, c_void_p],
    "pause_partitions": [c_int, c_void_p, c_void_p],
    "resume_partitions": [c_int, c_void_p, c_void_p],
    "message_errstr": [c_char_p, c_void_p],
    "message_destroy": [None, c_void_p],
    "consumer_close": [c_int, c_void_p],
    # Producing
    "flush": [c_int, c_void_p, c_int],
    "outq_len": [c_int, c_void_p],
    "purge": [c_int, c_void_p, c_int],
    "init_transactions": [c_void_p, c_void_p, c_int],
    "begin_transaction": [c_void_p, c_void_p],
    "send_offsets_to_transaction": [c_void_p, c_void_p, c_void_p, c_void_p, c_int],
    "commit_transaction": [c_void_p, c_void_p, c_int],
    "abort_transaction": [c_void_p, c_void_p, c_int],
    "consumer_group_metadata_read": [c_void_p, c_void_p, c_char_p, c_size_t],
    "consumer_group_metadata_destroy": [None, c_void_p],
}


class _PartitionEntry(ctypes.Structure):
    """The first fields of `rd_kafka_topic_partition_t`."""

    _fields_ = (
        ("topic", c_char_p),
        ("partition", c_int32),
        ("offset", c_int64),
        ("metadata", c_void_p),
        ("metadata_size", c_size_t),
    )


def check_version() -> None:
    """Raise unless the installed librdkafka is one that has been tested."""
    name, number = confluent_kafka.libversion()
    if not OLDEST_VERSION <= (number >> 24, (number >> 16) & 0xFF) <= NEWEST_VERSION:
        oldest, newest = ("{}.{}".format(*each) for each in (OLDEST_VERSION, NEWEST_VERSION))
        raise TurbineError(
            f"Turbine is tested with librdkafka {oldest} to {newest}, and confluent-kafka has "
            f"{name}. Install a version in that range: pip install 'confluent-kafka=={newest}.*'"
        )


@functools.cache
def load() -> SimpleNamespace:
    """Return librdkafka's functions by name. Calling one releases the GIL.

    The attribute `for_routines` has the addresses of those that native code calls.
    """
    # A search for a symbol in confluent-kafka's extension goes on to the libraries that it links.
    library, functions = ctypes.CDLL(cimpl.__file__), {}
    for name in (*_PROTOTYPES, *LibraryFunctions.FIELDS):
        try:
            functions[name] = library[f"rd_kafka_{name}"]
        except AttributeError:
            raise TurbineError(
                f"cannot find librdkafka's function rd_kafka_{name} through {cimpl.__file__}. "
                "Turbine is tested with confluent-kafka's wheels for Linux"
            ) from None
    for name, (returns, *parameters) in _PROTOTYPES.items():
        functions[name].restype, functions[name].argtypes = returns, parameters
    addresses = (ctypes.cast(functions[name], c_void_p).value for name in LibraryFunctions.FIELDS)
    return SimpleNamespace(**functions, for_routines=LibraryFunctions(*map(int, addresses)))  # type: ignore[arg-type]


def decode(text: bytes | None) -> str:
    """Convert a C string from librdkafka, which may have cut it in the middle of a character."""
    return (text or b"").decode(errors="replace")


def check_code(code: int) -> None:
    """Raise a `KafkaException` unless an `rd_kafka_resp_err_t` is zero."""
    if code:
        raise KafkaException(KafkaError(code))


def check_error(error: int | None) -> None:
    """Raise a `KafkaException` unless an `rd_kafka_error_t *` is null. This frees the error."""
    if error:
        library = load()
        cause = KafkaError(
            library.error_code(error),
            decode(library.error_string(error)),
            fatal=bool(library.error_is_fatal(error)),
            retriable=bool(library.error_is_retriable(error)),
        )
        library.error_destroy(error)
        raise KafkaException(cause)


@contextlib.contextmanager
def partition_list(partitions: Iterable[TopicPartition]) -> Iterator[int]:
    """Yield an `rd_kafka_topic_partition_list_t *` with these partitions, and then free it."""
    library = load()
    entries = library.topic_partition_list_new(0)
    try:
        for each in partitions:
            address = library.topic_partition_list_add(entries, each.topic.encode(), each.partition)
            entry = _PartitionEntry.from_address(address)
            entry.offset = each.offset
            if each.leader_epoch is not None:
                library.topic_partition_set_leader_epoch(address, each.leader_epoch)
            if each.metadata:
                # confluent-kafka reads it back as a C string, so the terminator is stored too.
                metadata = each.metadata.encode() + b"\0"
                entry.metadata = library.mem_malloc(None, len(metadata))  # the list frees it
                entry.metadata_size = len(metadata)
                ctypes.memmove(entry.metadata, metadata, len(metadata))
        yield entries
    finally:
        library.topic_partition_list_destroy(entries)
