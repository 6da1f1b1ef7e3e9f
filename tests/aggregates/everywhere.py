"""One aggregate for each kind of state that depends on more than a total, and their plain results.

They are grouped by a UUID and by ordered categories.
"""

import functools
import math
import operator
import random
import statistics
import uuid
from collections import Counter

import pyarrow as pa
import pytest

from turbine import aggregates as agg
from turbine import functions as fn

KEYS = ["user", "level"]
VALUES = agg.Multi(
    all=agg.List("n"),
    text=agg.StringAgg("word", " "),
    latest=agg.Last("tags"),
    mode=agg.Mode("word"),
    top=agg.ApproxTopK("word", 2),
    median=agg.Median("n"),
    distinct=agg.List(fn.col("n") % 3).distinct(),
    bits=agg.BitXor("n"),
    product=agg.Product(fn.col("n") % 2 + 1),
    share=100 * agg.CountIf(fn.col("n") > 20) / agg.Count(),
)
LEVELS = ["low", "mid", "high"]
_USERS = [uuid.UUID(int=1), uuid.UUID(int=2**127), None]


def _table():
    draw, count = random.Random(0), 90
    users = [user and user.bytes for user in draw.choices(_USERS, k=count)]
    ranks = pa.array(draw.choices([0, 2], k=count), pa.int32())
    return pa.table(
        {
            "t": [10 * (row // 30) * 30 + draw.randrange(40) for row in range(count)],
            "user": pa.array(users, pa.uuid()),
            "level": pa.DictionaryArray.from_arrays(ranks, LEVELS, ordered=True),
            "n": draw.sample(range(count), count),
            "word": draw.choices(["a", "b", "a longer word"], k=count),
            "tags": [[{"tag": "x" * n} for n in range(row % 3)] for row in range(count)],
        }
    )


TABLE = _table()


def _results(rows):
    numbers, words = [row["n"] for row in rows], [row["word"] for row in rows]
    return {
        "all": numbers,
        "text": " ".join(words),
        "latest": rows[-1]["tags"],
        "mode": statistics.mode(words),
        "top": [word for word, _ in Counter(words).most_common(2)],
        "median": statistics.median(numbers),
        "distinct": list(dict.fromkeys(n % 3 for n in numbers)),
        "bits": functools.reduce(operator.xor, numbers),
        "product": math.prod(n % 2 + 1 for n in numbers),
        "share": pytest.approx(100 * sum(n > 20 for n in numbers) / len(rows)),
    }


def check(result, rows=None, belongs=lambda row, found: True):
    """Check that a result has the values of the rows that belong to each group, and all of them."""
    rows = TABLE.to_pylist() if rows is None else rows
    assert result.schema.types[:2] == TABLE.select(KEYS).schema.types
    assert all(chunk.dictionary.to_pylist() == LEVELS for chunk in result["level"].chunks)
    seen = set()
    for found in result.to_pylist():
        own = [r for r in rows if all(r[key] == found[key] for key in KEYS) and belongs(r, found)]
        assert {name: found[name] for name in VALUES.members} == _results(own)
        seen |= {row["n"] for row in own}
    assert len(seen) == len(rows)
