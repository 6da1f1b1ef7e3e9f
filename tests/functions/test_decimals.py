"""Decimals in expressions, in SQL and in users' functions. The fuzzer checks their values."""

import pickle
import random
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest

import turbine
from tests.functions.case import a, b, of
from turbine import ComputeError, ExpressionError, dataframe, dtypes
from turbine import functions as fn
from turbine.formats import FileError

PRICES = [Decimal("19.99"), Decimal("-0.25"), None]
HUGE = Decimal("123456789012345678901234567890.125")
BATCH = pa.record_batch(
    {
        "a": of("decimal(15,2)", *PRICES),
        "b": of("decimal(33,3)", HUGE, Decimal("2.5"), 1),
        "c": of("decimal(4,1)", Decimal("2.5"), Decimal("-3.5"), 0),
        "i": of("i32", 3, -2, 1),
        "n": of("i64", 3, -2, 1),
        "x": of("f32", 0.1, 1, 2),
        "s": ["19.995", " -1e2", "0.1"],
    }
)
SQL = """a + b; a - i; a + n; 1 - a; a * (1 - c); a * n; b * c; a * 0.1; -a; abs(b); sign(a); a % c
    a / 4; a // 4; round(a, 1); round(b, 2); round(c); round(a, -1); floor(a); ceil(b); trunc(a, 1)
    a > 0.1; a = 19.99; b > 123456789012345678901234567890.124; c BETWEEN 0.06 - 0.01 AND 2.5
    b IN (2.5, 123456789012345678901234567890.125); coalesce(a, 0); if(i > 0, c, 0.125)
    least(a, c); a::INT; c::BIGINT; a::TEXT; a::DOUBLE; s::DECIMAL(5, 2); s::NUMERIC; i::DECIMAL(4)
    TRY_CAST(b AS DECIMAL(10, 2)); 0.1::DECIMAL(38, 30); a * 1e-1; sqrt(abs(a)); nullif(c, 2.5)
    a * if(i > 0, 0.1, 0.25); i * 0.1 * a; a - i * 1e-1 * 0.5; a * (i / 2 + 0.5)"""


def test_sql_gives_the_types_and_values_of_duckdb():
    texts = [text.strip() for line in SQL.splitlines() for text in line.split(";")]
    ours = turbine.compile({text: turbine.parse(text) for text in texts})(BATCH)
    theirs = duckdb.from_arrow(pa.table(BATCH)).select(", ".join(texts)).to_arrow_table()
    for text, expected in zip(texts, theirs.columns, strict=True):
        assert (ours[text].type, ours[text].to_pylist()) == (expected.type, expected.to_pylist()), (
            text
        )


@pytest.mark.parametrize(
    ("expr", "dtype"),
    [
        (fn.col("i") * Decimal("0.1"), "decimal(12,1)"),
        (fn.col("x") * Decimal("0.1"), "f32"),
        (fn.lit(Decimal("1.50")), "decimal(3,2)"),
        (fn.lit(Decimal("1e3")), "decimal(4,0)"),
        (fn.lit(Decimal("1e-50")), "f64"),
        (fn.lit(Decimal("NaN")), "f64"),
        (fn.coalesce(fn.col("x"), Decimal("0.1")), "f32"),
        (a * 0.1, "f64"),
        (a + 10**20, "decimal(24,2)"),
        (a + None, "decimal(16,2)"),
        (turbine.parse("i * 0.1"), "f64"),
        (turbine.parse("x * 0.1"), "f32"),
    ],
    ids=repr,
)
def test_the_type_of_a_literal_follows_what_is_beside_it(expr, dtype):
    program = pickle.loads(pickle.dumps(turbine.compile({"out": expr})))
    assert program.output_schema(BATCH.schema).types == [dtypes.resolve(dtype)]


def test_a_literal_is_compared_by_the_digits_that_it_was_written_with():
    ids, odd = of("i64", 2**53, 2**53 + 1, 1), Decimal(2**53 + 1)
    tests = {
        "float": (a == 19.99, [True, False, None]),
        "between digits": (a <= Decimal("19.989"), [False, True, None]),
        "out of range": (a < 10**60, [True, True, None]),
        "infinity": (a < float("inf"), [True, True, None]),
        "beside f32": (fn.col("x") == Decimal("0.1"), [True, False, False]),
        "integer": (fn.col("id") == odd, [False, True, False]),
        "list": (fn.is_in("id", [odd]), [False, True, False]),
        "long list": (fn.is_in(a, [n / 100 for n in range(2000)]), [True, False, None]),
        "array": (fn.is_in("id", pa.array([odd])), [False, True, False]),
    }
    program = turbine.compile({name: expr for name, (expr, _) in tests.items()})
    expected = {name: values for name, (_, values) in tests.items()}
    assert program(BATCH.append_column("id", ids)).to_pydict() == expected


def test_every_arrow_decimal_is_an_input():
    values = [Decimal(100), Decimal(-2500), None] * 50
    kinds = [pa.decimal32(7, 2), pa.decimal64(7, 2), pa.decimal256(7, 2), pa.decimal128(3, -2)]
    columns = {str(kind): pa.array(values, kind) for kind in kinds}
    columns["dictionary"] = pa.array(values, pa.decimal128(7, 2)).dictionary_encode()
    outputs = {f"{name} + 1": fn.col(name) + 1 for name in columns} | {
        name: name for name in columns
    }
    result = turbine.compile(outputs, where=fn.col("dictionary") < 0)(pa.record_batch(columns))
    for name, given in columns.items():
        assert pa.types.is_decimal128(result[f"{name} + 1"].type)
        assert result[f"{name} + 1"].to_pylist() == [-2499] * 50
        assert (result[name].type, result[name].to_pylist()) == (given.type, [-2500] * 50)


