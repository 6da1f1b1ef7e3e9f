"""Draws JSON schemas, and documents for them that are well-formed, odd, cut short or damaged."""

import json

import pyarrow as pa

from turbine.dtypes import JSON

NAMES = ["a", "b", "id", "host", "", "é", 'q"t', "東京", "a\0", "k" * 17, "k" * 33, "long_key_" * 8]
INTEGERS = [
    str(sign * (edge + step))
    for edge in (0, 2**7, 2**8, 2**24, 2**31, 10**8, 2**53, 10**16, 10**18, 2**63, 2**64, 10**24)
    for step in (-1, 0, 1)
    for sign in (1, -1)
] + ["-0", "2.0", "-0.0", "1e3", "20e-1", "18446744073709551621", "0.0"]
FLOATS = [
    *("NaN", "Infinity", "-Infinity", "1e308", "1.8e308", "1e999", "5e-324", "1e-999", "0e999"),
    *("3.4028235e38", "3.4028234e38", "1E+2", "9007199254740993.0", "1.6777217e7", "0.5", "-0e0"),
    *("1.00000000000000011102230246251565404236316680908203125", "0." + "0" * 30 + "1"),
    *("9223372036854775808.5", "1844674407370955162.1", "1e99999999999999999999"),
]
PIECES = [
    *(
        "a",
        "text ",
        "x" * 29,
        "y" * 61,
        "é",
        "東",
        "😀",
        "\u07ff\u0800\ud7ff\ue000\U0010ffff",
        "\x7f",
    ),
    *(r"\n", r"\"", r"\\", r"\/", r"\b\f\r\t", r"\u0000", r"\u00e9", r"\u07FF\u0800", r"\uffff"),
    *(r"\ud83d\ude00", r"\udbff\udfff", "é" * 31, "東" * 21, "😀" * 16),
]
TIMES = [
    *("2024-01-05", "2024-02-30", "20240105", "2024-01-05T00:00:00", "2024-01-05 10:20:30.123Z"),
    *("2024-01-05T10:20:30.000001+02:00", "0001-01-01", "0000-01-01", "9999-12-31T23:59:59"),
    *("1700000000", "1700000000000", r"2024-01-05T00\u003a00", "soon", " 2024-01-05"),
]
COUNTS = ["0", "-1", "19000", "2932897", "1700000000", "1700000000000", "1700000000000000000"]
DAMAGE = [
    *(bytes([byte]) for byte in b'{}[]",:\\ \t\n\r\f\0\x1f-+.0019eEunN/'),
    *(
        b"null",
        b"true",
        b"-NaN",
        b"\\ud800",
        b"\\udc00",
        b"\\u12",
        b"\\x",
        b"\xef\xbb\xbf",
        b"[[]]",
    ),
    *(b"\x80", b"\xc0\x80", b"\xc2", b"\xe0\x9f\xbf", b"\xed\xa0\x80", b"\xf0\x8f\xbf\xbf"),
    *(b"\xf4\x90\x80\x80", b"\xf5\x80\x80\x80", b"\xe2\x82", b"\xff", b',"a":1', b" " * 70),
]
COMMON = [pa.string(), pa.int64(), pa.float64(), pa.bool_()]
RARE = [
    *(pa.null(), JSON, pa.uint64(), pa.int8(), pa.uint32(), pa.float32(), pa.binary()),
    *(pa.decimal128(9, 2), pa.large_string(), pa.dictionary(pa.int32(), pa.string())),
    *(pa.string_view(), pa.binary(1), pa.map_(pa.int64(), pa.bool_())),
    *(pa.decimal128(38, 20), pa.decimal32(4, 1)),
]
TEMPORAL = [pa.timestamp("ms"), pa.timestamp("s", "Europe/Paris"), pa.date32(), pa.time32("ms")]


def draw_type(draw, scalars, depth):
    if depth == 0 or draw.random() < 0.7:
        return draw.choice(draw.choice([COMMON, scalars]))
    inner = draw_type(draw, scalars, depth - 1)
    return draw.choice(
        [pa.list_(inner), pa.map_(pa.string(), inner), draw_struct(draw, scalars, depth - 1)]
    )


def draw_struct(draw, scalars, depth):
    names = draw.sample(NAMES, draw.randint(depth > 2, 2 + depth))
    return pa.struct((name, draw_type(draw, scalars, depth)) for name in names)


