"""A lookup gives what a Python dict gives, through any updates."""

import datetime as dt
import pickle
import random
import threading
import uuid
from decimal import Decimal

import pyarrow as pa
import pytest

import turbine
from turbine import aggregates as agg
from turbine import functions as fn

KEYS = {
    "dense": (pa.int64(), lambda n: n - 50),
    "scattered": (pa.int64(), lambda n: (n * 0x9E3779B97F4A7C15) % 2**64 - 2**63),
    "text": (pa.string(), lambda n: str(n) * (n % 12) + f"-{n}"),
}
VALUES = pa.schema({"n": pa.int64(), "s": pa.string(), "items": pa.list_(pa.int64())})


def rows_for(keys, dtype, draw):
    numbers = [draw.choice([None, draw.randrange(1000)]) for _ in keys]
    texts = [n and "x" * (n % 20) for n in numbers]
    lists = [n and [n] for n in [n or None for n in numbers]]
    values = [numbers, [text or None for text in texts], lists]
    return pa.table([keys, *values], pa.schema([("k", dtype), *VALUES]))


@pytest.mark.parametrize(("dtype", "key_of"), KEYS.values(), ids=list(KEYS))
def test_updates_and_deletes(dtype, key_of):
    draw, model = random.Random(1), {}
    lookup = turbine.Lookup(rows_for([], dtype, draw), key="k")
    outputs = {name: lookup.get("k", name) for name in VALUES.names}
    program = turbine.compile({"has": lookup.contains("k"), **outputs})
    for step in range(1, 25):
        keys = [None, *(key_of(draw.randrange(100 * step)) for _ in range(draw.choice([3, 900])))]
        if step % 3 == 0:
            keys = keys if step % 12 else list(model)[5:]
            lookup.delete(keys)
            model = {key: model[key] for key in model.keys() - set(keys)}
        else:
            lookup.update(rows := rows_for(keys, dtype, draw))
            model |= {row.pop("k"): row for row in rows.to_pylist()[1:]}
        asked = [None, *(key_of(draw.randrange(110 * step)) for _ in range(200))]
        absent = {"has": False, **dict.fromkeys(VALUES.names)}
        expected = [{"has": True, **model[key]} if key in model else absent for key in asked]
        assert program(pa.record_batch({"k": pa.array(asked, dtype)})).to_pylist() == expected
        assert len(lookup) == len(model)
    copy = pickle.loads(pickle.dumps(lookup))
    assert {row.pop("k"): row for row in copy.to_arrow().to_pylist()} == model


def decimals(*texts, precision=10):
    return pa.array(map(Decimal, texts), pa.decimal128(precision, 2))


IDS = pa.array([uuid.UUID(int=n).bytes for n in (1, 2**64 + 1)], pa.uuid())


@pytest.mark.parametrize(
    ("stored", "asked", "expected"),
    [
        ([1, 2**53 + 1], [1.0, 1.5, 2.0**53, None], [True, False, False, False]),
        ([0.0, float("nan")], [-0.0, float("nan")], [True, False]),
        ([-1, 5], pa.array([2**64 - 1, 5], pa.uint64()), [False, True]),
        (decimals("1.00", "2.50"), [1, 2], [True, False]),
        (decimals("-1", "1e30", precision=38), decimals("-1", "1"), [True, False]),
        ([dt.date(2024, 1, 1)], [dt.datetime(2024, 1, 1, hour) for hour in (0, 1)], [True, False]),
        (["a", ""], pa.array(["", None, "b"]).dictionary_encode(), [True, False, False]),
        (IDS[:1], IDS, [True, False]),
    ],
)
def test_keys_meet_as_they_compare(stored, asked, expected):
    lookup = turbine.Lookup({"k": stored}, key="k")
    assert turbine.evaluate(lookup.contains("k"), k=asked) == expected


