"""`FieldPlan`, by which a converter tells the native decoder how to read its values."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import pyarrow as pa

from turbine.arrow.building import ColumnSpec
from turbine.dtypes import DType


class FieldPlan(NamedTuple):
    """How to decode one field. `DecodedField` explains the attributes that it has too."""

    kind: int
    dtype: DType  # the type that is built
    convert: Callable[[pa.Array], pa.Array] | None = None  # as in `ColumnSpec`
    children: Sequence["FieldPlan"] = ()
    least: int = 0
    most: int = 0
    largest: int = 0
    precision: int = 0
    scale: int = 0
    is_declared: bool = False
    # The rest are for a record.
    names: Sequence[str] = ()  # of its children
    ignored: Sequence[str] = ()  # the keys that are skipped even if it is closed
    is_closed: bool = False
    default: float | None = None  # for a top-level f64 field, its value if the key is missing

    @property
    def column(self) -> ColumnSpec:
        return ColumnSpec(self.dtype, [child.column for child in self.children], self.convert)

    def cast_to(self, dtype: DType) -> "FieldPlan":
        """Return a plan that also casts the column, to a type that holds all of its values."""
        if self.convert is None and dtype == self.dtype:
            return self
        convert = self.convert or (lambda built: built)

        def cast(built: pa.Array) -> pa.Array:
            plain = convert(built)
            return getattr(plain, "storage", plain).cast(dtype)

        return self._replace(convert=cast)
