"""Adapters that give a subscription's Avro messages the same interface as JSON ones."""

import pyarrow as pa

from turbine.dtypes import DType
from turbine.formats import avro
from turbine.lazy import pc
from turbine.streaming.decoding import DecodedBatch, with_metadata
from turbine.streaming.failures import UnwritableError
from turbine.streaming.messages import METADATA, Messages


class AvroDecoder:
    """Decodes Avro messages to a batch with the `_kafka_` columns.

    With no `schema`, `types` grows to hold the fields of every writer's schema seen so far.
    """

    def __init__(
        self, registry: avro.Registry, topic: str, schema: pa.Schema | None, types: DType | None
    ) -> None:
        self.infers = schema is None
        declared = pa.struct(field for field in schema or () if field.name not in METADATA)
        self.types = types if self.infers and types is not None else declared
        self._decoder = avro.Decoder(
            registry, f"{topic}-value", self.types, infers=self.infers, ignored=METADATA
        )

    def decode(self, messages: Messages) -> DecodedBatch:
        values, ids = pa.array(messages.values, pa.large_binary()), None
        if (headers := messages.headers) is not None:
            ids = pc.map_lookup(headers, pa.scalar(avro.ID_HEADER, headers.type.key_type), "last")
        columns, kept, rejected = self._decoder.decode(values, ids)
        self.types = self._decoder.types
        left_out = len(values) - len(kept)
        batch = with_metadata(columns, messages, kept if left_out else None)
        return DecodedBatch(batch, rejected, left_out - len(rejected))


class AvroEncoder(avro.Encoder):
    """Encodes rows as Avro, and reports a row that does not fit as an `UnwritableError`."""

    def __call__(self, batch: pa.RecordBatch) -> pa.LargeBinaryArray:
        try:
            return super().__call__(batch)
        except avro.UnwritableRowError as error:
            raise UnwritableError(str(error)) from None
