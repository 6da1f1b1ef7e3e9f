"""Makes frames of files. Each reader takes a path, folder, glob or URL, or a list of them."""

import os
from collections.abc import Iterable
from typing import Any, Literal, TypeAlias

from turbine import dtypes
from turbine.dataframe.frame import DataFrame
from turbine.dtypes import SchemaLike
from turbine.relational.plan import Scan
from turbine.relational.sources import FileScanSource

Paths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def read_parquet(path: Paths, *, types: SchemaLike | None = None) -> DataFrame:
    """Read Parquet files. `types` gives the types of the keys in folders such as `year=2024`."""
    return _read(path, "parquet", types)


def read_ipc(path: Paths, *, types: SchemaLike | None = None) -> DataFrame:
    """Read Arrow IPC or Feather files. `types` is as for `read_parquet`."""
    return _read(path, "arrow", types)


def read_csv(
    path: Paths,
    *,
    header: bool | None = None,
    separator: str | None = None,
    skip_rows: int | None = None,
    types: SchemaLike | None = None,
    encoding: str = "utf-8",
    decimal: Literal[".", ","] | None = None,
) -> DataFrame:
    """Read CSV files. An option left as None is detected, and it is an error if that fails.

    With `header=False` the columns are `column0`, `column1` and so on. `skip_rows` counts the lines
    above the header, empty ones too. `types` are for the columns that should not be inferred.
    """
    layout = {"header": header, "separator": separator, "skip_rows": skip_rows}
    return _read(path, "csv", types, encoding=encoding, decimal=decimal, **layout)


def read_json(
    path: Paths,
    *,
    types: SchemaLike | None = None,
    encoding: str = "utf-8",
    infer_dates: bool = True,
) -> DataFrame:
    """Read JSON files. `types` are for the fields that should not be inferred.

    With `infer_dates`, a field whose text is all dates or times becomes a date or a timestamp.
    """
    return _read(path, "jsonl", types, encoding=encoding, infer_dates=infer_dates)


def _read(path: Paths, format: str, types: SchemaLike | None, **options: Any) -> DataFrame:
    from turbine import formats  # it is slow to import

    given = {field.name: field.type for field in dtypes.resolve_schema(types or {})}
    return DataFrame(Scan((), FileScanSource(path, format, formats.ReadOptions(given, **options))))
