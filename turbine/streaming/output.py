"""Encodes a subscription's output rows and rejections, and writes them to their sinks."""

from collections.abc import Callable
from pathlib import Path

import pyarrow as pa

from turbine.errors import ExpressionError, MissingColumnError, TurbineError
from turbine.formats.json.encoder import json_messages
from turbine.runtime.program import Program
from turbine.streaming import envelope
from turbine.streaming.checkpoints.store import StateFolder
from turbine.streaming.files.sinks import FileSink, ObjectSink
from turbine.streaming.messages import with_keys_as_text
from turbine.streaming.origins import REVISED, OriginRun, is_revised
from turbine.streaming.rejects import Rejection, RejectionLog
from turbine.streaming.subscription import Subscription
from turbine.streaming.transport import OutgoingMessages, Sink
from turbine.windowing.watermark import Origin

# The sink name of the file that holds rejections when there is no `dead_letter` topic.
_REJECTED = ""


class Output:
    """The sinks of one subscription.

    `origin` identifies this writer, and starts the origin that each published message is labelled
    with (see `origins`). If it is None, no message is labelled. If it is empty, only revisions are.
    """

    def __init__(
        self,
        subscription: Subscription,
        open_topic: Callable[[str], Sink],
        folder: StateFolder,
        origin: Origin | None,
    ) -> None:
        self._subscription, self._open_topic, self._folder = subscription, open_topic, folder
        self._origin = origin
        self._rejects_sink_name = subscription.dead_letter or _REJECTED
        self.sinks = {
            name: self.open(name)
            for name in sorted({*subscription.outputs, self._rejects_sink_name})
        }
        destination = subscription.dead_letter or f"{folder.path}/rejected.jsonl"
        self.rejection_log = RejectionLog(str(subscription), destination)
        self._key_of = None if subscription.output_key is None else Program(subscription.output_key)
        self._encode: Callable[[pa.RecordBatch], pa.LargeBinaryArray] = json_messages
        if subscription.output_format == "avro":
            from turbine.streaming.avro import AvroEncoder

            self._encode = AvroEncoder(subscription.registry, f"{subscription.publish_to}-value")

    def open(self, topic: str) -> Sink:
        """Return a sink for a topic, or for the file of rejections."""
        if topic != _REJECTED:
            return self._open_topic(topic)
        if self._folder.is_local:
            return FileSink(Path(self._folder.path, "rejected.jsonl"))
        return ObjectSink(self._folder, "rejected")

    @property
    def waiting_bytes(self) -> int:
        return sum(sink.waiting_bytes for sink in self.sinks.values())

    def publish(self, batch: pa.RecordBatch, runs: list[OriginRun]) -> None:
        """Encode rows as messages, label them with their origins, and write them."""
        if self._subscription.publish_to is None:
            raise TurbineError(
                f"{self._subscription} returned rows, but has nowhere to publish them; "
                'add publish_to="topic" to subscribe(), or return None'
            )
        sink = self.sinks[self._subscription.publish_to]
        keys, origin = self._keys(batch), self._origin
        if origin:
            runs = [run._replace(origin=origin + run.origin) for run in runs]
        elif origin is None or not any(is_revised(run.origin) for run in runs):
            runs = []
        else:
            runs = [run._replace(origin=REVISED if is_revised(run.origin) else ()) for run in runs]
        payload = envelope.payload_of(batch) if sink.has_envelope else with_keys_as_text(batch)
        messages = OutgoingMessages(
            self._encode(payload), runs, keys, is_null_a_key=keys is not None
        )
        if sink.has_envelope:
            messages = envelope.with_envelope(messages, batch)
        if sink.max_bytes is not None:
            envelope.check_sizes(messages, sink.max_bytes)
        sink.write(messages)

    def _keys(self, batch: pa.RecordBatch) -> pa.LargeBinaryArray | None:
        try:
            return None if self._key_of is None else envelope.as_bytes(self._key_of(batch))
        except MissingColumnError as error:
            raise ExpressionError(
                f"output_key needs a column that the output lacks, so return it too: {error}"
            ) from None

    def reject(self, rejections: list[Rejection]) -> None:
        sink = self.sinks[self._rejects_sink_name]
        values = [rejection.encode(sink.max_bytes) for rejection in rejections]
        sink.write(OutgoingMessages(pa.array(values, pa.large_binary())))
        self.rejection_log.add(rejections)
