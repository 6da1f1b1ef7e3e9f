"""Decimals, narrow and wide."""

from decimal import Decimal

from tests.functions.case import OVERFLOW, UNFIT, N, a, b, case, of
from turbine import functions as fn


def decimals(*texts):
    return [Decimal(text) if isinstance(text, str) else text for text in texts]


LARGE = "-123456789012345678901234567890.125"

CASES = [
    case(
        a * b,
        "decimal(38,4)",
        decimals("28.5375", "-185185183518518518351851851835.1875", N, OVERFLOW),
        a=of("decimal(33,3)", *decimals("19.025", LARGE, N, LARGE)),
        b=of("decimal(9,1)", *decimals("1.5", "1.5", 1, 10**7)),
    ),
    case(
        fn.cast(fn.cast(a, "decimal(33,3)") - Decimal("0.5"), "str"),
        "str",
        ["0.501", "-123456789012345678901234567890.625", "99.500", N, UNFIT, UNFIT],
        a=["1.0005", LARGE, " 1e2", N, "1e30", "1.2.3"],
    ),
]
