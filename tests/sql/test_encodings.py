"""Blobs, encodings and the functions of the web in SQL."""

import random

import duckdb
import pyarrow as pa
import pytest

import turbine
from turbine import dataframe as tdf
from turbine import functions as fn
from turbine.expr.node import walk
from turbine.planner.fingerprints import fingerprints_of

DATA = pa.table(
    {
        "b": [bytes(range(256)), b"", b"a'\\\"", "é".encode(), None],
        "s": ["a b+c/é~%2F" * 9, "", "\\x41\\xff", "%", None],
        "e": ["\\xAa\\x00z" * 20, "", "\\x4", "\\X41", None],
        "i": pa.array([-1, 0, 42, 2**31 - 1, None], pa.int32()),
    }
)


def agree(outputs, data=DATA):
    query = f"SELECT {outputs} FROM t"
    connection = duckdb.connect(config={"threads": 1})
    connection.register("t", data)
    theirs = connection.sql(query).to_arrow_table()
    ours = tdf.sql(query, t=data).collect()
    assert ours.schema.types == theirs.schema.types
    for name, found, expected in zip(ours.column_names, ours, theirs, strict=True):
        assert found.to_pylist() == expected.to_pylist(), name


def test_functions_of_columns():
    agree(
        """hex(b), to_hex(s), hex(i), to_binary(i), bin(s), to_base(abs(i), 7, 3), from_hex(hex(i)),
        from_binary(bin(i)), base64(b), from_base64(to_base64(encode(s))), url_encode(s),
        url_decode(s), sha1(b), sha1(s), md5_number_lower(s), md5_number_upper(b), TRY(decode(b))"""
    )


def test_a_blob_as_text():
    agree("b::VARCHAR, b::VARCHAR::BLOB, TRY_CAST(e AS BLOB), concat(b, 1), b || s, b || b || b")


def test_constants():
    agree(
        r"""'\xAA\xbbz'::BLOB, (BLOB '\x00')::VARCHAR, TRY_CAST('\n' AS BLOB), to_base64('\xFFa'),
        decode('\xC3\xA9'), '\xFF'::BLOB || '\x00'::BLOB, sha1('\xFF'), hex('\xFF'), hex(-2)"""
    )


def test_damaged_characters_are_repaired_as_in_duckdb():
    draw, alphabet = random.Random(0), b"a\n\x80\xa9\xbf\xc0\xc3\xe0\xe2\xed\xf0\xf4\xf8"
    blobs = [bytes(draw.choices(alphabet, k=draw.randrange(7))) for _ in range(3000)]
    agree("decode(b, 'replace'), decode(b, 'ignore'), TRY(decode(b))", pa.table({"b": blobs}))


@pytest.mark.parametrize(
    ("sql", "error", "words"),
    [
        ("e::BLOB", turbine.ComputeError, r"row 2: .* backslash .* encode\(\)"),
        ("decode(b)", turbine.ComputeError, "row 0: the bytes are not UTF-8"),
        ("hex(i / 2)", turbine.ExpressionError, "expected an integer, text or bytes"),
        ("to_base(i, 37)", turbine.ExpressionError, "from 2 to 36"),
        ("to_base(i, 2, 65)", turbine.ExpressionError, "from 0 to 64"),
        ("ip_in(s, e)", turbine.ExpressionError, "not a constant"),
    ],
)
def test_mistakes_are_named(sql, error, words):
    with pytest.raises(error, match=words):
        turbine.compile(turbine.parse(sql))(DATA)


def test_stored_state_knows_the_operator_as_concat():
    roots = [turbine.parse("a || 'x' || b").node, fn.concat(fn.concat("a", "x"), fn.col("b")).node]
    fingerprints = fingerprints_of(walk(roots), for_storage=True)
    assert fingerprints[roots[0]] == fingerprints[roots[1]]


@pytest.mark.parametrize("count", [1, 70_000])  # the longer list is past the limit on other SQL
def test_a_list_of_networks(count):
    listed = ", ".join(f"'10.{n >> 12}.{n >> 4 & 255}.{n % 16 * 16}/28'" for n in range(count))
    test = turbine.parse(f"ip_in(url_host(url), [{listed}]) OR ip_in(url_host(url), '::1')")
    urls = ["//10.0.0.15/", "//10.17.0.1/", "http://[::1]:80", "//11.0.0.0", "/"]
    assert turbine.evaluate(test, url=urls) == [True, count > 1, True, False, None]
