"""Random values, most of them near some edge. A time is its number of ticks or days."""

import math

import pyarrow as pa

from tests.functions import decimal_oracle, oracle
from tests.fuzz import decimals
from turbine.dtypes import resolve

TIMES = ["date", "ts_s", "ts_ms", "ts_us", "ts_ns", "ts_ms[Europe/Paris]", "ts_us[Asia/Kathmandu]"]
NESTED = {"list": pa.list_(pa.string()), "struct": pa.struct({"n": pa.int64(), "s": pa.string()})}

_ASCII = "aabbksiABKSIzZ@[`{0179 ./-_,\\(+\n\t\0\x1c\x7f"
# With letters whose other case has another length, or is ASCII, and with Unicode's spaces.
_ALPHABETS = [
    "ab",
    "abAB ",
    _ASCII,
    _ASCII,
    _ASCII + "éÉ",
    _ASCII + "éÉßİıſ\u212aΣςȺⱥ日😀\xa0\u2003٣",
]
_WORDS = ["", "Bot", "robot 9", "GoogleBot/2.1", "a,b", " true", "FALSE", "GET /a/7 HTTP/1.1"]
_NUMERALS = [
    "0x1",
    "1_0",
    "-0",
    "+7",
    "--1",
    "1e3",
    "1e999",
    ".5",
    "5.",
    ".",
    "-",
    "1e",
    "nan",
    "-inf",
]


def array(values, dtype):
    if oracle.is_time(dtype):
        return pa.array(values, pa.int32() if dtype == "date" else pa.int64()).view(resolve(dtype))
    return pa.array(values, NESTED.get(dtype) or resolve(dtype))


def number(draw, dtype):
    if dtype in oracle.FLOATS:
        odd = [0.0, -0.0, 0.5, 2.5, math.nan, math.inf, -math.inf, 1e30, 2.0**63, 2.0**53, 1e-5]
        odd.append(draw.uniform(-1, 1) * 10 ** draw.randint(-30, 30))
        usual = [draw.uniform(-50, 50), float(draw.randint(-9, 9))]
        return oracle.fit(draw.choice(odd if draw.random() < 0.15 else usual), dtype)
    low, high = oracle.limits(dtype)
    if draw.random() < 0.1:
        power = min(high, 10 ** draw.randrange(20)) - draw.randrange(2)
        return draw.choice([low, high, high - 1, power, draw.randint(low, high)])
    return draw.randint(max(low, -9), 9)


def moment(draw, dtype):
    """Return a time from 1930 to 2200, often on the hour or on a night when clocks change."""
    seconds = draw.choice([0, 951_868_800, 1_616_893_200, 1_635_642_000, 1_609_459_200])
    seconds += 1800 * draw.randint(-50, 50)
    if draw.random() < 0.6:
        seconds = draw.randint(-1_262_304_000, 7_258_118_400)
    nanos = seconds * 10**9 + draw.choice([0, -1, 250_000_000, draw.randrange(10**9)])
    return nanos // oracle.tick(dtype)


def damaged(draw, text, alphabet):
    """Return a text with one character changed, added or dropped."""
    place = draw.randint(0, len(text))
    return text[:place] + draw.choice(["", *alphabet]) + text[place + draw.randrange(2) :]


def numeral(draw):
    value = number(draw, draw.choice(["i8", "i32", "i64", "i64", "u64", "f64"]))
    text = draw.choice(
        [str(value)] * 6 + [f" {value}  ", f"{value:025}", f"{value:+}", f"{value:E}"]
    )
    if draw.random() < 0.15:
        return draw.choice([*_NUMERALS, damaged(draw, text, "019 .-+eé"), text + "0"])
    return text


def texts(draw):
    """Return a generator of a column's texts. Many differ from an earlier one in one character."""
    alphabet, made = draw.choice(_ALPHABETS), [draw.choice(_WORDS)]
    edges = draw.choice(
        [[2, 4, 8], [12, 16], [2, 8, 12, 16, 24, 32], [32, 48, 64], [2, 64, 128, 300]]
    )

    def make():
        if (choice := draw.random()) < 0.1:
            return draw.choice(_WORDS)
        fresh = "".join(draw.choices(alphabet, k=draw.choice(edges) + draw.randint(-2, 2)))
        made.append(damaged(draw, draw.choice(made), alphabet) if choice < 0.5 else fresh)
        return made[-1]

    return make


def maker(draw, dtype):
    if oracle.is_time(dtype):
        return lambda: moment(draw, dtype)
    if dtype in oracle.INTEGERS + oracle.FLOATS:
        return lambda: number(draw, dtype)
    if decimal_oracle.is_decimal(dtype):
        return decimals.maker(draw, dtype)
    if dtype.startswith("list["):
        item, sizes = maker(draw, dtype[5:-1]), draw.choice([[0, 1, 2, 3, 5], [0, 2, 8, 9, 17, 70]])
        share = draw.choice([0, 0, 0.2])
        return lambda: [
            None if draw.random() < share else item() for _ in range(draw.choice(sizes))
        ]
    text = texts(draw)
    return {
        "map[str,i64]": lambda: [
            *{text(): draw.choice([None, 7, -1]) for _ in range(draw.randrange(4))}.items()
        ],
        "bool": lambda: draw.random() < 0.5,
        "str": text,
        "binary": lambda: text().encode()[: draw.choice([1, 55, 56, 64, 999])] + b"\xff",
        "list": lambda: [draw.choice([None, text(), text()]) for _ in range(draw.randrange(4))],
        "struct": lambda: {"n": draw.choice([None, 7, -1]), "s": draw.choice([None, text()])},
    }[dtype]


def column(draw, make, rows):
    """Return a column of distinct or repeated values, with no nulls, some or many."""
    pool = [make() for _ in range(draw.choice([3, 20, rows, rows]))]
    values = pool if len(pool) == rows else draw.choices(pool, k=rows)
    share = draw.choice([0, 0, 0.1, 0.5])
    return [None if draw.random() < share else value for value in values]


def plain(found):
    """Return the values of an array, in the oracle's representation."""
    if pa.types.is_dictionary(found.type):
        found = found.cast(found.type.value_type)
    if pa.types.is_temporal(found.type):
        found = found.cast(f"int{found.type.bit_width}")
    return found.to_pylist()
