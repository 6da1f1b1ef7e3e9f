"""The types and values of decimal results, from Python's `decimal`. It shares no Turbine code."""

import decimal
import re
from decimal import Decimal

import numpy as np

from tests.functions import oracle
from tests.functions.oracle import FAILED, FLOATS, INTEGERS, strict

EXACT = decimal.Context(prec=1000)
ROUNDINGS = {
    "floor": decimal.ROUND_FLOOR,
    "ceil": decimal.ROUND_CEILING,
    "trunc": decimal.ROUND_DOWN,
    "away": decimal.ROUND_HALF_UP,
    "even": decimal.ROUND_HALF_EVEN,
}


def is_decimal(dtype):
    return dtype.startswith("decimal")


def named(precision, scale):
    return f"decimal({min(precision, 38)},{scale})"


def digits(dtype):
    """Return the precision and the scale of a decimal type, or of an integer type as a decimal."""
    if dtype in INTEGERS:
        return len(str(oracle.limits(dtype)[1])), 0
    return tuple(map(int, re.findall(r"\d+", dtype)))


def literal_type(value):
    if isinstance(value, int):
        return "i32" if abs(value) < 2**31 else "i64" if value < 2**63 else "u64"
    whole, _, fraction = f"{value:f}".lstrip("-").partition(".")
    return named(len(whole + fraction), len(fraction))


def common(a, b, extra=0):
    (p, s), (q, t) = digits(a), digits(b)
    return named(max(p - s, q - t) + max(s, t) + extra, max(s, t))


def product_type(a, b):
    (p, s), (q, t) = digits(a), digits(b)
    return named(min(p + q, 18) if max(p, q) <= 18 and s + t < 18 else p + q, s + t)


def rounded(value, places, rounding):
    return Decimal(value).quantize(Decimal(f"1e{-places}"), ROUNDINGS[rounding], EXACT)


def fit(value, dtype):
    """Round a number to a decimal type, or return FAILED if it has too many digits."""
    (precision, scale), value = digits(dtype), Decimal(value)
    if not value.is_finite() or value.copy_abs() > 10**40:
        return FAILED
    result = EXACT.plus(rounded(value, scale, "away"))  # which also drops the sign of a zero
    return result if result.copy_abs() < 10 ** (precision - scale) else FAILED


def promoted(function, dtype, result_type=None):
    """Wrap a function so that its arguments are first converted to one decimal type."""

    def compute(*args):
        with decimal.localcontext(EXACT):
            return strict(lambda result: fit(result, result_type or dtype))(function(*args))

    return lambda *args: strict(compute)(*map(strict(lambda x: fit(x, dtype)), args))


def floor_divide(a, b):
    return rounded(a / b, 0, "floor") if b else FAILED


def cast(value, dtype, source):
    """Convert a value to a decimal type or from one."""
    if dtype == "str":
        return f"{value:f}"
    if dtype in FLOATS:
        return oracle.fit(float(value), dtype)
    if dtype in INTEGERS:
        return oracle.fit(int(value), dtype)
    if dtype == "bool":
        return value != 0
    if source in FLOATS:
        return fit(str(np.float32(value) if source == "f32" else value), dtype)
    if source != "str":
        return fit(value, dtype)
    is_number = re.fullmatch(r"\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*", value, re.ASCII)
    return fit(value.strip(), dtype) if is_number else FAILED
