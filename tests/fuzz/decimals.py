"""Random decimal types, and values that are near their edges, near ties and near 2**63."""

from decimal import Decimal

import pyarrow as pa

from tests.functions import decimal_oracle

DIGITS = [(1, 1), (4, 1), (9, 0), (9, 4), (15, 2), (15, 2), (18, 0), (18, 9), (18, 18), (19, 2)]
DIGITS += [(25, 7), (30, 0), (38, 0), (38, 2), (38, 18), (38, 30), (38, 38)]
TYPES = [decimal_oracle.named(*each) for each in DIGITS]


def maker(draw, dtype):
    """Return a generator of a column's values. Often all are small, so blocks take quick routes."""
    precision, scale = decimal_oracle.digits(dtype)
    most = min(precision, draw.choice([3, 9, 15, 38, 38]))

    def make():
        power = 10 ** draw.randint(0, most)
        edges = [0, power, power - 1, power // 2, 15 * power // 10, 25 * power // 10]
        edges.append(2 ** draw.choice([31, 32, 51, 53, 63, 64, 126]) + draw.randint(-1, 1))
        size = draw.choice(edges) if draw.random() < 0.3 else draw.randrange(power)
        return Decimal(f"{draw.choice([1, 1, -1]) * min(size, 10**most - 1)}e{-scale}")

    return make


def numeral(draw):
    value = maker(draw, draw.choice(TYPES))()
    return draw.choice([f"{value:f}"] * 6 + [f" {value:+f}\t", f"{value:E}", f"{value:050f}"])


def in_other_width(values):
    """Return decimals in the narrowest of Arrow's types that holds them, or else in the widest."""
    precision, scale = values.type.precision, values.type.scale
    make = pa.decimal32 if precision <= 9 else pa.decimal64 if precision <= 18 else pa.decimal256
    return pa.array(values.to_pylist(), make(precision, scale))