def test_several_keys_and_values_of_other_types():
    values = {
        "flag": [True, False],
        "ratio": pa.array([0.5, None], pa.float32()),
        "day": [dt.date(1969, 1, 1), dt.date(2024, 1, 1)],
        "price": decimals("-1.25", "3"),
        "total": decimals("-1e30", "3", precision=38),
    }
    lookup = turbine.Lookup({"a": [1, 1], "b": ["x", "y"], **values}, key=["a", "b"])
    program = turbine.compile({name: lookup.get([1, "b"], name) for name in values})
    assert program({"b": ["x", "y", "z"]}) == pa.table(values).take([0, 1, None])
    assert program.explain(stage="source").count("find_rows(") == 1


def test_an_aggregator_probes_in_its_kernel_and_keeps_its_stored_state():
    def spending(tiers):
        users = turbine.Lookup({"id": [1, 2], "tier": tiers}, key="id")
        return turbine.Aggregator(
            agg.Sum("x"), {"tier": users.get("u", "tier")}, users.contains("u")
        )

    first, second, rows = (
        spending(["a", "b"]),
        spending(["b", "b"]),
        {"u": [1, 2, 3], "x": [1, 2, 4]},
    )
    first.update(rows)
    second.update(rows)
    second.merge(first.to_arrow())
    assert second.result().sort_by("tier").to_pydict() == {"tier": ["a", "b"], "value": [1, 5]}
    assert first.explain().count("stage ") == 1


def test_no_memo_keeps_an_old_value():
    lookup = turbine.Lookup({"k": ["a"], "n": [1]}, key="k")
    words = fn.list_transform(fn.split("s", " "), lambda word: lookup.get(word, "n"))
    program, batch = turbine.compile(words), pa.record_batch({"s": ["a b"] * 5000})
    for n in (1, 2, 3):
        lookup.update({"k": ["a"], "n": [n]})
        assert program(batch).to_pylist() == [[n, None]] * 5000


def test_a_batch_sees_all_of_an_update_or_none():
    def version(n):
        return pa.table({"k": range(3000), "n": [n] * 3000})

    lookup, seen = turbine.Lookup(version(0), key="k"), []
    program, batch = (
        turbine.compile(lookup.get("k", "n")),
        pa.record_batch({"k": [*range(3000)] * 9}),
    )
    writer = threading.Thread(target=lambda: [lookup.update(version(n)) for n in range(1, 60)])
    program(batch)
    writer.start()
    while writer.is_alive():
        seen.append(program(batch).unique().to_pylist())
    assert all(len(each) == 1 for each in seen) and seen == sorted(seen)
    assert program(batch).unique().to_pylist() == [59]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda t: t.get("k", "nn"), "did you mean 'n'"),
        (lambda t: t.contains(["k", "n"]), "as many values"),
        (lambda t: t.update({"k": [1]}), "no column named 'n'"),
        (lambda t: t.update({"k": [1], "n": [1.5]}), "cannot hold"),
        (lambda t: t.delete(1), "a list of keys"),
        (lambda t: t.delete(["one"]), "cannot compare"),
        (lambda t: turbine.Lookup({"k": [[1]]}, key="k"), "expected a number"),
        (
            lambda t: turbine.evaluate(
                turbine.udf(lambda n: t.delete([n]), return_dtype="i64")(t.get("k", "n")), k=[1]
            ),
            "between batches",
        ),
    ],
)
def test_mistakes(mistake, message):
    lookup = turbine.Lookup({"k": [1], "n": [2]}, key="k")
    with pytest.raises(turbine.TurbineError, match=message):
        mistake(lookup)
    assert lookup.to_arrow().to_pylist() == [{"k": 1, "n": 2}]


def test_floats_that_a_narrow_column_cannot_hold_are_refused():
    narrow = pa.array([1.0], pa.float32())
    table = turbine.Lookup({"id": narrow, "v": narrow}, key="id")
    for rows in ({"id": [2.0], "v": [1e300]}, {"id": [2.0**24 + 1], "v": [1.0]}):
        with pytest.raises(turbine.ExpressionError, match="cannot hold"):
            table.update(rows)
    table.update({"id": [2.0, None], "v": [0.1, None]})
    assert table.to_arrow().to_pydict() == {"id": [1.0, 2.0], "v": [1.0, pytest.approx(0.1)]}
