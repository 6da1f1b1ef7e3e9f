"""The checkpoint format.

A checkpoint is an Arrow IPC file with a row for each part: a name, bytes and their CRC-32. The
part "header" is JSON, and tables are IPC streams. Nothing in it is ever unpickled or run.
"""

import contextlib
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

import msgspec
import pyarrow as pa

from turbine.dtypes import DType
from turbine.errors import TurbineError
from turbine.windowing.open_windows import ChangedError, StoredWindows

T = TypeVar("T")

FORMAT_VERSION = 1
_VERSION_KEY = b"turbine.checkpoint"


class HandlerState(NamedTuple):
    types: DType | None  # of the messages, if they are inferred
    values: pa.Table
    windows: dict[str, StoredWindows]
    owned: list[str]  # the windows that the handler has from the start

    @property
    def is_needed(self) -> bool:
        """Whether offsets without it would give wrong results."""
        return bool(self.values) or any(w.cells is not None for w in self.windows.values())


class Undelivered(NamedTuple):
    """Lines that are to be appended to a file once the checkpoint is safe."""

    start: int  # the file's size before them
    lines: bytes


class Checkpoint(NamedTuple):
    source: str  # what kind of topic the position is in
    position: Any  # as JSON
    handler: HandlerState
    undelivered: dict[str, Undelivered]  # by topic, or "" for the rejected


class _Window(msgspec.Struct):
    definition: dict[str, Any]
    watermark: int
    newest: dict[int, int]
    arrivals: int
    depth: int | None = 0


class _Header(msgspec.Struct):
    source: str
    position: Any
    windows: dict[str, _Window]
    owned: list[str]
    undelivered: dict[str, int]


def _as_stream(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue().to_pybytes())


def encode(checkpoint: Checkpoint) -> pa.Buffer:
    source, position, (types, values, windows, owned), undelivered = checkpoint
    header = _Header(
        source,
        position,
        {name: _Window(*stored[:-1]) for name, stored in windows.items()},
        owned,
        {topic: each.start for topic, each in undelivered.items()},
    )
    tables = {f"window:{name}": stored.cells for name, stored in windows.items()}
    no_rows = None if types is None else pa.Table.from_batches([], pa.schema(types))
    tables |= {"values": values, "types": no_rows}
    parts = {"header": msgspec.json.encode(header)}
    parts |= {name: _as_stream(table) for name, table in tables.items() if table is not None}
    parts |= {f"lines:{topic}": each.lines for topic, each in undelivered.items()}
    table = pa.table(
        {
            "name": list(parts),
            "data": pa.array(parts.values(), pa.large_binary()),
            "crc32": [_checksum(name, data) for name, data in parts.items()],
        },
        metadata={_VERSION_KEY: str(FORMAT_VERSION)},
    )
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def _checksum(name: str, data: bytes) -> int:
    return zlib.crc32(data, zlib.crc32(name.encode()))


def unusable(who: object, path: str, why: ChangedError) -> TurbineError:
    return TurbineError(
        f"{who} cannot go on from the checkpoint {path}: {why}. "
        "Put back what made it, or give the app a new app_id to start over"
    )


@contextlib.contextmanager
def going_on(who: object, path: str) -> Iterator[None]:
    try:
        yield
    except ChangedError as error:
        raise unusable(who, path, error) from None


def position_as(position: Any, kind: type[T]) -> T:
    try:
        return msgspec.convert(position, kind, str_keys=True)
    except msgspec.ValidationError as error:
        raise ChangedError(f"it is damaged ({error})") from None


def decode(stored: bytes | pa.Buffer, source: str) -> Checkpoint:
    checkpoint = _decode(stored)
    if checkpoint.source != source:
        raise ChangedError(f"it was made for {checkpoint.source}, not {source}")
    return checkpoint


def _decode(stored: bytes | pa.Buffer) -> Checkpoint:
    try:
        table = pa.ipc.open_file(stored).read_all()
        version = int(table.schema.metadata[_VERSION_KEY])
        if version != FORMAT_VERSION:
            raise ChangedError(f"it has format {version}, which needs a newer Turbine")
        table.validate(full=True)
        parts = {}
        for row in table.to_pylist():
            if _checksum(row["name"], row["data"]) != row["crc32"]:
                raise ValueError(f"the part {row['name']!r} fails its checksum")
            parts[row["name"]] = row["data"]
        return _assemble(parts)
    except (pa.ArrowException, AttributeError, KeyError, OSError, TypeError, ValueError) as error:
        raise ChangedError(f"it is damaged ({error})") from None


def _assemble(parts: dict[str, bytes]) -> Checkpoint:
    def table(name: str) -> pa.Table | None:
        if name not in parts:
            return None
        (found := pa.ipc.open_stream(parts[name]).read_all()).validate(full=True)
        return found

    header, types = msgspec.json.decode(parts["header"], type=_Header), table("types")
    windows = {
        name: StoredWindows(
            w.definition, w.watermark, w.newest, w.arrivals, w.depth, table(f"window:{name}")
        )
        for name, w in header.windows.items()
    }
    if "values" not in parts:
        raise ValueError("it has no values")
    handler = HandlerState(
        None if types is None else pa.struct(types.schema),
        table("values"),
        windows,
        header.owned,
    )
    undelivered = {
        topic: Undelivered(start, parts[f"lines:{topic}"])
        for topic, start in header.undelivered.items()
    }
    return Checkpoint(header.source, header.position, handler, undelivered)
