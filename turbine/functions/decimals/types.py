"""The types of decimal results, which are DuckDB's."""

import pyarrow as pa

from turbine import dtypes
from turbine.dtypes import F64, MAX_DIGITS, DType
from turbine.errors import ExpressionError

WORD_DIGITS = 18  # so many digits, and the sum of two such numbers, fit an i64


def as_decimal(dtype: DType) -> DType | None:
    """Return the `decimal(p,s)` that holds an integer or decimal type, or None if there is none."""
    if dtypes.is_integer(dtype):
        return pa.decimal128(len(str(dtypes.bounds(dtype)[1])), 0)
    if not dtypes.is_decimal(dtype):
        return None
    scale = max(dtype.scale, 0)  # Arrow allows any scale, even a negative one
    precision = max(whole_digits(dtype), 0) + scale
    return pa.decimal128(precision, scale) if precision <= MAX_DIGITS else None


def whole_digits(dtype: DType) -> int:
    return int(dtype.precision - dtype.scale)


def is_wide(dtype: DType) -> bool:
    """Return whether a type is a decimal whose values may need more than 64 bits."""
    return bool(dtypes.is_decimal(dtype) and dtype.precision > WORD_DIGITS)


def common_type(a: DType, b: DType) -> DType:
    """Return the type with the digits of both. Past 38, it gives up those before the point."""
    scale = max(a.scale, b.scale)
    return pa.decimal128(min(max(whole_digits(a), whole_digits(b)) + scale, MAX_DIGITS), scale)


def promote(a: DType, b: DType) -> DType | None:
    """Return the common type of a decimal and another type, or None if they have none."""
    if dtypes.is_float(a) or dtypes.is_float(b):
        return F64
    first, second = as_decimal(a), as_decimal(b)
    return None if first is None or second is None else common_type(first, second)


def sum_type(a: DType, b: DType) -> DType:
    common = common_type(a, b)
    return pa.decimal128(min(common.precision + 1, MAX_DIGITS), common.scale)


def product_type(a: DType, b: DType) -> DType:
    """Return the type with the digits of both. Factors of up to 18 digits mostly keep to 18."""
    if (scale := a.scale + b.scale) > MAX_DIGITS:
        raise ExpressionError(
            f"the product would have {scale} digits after the point, and a decimal has at most "
            f"{MAX_DIGITS}; round a factor first"
        )
    is_narrow = not (is_wide(a) or is_wide(b)) and scale < WORD_DIGITS
    most = WORD_DIGITS if is_narrow else MAX_DIGITS
    return pa.decimal128(min(a.precision + b.precision, most), scale)
