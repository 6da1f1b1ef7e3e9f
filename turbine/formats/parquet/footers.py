"""The footers of Parquet files, which are remembered for as long as a file stays the same."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq

from turbine import dtypes
from turbine.forking import cached_property
from turbine.formats.files import File
from turbine.formats.versions import FileCache

_FOOTERS_AT_ONCE = 16  # the number of remote footers that are fetched in parallel
_REMEMBERED_BYTES = 32 << 20  # of footers as they are stored

_INT32_TYPES = (*map(pa.type_for_alias, ["i1", "i2", "i4", "u1", "u2", "u4"]), dtypes.DATE)
_STORED_AS = {  # by physical type, a test for the types whose values it holds with no conversion
    "INT32": lambda t: t in _INT32_TYPES or pa.types.is_time32(t) or dtypes.is_decimal(t),
    "INT64": lambda t: (
        t in (dtypes.I64, dtypes.U64)
        or dtypes.is_timestamp(t)
        or pa.types.is_time64(t)
        or pa.types.is_duration(t)
        or dtypes.is_decimal(t)
    ),
    "FLOAT": dtypes.F32.equals,
    "DOUBLE": dtypes.F64.equals,
    "BOOLEAN": dtypes.BOOL.equals,
    "BYTE_ARRAY": lambda t: dtypes.logical(t) in (dtypes.STR, dtypes.BINARY),
    "FIXED_LEN_BYTE_ARRAY": dtypes.is_decimal,
}


class FlatColumn:
    """A column that is one leaf of a file's schema, with values that mean what they store."""

    def __init__(self, footer: "Footer", position: int, dtype: pa.DataType) -> None:
        leaf = footer.metadata.schema.column(position)
        self.type, self.physical_type = dtype, leaf.physical_type
        self.is_optional = bool(leaf.max_definition_level)
        self.chunks = [group.column(position) for group in footer.groups]


class Footer:
    """A file's metadata, with what is derived from it."""

    def __init__(self, metadata: pq.FileMetaData) -> None:
        self.metadata, self.rows = metadata, int(metadata.num_rows)
        self.schema = self.schema_with("ns")
        self._flat: dict[str, FlatColumn | None] = {}

    def schema_with(self, int96_unit: str) -> pa.Schema:
        nothing = pa.BufferReader(b"")
        return pq.ParquetFile(
            nothing, metadata=self.metadata, coerce_int96_timestamp_unit=int96_unit
        ).schema_arrow

    @cached_property
    def names(self) -> list[str]:
        return list(self.schema.names)

    @cached_property
    def groups(self) -> list[pq.RowGroupMetaData]:
        return list(map(self.metadata.row_group, range(self.metadata.num_row_groups)))

    @cached_property
    def group_rows(self) -> list[int]:
        return [group.num_rows for group in self.groups]

    @cached_property
    def has_int96(self) -> bool:
        return any(leaf.physical_type == "INT96" for leaf in self._leaves)

    @cached_property
    def _leaves(self) -> list[pq.ColumnSchema]:
        return list(map(self.metadata.schema.column, range(self.metadata.num_columns)))

    @cached_property
    def _top_leaves(self) -> dict[str, int]:
        """The positions of the leaves that are columns themselves, by name."""
        return {
            leaf.name: position
            for position, leaf in enumerate(self._leaves)
            if leaf.path == leaf.name and not leaf.max_repetition_level
        }

    def flat_column(self, name: str) -> FlatColumn | None:
        if name not in self._flat:
            self._flat[name] = self._find_flat_column(name)
        return self._flat[name]

    def _find_flat_column(self, name: str) -> FlatColumn | None:
        position, fields = self._top_leaves.get(name), self.schema.get_all_field_indices(name)
        if position is None or len(fields) != 1:
            return None
        dtype = self.schema.field(name).type
        holds = _STORED_AS.get(self._leaves[position].physical_type)
        is_special = pa.types.is_dictionary(dtype) or isinstance(dtype, pa.BaseExtensionType)
        is_flat = holds is not None and not is_special and holds(dtype)
        return FlatColumn(self, position, dtype) if is_flat else None


_remembered = FileCache[Footer](_REMEMBERED_BYTES, lambda footer: footer.metadata.serialized_size)


def _read_footer(file: File) -> Footer:
    with file.open_seekable() as opened:
        return Footer(pq.read_metadata(opened))


def footer_of(file: File) -> Footer:
    return _remembered.get(file, _read_footer)


def footers_of(files: Sequence[File]) -> list[Footer]:
    if all(file.is_local for file in files):
        return list(map(footer_of, files))
    with ThreadPoolExecutor(_FOOTERS_AT_ONCE) as pool:  # each read waits for the network
        return list(pool.map(footer_of, files))
