"""Where a subscription's rows and rejections go."""

from collections.abc import Callable, Sequence
from pathlib import Path

import pyarrow as pa

from turbine import dtypes
from turbine import functions as fn
from turbine.errors import TurbineError
from turbine.formats.json.writing import json_rows
from turbine.runtime.program import Program
from turbine.streaming.failures import UnwritableError
from turbine.streaming.file_topics import FileSink, ObjectSink
from turbine.streaming.messages import with_keys_as_text
from turbine.streaming.rejects import Rejection, RejectionLog
from turbine.streaming.store import Folder
from turbine.streaming.subscription import Subscription
from turbine.streaming.transport import Sink

_REJECTED = ""  # stands for a topic's name, for the file that takes the place of `dead_letter`
_AS_TEXT = Program(fn.cast("key", "str"))


class Output:
    def __init__(
        self, subscription: Subscription, open_topic: Callable[[str], Sink], folder: Folder
    ) -> None:
        self._subscription, self._open_topic, self._folder = subscription, open_topic, folder
        self._rejects = subscription.dead_letter or _REJECTED
        self.sinks = {
            name: self.open(name) for name in sorted({*subscription.outputs, self._rejects})
        }
        destination = subscription.dead_letter or f"{folder.path}/rejected.jsonl"
        self.rejection_log = RejectionLog(str(subscription), destination)
        self._key_of = None if subscription.output_key is None else Program(subscription.output_key)
        self._encode: Callable[[pa.RecordBatch], list[bytes]] = json_rows
        if subscription.output_format == "avro":
            from turbine.streaming.avro import AvroEncoder

            self._encode = AvroEncoder(subscription.registry, f"{subscription.publish_to}-value")

    def open(self, topic: str) -> Sink:
        if topic != _REJECTED:
            return self._open_topic(topic)
        if self._folder.is_local:
            return FileSink(Path(self._folder.path, "rejected.jsonl"))
        return ObjectSink(self._folder, "rejected")

    @property
    def waiting_bytes(self) -> int:
        return sum(sink.waiting_bytes for sink in self.sinks.values())

    def publish(self, batch: pa.RecordBatch) -> None:
        if self._subscription.publish_to is None:
            raise TurbineError(
                f"{self._subscription} returned rows, but has nowhere to publish them; "
                'add publish_to="topic" to subscribe(), or return None'
            )
        sink = self.sinks[self._subscription.publish_to]
        keys = None if self._key_of is None else _as_bytes(self._key_of(batch))
        values = self._encode(with_keys_as_text(batch))
        if sink.most_bytes is not None:
            _check_sizes(values, keys, sink.most_bytes)
        sink.write(values, keys)

    def reject(self, rejections: list[Rejection]) -> None:
        sink = self.sinks[self._rejects]
        sink.write([rejection.encode(sink.most_bytes) for rejection in rejections])
        self.rejection_log.note(rejections)


def _as_bytes(keys: pa.Array) -> list[bytes | None]:
    if dtypes.logical(keys.type) != dtypes.BINARY:
        keys = _AS_TEXT(pa.record_batch({"key": keys})).cast(pa.large_binary())
    return list(keys.to_pylist())


def _check_sizes(values: Sequence[bytes], keys: Sequence[bytes | None] | None, most: int) -> None:
    longest = max(map(len, values)) + max(map(len, filter(None, keys or ())), default=0)
    if longest > most and keys:
        longest = max(len(value) + len(key or b"") for value, key in zip(values, keys, strict=True))
    if longest > most:
        raise UnwritableError(
            f"a row of {longest:,} bytes is too large for a message, which holds {most:,}; if the "
            "topic takes more, raise message.max.bytes in kafka_config"
        )
