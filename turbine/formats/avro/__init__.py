"""Avro messages with schemas from a registry. This package needs the extra `avro`.

fastavro converts between bytes and the *plain values* that Avro stores. What those values mean,
such as times, decimals, defaults and aliases, is worked out here, a column at a time. So the result
does not depend on the machine's time zone, or on what Python's own dates can hold.

That is the general route. A native encoder and decoder, which are generated for each schema, take
the usual rows and messages, and decline the rest to it.
"""

from turbine.formats.avro.decoding import Decoder
from turbine.formats.avro.encoding import Encoder, UnwritableRowError
from turbine.formats.avro.framing import ID_HEADER
from turbine.formats.avro.registry import Registry

__all__ = ["ID_HEADER", "Decoder", "Encoder", "Registry", "UnwritableRowError"]
