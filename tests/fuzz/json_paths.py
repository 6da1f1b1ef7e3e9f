"""Asks random paths of whole and damaged documents, and compares with Python's `json` and DuckDB.

python -m tests.fuzz.json_paths [SEEDS]
"""

import random
import sys

import duckdb
import pyarrow as pa

import turbine
from tests.arrow.layouts import guarded
from tests.functions import json_oracle as oracle
from tests.functions.json_oracle import MISSING, Object
from tests.fuzz import json_documents
from turbine import functions as fn


def draw_documents(draw, count):
    """Return documents as bytes. Some are lone values, and many are damaged."""
    schema = json_documents.draw_struct(draw, json_documents.RARE, 3)
    runs = json_documents.draw_whole(draw, schema, 1 + count // 16)
    writer = json_documents.Writer(draw, 0.3)
    runs += [[writer.anything(1).encode() for _ in range(8)] for _ in range(1 + len(runs) // 4)]
    whole = [document for run in runs for document in run]
    # Spaces in front move each token across the ends of the lines of 64 bytes.
    some = [*whole, *json_documents.draw_documents(draw, runs, count)]
    return [each and b" " * draw.choice([0, draw.randrange(64)]) + each for each in some]


def draw_steps(draw, values, wildcards=0.0):
    """Return a path that mostly leads somewhere in one of some parsed documents."""
    value, steps = draw.choice(values or [None]), []
    while draw.random() < (0.8 if isinstance(value, list) and value else 0.1):
        if not (isinstance(value, list) and value):
            step = draw.choice(["a", "id", 0, -1, 7])
        elif type(value) is Object:
            step, value = draw.choice(value)
        else:
            value = value[step := draw.randrange(-len(value), len(value))]
        if draw.random() < wildcards:
            is_free = oracle.DESCENDANTS not in steps
            step = draw.choice([oracle.MEMBERS, oracle.ITEMS, *[oracle.DESCENDANTS] * is_free])
        steps.append(oracle.MEMBERS if step == "" and wildcards else "a" if step == "" else step)
    return steps


def check(seed, count=400):
    """Check one set of documents, and return how many were validated and how many answers given."""
    draw = random.Random(seed)
    documents = draw_documents(draw, count)
    parsed = [None if each is None else oracle.parse(each) for each in documents]
    column = guarded(pa.record_batch({"j": pa.array(documents, pa.binary())}), "end")
    found = turbine.compile(fn.json_valid("j"))(column).to_pylist()
    for document, value, is_valid in zip(documents, parsed, found, strict=True):
        assert is_valid == (None if document is None else value is not MISSING), (seed, document)

    texts = [each.decode() for each, is_valid in zip(documents, found, strict=True) if is_valid]
    values, batch = list(map(oracle.parse, texts)), pa.record_batch({"j": texts})
    connection = duckdb.connect(config={"threads": 1}).from_arrow(pa.table(batch))
    # Each seed has the same functions in the same order, so that they all share one kernel.
    asked = [(name, draw_steps(draw, values)) for name in oracle.ANSWERS]
    for name in list(oracle.ANSWERS)[:-1]:
        steps = draw_steps(draw, values, 0.4)
        asked.append((name, steps if tuple in map(type, steps) else [*steps, oracle.ITEMS]))
    outputs = {str(n): getattr(fn, f)("j", oracle.spelled(s)) for n, (f, s) in enumerate(asked)}
    results = turbine.compile(outputs)(guarded(batch, "end"))
    results.validate(full=True)
    for (name, steps), ours in zip(asked, results.columns, strict=True):
        path = oracle.spelled(steps)
        call = duckdb.FunctionExpression(
            name, duckdb.ColumnExpression("j"), duckdb.ConstantExpression(path)
        )
        theirs = [row for (row,) in connection.select(call).fetchall()]
        for text, value, our, their in zip(texts, values, ours.to_pylist(), theirs, strict=True):
            assert our == their == oracle.answer(name, value, steps), (
                seed,
                name,
                path,
                text,
                our,
                their,
            )
    return len(documents), len(texts) * len(asked)


if __name__ == "__main__":
    counts = [check(seed) for seed in range(int(sys.argv[1]) if sys.argv[1:] else 200)]
    print("{:,} documents and {:,} answers agree".format(*map(sum, zip(*counts, strict=True))))
