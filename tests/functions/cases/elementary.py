"""Trigonometric and hyperbolic functions, and those of bits and factors."""

from math import inf, nan, pi

from tests.functions.case import MAX, MIN, OVERFLOW, TRUTHS, F, Fails, N, T, a, b, case, of
from turbine import functions as fn

BACKWARD, NO_FACTORIAL = Fails("count of a shift is negative"), Fails("only from 0 to 20")

CASES = [
    case(fn.sin(a) * fn.cos(a), "f32", [-0.0, nan, N], a=of("f32", -0.0, inf, N)),
    case(fn.degrees(fn.atan2(a, b)), "f64", [45.0, 180.0, 0.0, N], a=[2, 0, 0, N], b=[2, -1, 0, 1]),
    case(fn.radians(fn.cbrt(a)) * fn.tanh(a), "f64", [pi, pi, inf], a=[180**3, -(180**3), inf]),
    case(fn.trunc(a, 1), "f64", [0.3, -1.9, -0.0, 1e308, nan], a=[0.3, -1.99, -0.01, 1e308, nan]),
    case(fn.trunc(a, -2), "i8", [100, -100, 0], a=of("i8", 127, -128, 99)),
    case(a & ~b | 1, "i16", [241, 1, N], a=of("u8", 255, 0, N), b=of("i8", 14, 0, 0)),
    case(a & ~255, "u64", [2**64 - 256], a=of("u64", 2**64 - 1)),
    case(a ^ b, "bool", [F, T, N, T, F, N, N, N, N], **TRUTHS),
    case(
        a << b,
        "i64",
        [MIN, 0, OVERFLOW, OVERFLOW, BACKWARD, N],
        a=[-1, 0, 1, 1, 0, N],
        b=[63, 99, 63, 64, -1, -1],
    ),
    case(a >> b, "i8", [-1, 0, -64, BACKWARD], a=of("i8", -5, 5, -128, 1), b=[256, 8, 1, -256]),
    # The text is searched in every row, since bits do not decide a row as a condition does.
    case(fn.bit_count(b & fn.length(fn.upper(a))), "i8", [1, 2], a=["ab", "abc"], b=[2, -1]),
    case(fn.gcd(a, b), "i64", [0, 2, MAX, OVERFLOW], a=[0, MIN, 0, MIN], b=[0, 6, -MAX, 0]),
    case(fn.lcm(a, b), "i64", [0, 0, 12, OVERFLOW], a=[0, MIN, -4, MAX], b=[0, 0, 6, 2]),
    case(fn.factorial(a), "i64", [2432902008176640000, NO_FACTORIAL, NO_FACTORIAL], a=[20, 21, -1]),
]
