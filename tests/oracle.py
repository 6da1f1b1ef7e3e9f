"""The semantics in plain Python, one row at a time. It shares no code with Turbine.

A value is a Python value, None for null, or FAILED.
"""

import math
import operator
import re
import struct
from fractions import Fraction

FAILED = type("Failed", (), {"__repr__": lambda self: "FAILED"})()
INTEGERS = [f"{sign}{bits}" for sign in "iu" for bits in (8, 16, 32, 64)]
FLOATS = ["f32", "f64"]


def bits(dtype):
    return int(dtype[1:])


def limits(dtype):
    size = 2 ** bits(dtype)
    return (0, size - 1) if dtype[0] == "u" else (-size // 2, size // 2 - 1)


def fit(value, dtype):
    """An exact result as a type holds it."""
    if dtype in INTEGERS:
        return value if limits(dtype)[0] <= value <= limits(dtype)[1] else FAILED
    if dtype == "f64":
        return float(value)
    if isinstance(value, int):  # straight to 24 bits, without rounding to 53 first
        step = 2 ** max(0, abs(value).bit_length() - 24)
        value = round(Fraction(value, step)) * step
    try:
        return struct.unpack("f", struct.pack("f", value))[0]
    except OverflowError:
        return math.copysign(math.inf, value)


def common(a, b):
    if a in FLOATS or b in FLOATS:
        return "f32" if all(t == "f32" or bits(t) <= 16 for t in (a, b)) else "f64"
    low, high = min(limits(a)[0], limits(b)[0]), max(limits(a)[1], limits(b)[1])
    holding = [t for t in INTEGERS if limits(t)[0] <= low and high <= limits(t)[1]]
    return min(holding, key=bits, default="i64")


def literal_type(value, beside):
    if isinstance(value, float):
        fits = beside == "f32" and math.isinf(fit(value, "f32")) == math.isinf(value)
        return "f32" if fits and (fit(value, "f32") == 0) == (value == 0) else "f64"
    if fit(value, beside) == value:
        return beside
    return "u64" if value >= 2**63 else "i64"


def strict(function):
    """A null settles the row. Otherwise a failure spreads."""

    def apply(*args):
        if any(arg is None for arg in args):
            return None
        return FAILED if any(arg is FAILED for arg in args) else function(*args)

    return apply


def promoted(function, dtype):
    """A function of numbers that are first converted to one type."""
    convert = strict(lambda value: fit(value, dtype))
    settle = strict(lambda *args: strict(lambda result: fit(result, dtype))(function(*args)))
    return lambda *args: settle(*map(convert, args))


def ieee_divide(a, b):
    if b != 0:
        return a / b
    return math.nan if a == 0 or a != a else math.copysign(math.inf, a) * math.copysign(1, b)


def floor_divide(a, b):
    if b == 0:
        return FAILED if isinstance(a, int) else ieee_divide(a, b)
    return a // b


def modulo(a, b):
    return a % b if b != 0 else FAILED if isinstance(a, int) else math.nan


def remainder(a, b):
    if isinstance(a, int):
        return FAILED if b == 0 else abs(a) % abs(b) * (-1 if a < 0 else 1)
    return math.nan if b == 0 or math.isinf(a) else math.fmod(a, b)


def propagating_nan(pick):
    return lambda a, b: math.nan if a != a or b != b else pick(a, b)


def sign(a):
    return 1 if a > 0 else -1 if a < 0 else a


def to_whole(function):
    def apply(a):
        if isinstance(a, int) or not math.isfinite(a):
            return a
        return math.copysign(function(a), a)

    return apply


def cast(value, dtype):
    if dtype == "str":
        return str(value).lower() if isinstance(value, bool) else str(value)
    if isinstance(value, str):
        return fit(int(value), dtype) if re.fullmatch(r" *[+-]?[0-9]+ *", value) else FAILED
    if dtype == "bool":
        return value != 0
    if dtype in INTEGERS:
        return fit(int(value), dtype) if math.isfinite(value) else FAILED
    result = fit(int(value) if isinstance(value, bool) else value, dtype)
    return FAILED if math.isinf(result) and not math.isinf(value) else result


def forgiving(function, default):
    return strict(lambda *args: default if function(*args) is FAILED else function(*args))


def connective(decisive):
    def apply(a, b):
        for outcome in (decisive, FAILED, None):
            if a is outcome or b is outcome:
                return outcome
        return not decisive

    return apply


def when(condition, then, otherwise):
    return FAILED if condition is FAILED else then if condition else otherwise


def coalesce(a, b):
    return b if a is None else a


def is_null(a):
    return FAILED if a is FAILED else a is None


COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
