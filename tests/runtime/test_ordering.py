"""The order of rows by several keys, against Python's own stable sort."""

import datetime as dt
import math
import random
from decimal import Decimal

import pyarrow as pa
import pytest

from turbine.runtime.ordering import SortKey, rows_before, sort_rows

TEXTS = ["", "\0", "a", "a\0", "é", "abcdefg", "abcdefgh", "abcdefg\0", "http://example.com/"]
TEXTS += [f"http://example.com/{'x' * (n % 23)}{n}" for n in range(60)]
FLOATS = [0.0, -0.0, 1.5, -1.5, math.inf, -math.inf, math.nan, -math.nan, 2.0**-10]
DECIMALS = [Decimal(f"{sign * 7**n}e-2") for n in range(0, 44, 3) for sign in (1, -1)]
VALUES = {
    pa.null(): [None],
    pa.bool_(): [False, True],
    pa.int8(): range(-128, 128),
    pa.uint32(): [0, 1, 2**31, 2**32 - 1],
    pa.int64(): [-(2**63), 2**63 - 1, *range(-40, 40), *(3**n for n in range(39))],
    pa.uint64(): [0, 1, 2**63 - 1, 2**63, 2**64 - 1],
    pa.float32(): FLOATS,
    pa.float64(): FLOATS,
    pa.decimal32(5, 2): DECIMALS[:4],
    pa.decimal128(38, 2): DECIMALS,
    pa.decimal256(50, 2): DECIMALS,
    pa.duration("us"): [dt.timedelta(seconds=n) for n in range(-5, 5)],
    pa.date32(): [dt.date(1960 + n, 1, 1) for n in range(20)],
    pa.string(): TEXTS,
    pa.string_view(): TEXTS,
    pa.large_binary(): [text.encode() for text in TEXTS],
    pa.dictionary(pa.int8(), pa.string()): TEXTS,
}


def random_key(draw: random.Random, rows: int) -> SortKey:
    dtype = draw.choice(list(VALUES))
    pool = [*VALUES[dtype], *[None] * draw.choice([0, 3])]
    values = pa.array(draw.choices(pool, k=rows + 3), dtype)[3:]
    return SortKey(values, draw.random() < 0.5, draw.random() < 0.5)


def ranks_of(key: SortKey) -> list[float]:
    values = [v if v is None else (1, 0) if v != v else (0, v) for v in key.values.to_pylist()]
    distinct = sorted(set(values) - {None}, reverse=key.descending)
    ranks = {value: rank for rank, value in enumerate(distinct)}
    return [ranks.get(value, -1 if key.nulls_first else math.inf) for value in values]


@pytest.mark.parametrize("rows", [0, 1, 20, 300, 1500])
def test_rows_sort_as_in_python(rows):
    draw = random.Random(rows)
    for _ in range(60):
        keys = [random_key(draw, rows) for _ in range(draw.randint(1, 3))]
        ranks = list(zip(*map(ranks_of, keys), strict=True))
        limit = draw.choice([None, None, 0, 1, 7, 100])
        expected = sorted(range(rows), key=ranks.__getitem__)[:limit]
        order, is_first = sort_rows(keys, limit)
        assert order.tolist() == expected, [key.values.type for key in keys]
        before = [None, *(ranks[row] for row in expected)]
        assert is_first.tolist() == [ranks[row] != before[n] for n, row in enumerate(expected)]
        if rows:
            last = draw.randrange(rows)
            found = rows_before(keys, [key.values[last : last + 1] for key in keys])
            assert found.tolist() == [row for row in range(rows) if ranks[row] < ranks[last]]
