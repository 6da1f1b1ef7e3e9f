"""Expressions that take more than one kernel."""

from tests.functions.case import (
    F,
    N,
    a,
    b,
    case,
)
from turbine import functions as fn

# Nulls must survive the passage from one kernel to the next.
WIDE = {f"c{n}": [1, N if n == 0 else 1] for n in range(70)}
CASES = [
    case(fn.length((a + b).cast("str")) + 1, "i32", [2, N], a=[1, N], b=[2, 2]),
    case(~fn.is_in(a + b, range(20)), "bool", [F, N], a=[1, N], b=[2, 2]),
    case(sum(map(fn.col, WIDE)), "i64", [70, N], **WIDE),
]