def test_over_38_digits_can_only_be_cast():
    long = pa.array([Decimal("1.25")], pa.decimal256(50, 2))
    with pytest.raises(ExpressionError, match=r'more than 38.*cast\(col\("a"\), "decimal\(38,2\)"'):
        turbine.evaluate(a + 1, a=long)
    assert turbine.evaluate(a.cast("decimal(38,2)") + 1, a=long) == [Decimal("2.25")]


def test_an_overflow_names_its_repair():
    large = of("decimal(15,2)", 1, 10**12)
    with pytest.raises(ComputeError, match=r"row 1: .* overflows decimal\(18,4\).*decimal\(38,s\)"):
        turbine.evaluate(a * a, a=large)
    assert turbine.evaluate(a.cast("decimal(38,2)") * a, a=large) == [1, 10**24]


def test_a_file_gives_a_declared_decimal_every_digit_and_rounds_none(tmp_path):
    def read(*cells, **options):
        (path := tmp_path / "prices.csv").write_text("".join(f"{c};x\n" for c in ("a", *cells)))
        frame = dataframe.read_csv(path, types="a:decimal(33,3)", separator=";", **options)
        return frame.collect()["a"].to_pylist()

    assert read(HUGE, "", "1.2500", "0", "5e-3") == [HUGE, None, 1.25, 0, Decimal("0.005")]
    assert read(str(HUGE).replace(".", ","), "1.000,5", decimal=",") == [HUGE, 1000.5]
    with pytest.raises(FileError, match=r"'0.0005' in column 'a' is no decimal\(33,3\)"):
        read("1", "0.0005")


@pytest.mark.parametrize("scale", [0, 18, 30])
def test_large_values_divide_and_round_to_floats_exactly(scale):
    """Each run of rows has values of one size, so that its blocks take one of the routes."""
    draw, dtype, pairs = random.Random(scale), f"decimal(38,{scale})", []
    for bits in range(50, 126, 5):
        for quotient_bits in (10, 47, 49):
            for _ in range(32):
                divisor = draw.getrandbits(bits - quotient_bits) + 1
                multiple = divisor * draw.getrandbits(quotient_bits)
                tie = (2**53 + 2 * draw.getrandbits(52) + 1) * 10**scale * 2**bits
                tie >>= tie.bit_length() - bits
                near = draw.choice([multiple, multiple, tie]) if quotient_bits > 10 else multiple
                pair = near + draw.randint(-1, 1), divisor
                pairs.append([draw.choice([1, -1]) * each for each in pair])
    columns = ([Decimal(f"{n}e{-scale}") for n in column] for column in zip(*pairs, strict=True))
    batch = pa.record_batch([of(dtype, *column) for column in columns], ["a", "b"])
    found = turbine.compile({"quotient": a // b, "float": a.cast("f64")})(batch)
    assert found["quotient"].to_pylist() == [x // y for x, y in pairs]
    assert found["float"].to_pylist() == [x / 10**scale for x, _ in pairs]


def test_the_spelling_of_the_type():
    schema = dtypes.resolve_schema("a:decimal(10, 2),b:map[str,decimal(4,1)],c:DECIMAL(5)")
    assert list(map(dtypes.name, schema.types)) == [
        "decimal(10,2)",
        "map[str,decimal(4,1)]",
        "decimal(5,0)",
    ]


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: a.cast("decimal"), r"as in decimal\(10,2\)"),
        (lambda: a.cast("decimal(2,3)"), "after the point"),
        (lambda: a.cast(pa.decimal64(9, 2)), r"use decimal\(9,2\)"),
        (lambda: fn.lit(Decimal("1.005"), "decimal(5,2)"), "1.005 does not fit"),
        (lambda: fn.lit(Decimal("1.5"), "i64"), "1.5 does not fit"),
        (lambda: b.cast("decimal(38,30)") * a.cast("decimal(38,9)"), "39 digits after the point"),
        (lambda: fn.is_in(a, ["19.99"]), "cannot compare"),
    ],
)
def test_mistakes_are_named(build, words):
    with pytest.raises(ExpressionError, match=words):
        turbine.compile(build(), schema=BATCH.schema)


def test_a_function_takes_and_returns_decimals_as_its_hints_say():
    @turbine.udf(return_dtype="decimal(10,2)")
    def with_tax(price: Decimal, rate: Decimal) -> Decimal:
        return (price * (1 + rate)).quantize(Decimal("0.01"))

    @turbine.udf
    def halved(number: Decimal) -> Decimal:
        return number / 2

    @turbine.udf
    def scaled(number: float, factor) -> float:
        return number * factor

    outputs = {"tax": with_tax(a, Decimal("0.2")), "half": halved("i"), "float": scaled(a, 2)}
    outputs["literal"] = scaled("i", Decimal("0.5"))
    result = turbine.compile(outputs)(BATCH)
    assert result.schema.types[:2] == [pa.decimal128(10, 2), pa.decimal128(38, 18)]
    assert result.to_pydict() == {
        "tax": [Decimal("23.99"), Decimal("-0.30"), None],
        "half": [Decimal("1.5"), -1, Decimal("0.5")],
        "float": [39.98, -0.5, None],
        "literal": [1.5, -1.0, 0.5],
    }