class Writer:
    """Writes values of a type. Each writer has its own spacing, and its own share of oddities."""

    def __init__(self, draw, oddness):
        self.draw, self.oddness = draw, oddness
        self.comma, self.colon, self.space = draw.choice(
            [(",", ":", ""), (",", ":", ""), (", ", ": ", ""), (" ,\r\n\t", " : ", "\n  ")]
        )

    def is_odd(self):
        return self.draw.random() < self.oddness

    def value(self, dtype):
        draw, types = self.draw, pa.types
        if self.is_odd():
            return draw.choice(["null", " null", " " + self.value(dtype), self.anything(2)])
        if types.is_struct(dtype):
            items = [(f.name, self.value(f.type)) for f in dtype if not self.is_odd()]
            if self.is_odd():
                items.insert(draw.randint(0, len(items)), (draw.choice(NAMES), self.anything(2)))
            return self.members(draw.sample(items, len(items)) if self.is_odd() else items)
        if types.is_map(dtype):
            keys = NAMES if dtype.key_type == pa.string() else ["1", "01", "2", "-3"]
            keys = (draw.choices if self.is_odd() else draw.sample)(keys, k=draw.randrange(5))
            return self.members((key, self.value(dtype.item_type)) for key in keys)
        if types.is_list(dtype):
            return self.enclosed(
                "[]", [self.value(dtype.value_type) for _ in range(draw.randrange(4))]
            )
        text = self.scalar(dtype)
        return f'"{text}"' if self.is_odd() and text[0] != '"' else text

    def scalar(self, dtype):
        draw, types = self.draw, pa.types
        if types.is_integer(dtype):
            bits = draw.randrange(dtype.bit_width)
            return draw.choice(INTEGERS) if self.is_odd() else str(draw.getrandbits(bits))
        if types.is_floating(dtype):
            if self.is_odd():
                return draw.choice(draw.choice([FLOATS, INTEGERS]))
            return repr(round(draw.gauss() * 10 ** draw.randint(-6, 18), draw.randrange(25)))
        if types.is_timestamp(dtype) or types.is_date(dtype):
            if self.is_odd():
                return draw.choice([f'"{draw.choice(TIMES)}"', draw.choice(COUNTS)])
            return draw.choice([f'"2024-03-{draw.randint(10, 31)}"', str(draw.randrange(10**5))])
        if types.is_decimal(dtype):
            if self.is_odd():
                return draw.choice([*FLOATS, *INTEGERS, "0e99999999999999999999", "1.2500e1", "1."])
            whole = draw.randrange(10 ** draw.randint(0, dtype.precision - dtype.scale))
            fraction = "".join(draw.choices("0123456789", k=draw.randint(0, dtype.scale)))
            number = f"{draw.choice(['', '-'])}{whole}.{fraction}".removesuffix(".")
            return draw.choice([number, f'"{number}"'])
        if dtype == JSON:
            return self.anything(2)
        spellings = {
            pa.bool_().id: ["true", "false"],
            pa.null().id: ["null"],
            pa.binary().id: ['"YQ=="', '""'],
            pa.binary(1).id: ['"YQ=="', '"Yg=="'],
            pa.time32("s").id: ['"23:59:59.5"', '"00:00"'],
        }.get(dtype.id)
        if spellings:
            return draw.choice(spellings)
        return f'"{"".join(draw.choices(PIECES, k=draw.randrange(4)))}"'

    def anything(self, depth):
        if self.draw.random() < 0.01:
            levels = self.draw.randint(58, 66)
            return '{"a":[' * (levels // 2) + "]}" * (levels // 2)
        return self.value(draw_type(self.draw, [pa.null()], depth))

    def members(self, items):
        is_ascii = self.is_odd()
        texts = [json.dumps(key, ensure_ascii=is_ascii) + self.colon + text for key, text in items]
        return self.enclosed("{}", texts)

    def enclosed(self, brackets, texts):
        return brackets[0] + self.space + self.comma.join(texts) + self.space + brackets[1]


def damaged(draw, document):
    """Cut a document short, or insert, replace, delete or repeat a few of its bytes."""
    at, choice = int(draw.random() * (len(document) + 1)), draw.random()
    if choice < 0.1:
        return document[:at]
    if choice < 0.7:
        return document[:at] + draw.choice(DAMAGE) + document[at + (choice < 0.4) :]
    if choice < 0.8:
        return document[:at] + draw.randbytes(1) + document[at + 1 :]
    if choice < 0.98:
        return document[:at] + document[max(0, at + draw.randint(-12, 6)) :]
    return draw.choice([None, b"", b" \n", b"\0\0\0\0{" + document, b"\xef\xbb\xbf" + document])


def draw_whole(draw, schema, runs):
    """Return runs of well-formed documents, each from one writer."""
    writers = (Writer(draw, draw.choice([0, 0.02, 0.05, 0.2])) for _ in range(runs))
    return [[writer.value(schema).encode() for _ in range(8)] for writer in writers]


def draw_documents(draw, runs, count):
    """Return about `count` documents from some runs, most of which are damaged copies."""
    return [
        damaged(draw, whole) if draw.random() < 0.9 else whole
        for run in draw.choices(runs, k=1 + count // 8)
        for whole in run
    ]
