"""Functions of text."""

from datetime import date, time
from hashlib import md5, sha256

import pyarrow as pa

from tests.functions.case import (
    F,
    Fails,
    N,
    T,
    a,
    b,
    c,
    case,
    of,
)
from turbine import functions as fn

CASES = [
    case(fn.lower(a), "str", ["k", "àb", "i", "", N], a=["\u212a", "ÀB", "İ", "", N]),
    case(fn.upper(a), "str", ["ÀB", "Ɐ"], a=["àb", "ɐ"]),
    case(fn.regex_match(fn.lower(a), "^k$"), "bool", [T, F], a=["\u212a", "x"]),
    case(fn.length(a), "i32", [0, 3, 1, N], a=["", "été", "😀", N]),
    case(fn.trim(a), "str", ["a b", "x", ""], a=[" a b\t\n", "\u3000x\xa0", "  "]),
    case(fn.concat(a, b, sep="-"), "str", ["x-1", N, N], a=["x", N, "x"], b=[1, 1, N]),
    case(fn.concat(fn.lit("<"), a, ">"), "str", ["<x>", N], a=["x", N]),
    case(fn.starts_with(a, "a."), "bool", [T, F, N], a=["a.b", "ab", N]),
    case(fn.ends_with(a, ""), "bool", [T, T], a=["", "x"]),
    case(fn.contains(a, "é"), "bool", [T, F], a=["été", "ete"]),
    case(fn.substring(a, 1), "str", ["té", "", ""], a=["été", "x", ""]),
    case(fn.substring(a, -2), "str", ["té", "x", ""], a=["été", "x", ""]),
    case(fn.substring(a, -3, 2), "str", ["ll", "ab"], a=["hello", "ab"]),
    case(fn.substring(a, 0, 0), "str", ["", N], a=["x", N]),
    case(fn.replace(a, "aa", "\\1"), "str", ["\\1\\1a"], a=["aaaaa"]),
    case(fn.replace(a, "", "\\"), "str", ["\\é\\x\\", "\\"], a=["éx", ""]),
    case(a < b, "bool", [T, T, F, N], a=["Z", "z", "x", N], b=["a", "é", "x", "x"]),
    case(fn.split(a, ","), pa.list_(pa.string()), [["x", "", "y"], [""], N], a=["x,,y", "", N]),
    case(fn.split(a, ".", 1), pa.list_(pa.string()), [["1", "2.3"]], a=["1.2.3"]),
    case(fn.regex_match(a, r"\d"), "bool", [T, F], a=["a1", "٣"]),
    case(fn.regex_match(a, "a$"), "bool", [T, F], a=["a", "a\n"]),
    case(fn.regex_match(a, "^.$"), "bool", [T, F], a=["é", ""]),
    case(
        fn.regex_extract(a, r"(x|y)=(?P<n>\d*)(;)?", "n"),
        "str",
        ["12", "", N, N],
        a=["é y=12;", "x=", "z", N],
    ),
    case(fn.regex_extract(a, r"(?P<s>-)?\d", "s"), "str", ["-", N], a=["-1", "1"]),
    case(fn.regex_extract(a, r"\((?P<n>[^]()]+)[)]\Q(\E", "n"), "str", ["?:"], a=["(?:)("]),
    case(fn.regex_extract(a, "(?P<all>.*)", "all"), "str", ["", ""], a=["", ""]),
    case(fn.regex_replace(a, r"(\d)+", r"<\1>"), "str", ["a<2>b<3>", N], a=["a12b3", N]),
    case(fn.regex_replace(a, "^a", ""), "str", ["aa"], a=["aaa"]),
    case(
        fn.concat(fn.strpos(a, b), fn.trim(a, b), fn.lpad(a, 4, b), sep=c),
        "str",
        ["0;t;éété", "1ét-tét-", N, N, Fails("fill is empty")],
        a=["été", "ét-", "x", "x", "x"],
        b=["é", "t", N, "x", ""],
        c=[";", "", ";", N, ""],
    ),
    case(
        fn.concat(fn.substring(a, -3, b), fn.left(a, -b), fn.right(a, b), fn.repeat(a, b), sep="|"),
        "str",
        ["ét|é|té|étéété", "|||", N, Fails("negative"), Fails("16 MiB")],
        a=["été", "abc", "abc", "abc", "abc"],
        b=[2, 0, N, -1, 2**40],
    ),
    case(
        fn.split(a, b),
        pa.list_(pa.string()),
        [["x", "", "y"], [""], N, N, Fails("separator is empty")],
        a=["xééééy", "", N, "x", "x"],
        b=["éé", ",", "", N, ""],
    ),
    case(
        fn.concat(fn.reverse(a), fn.length_grapheme(a), fn.strlen(a), fn.strip_accents(a), sep="|"),
        "str",
        ["cba|3|3|abc", "xe\u0301|2|4|ex", "\u1100\u1161|1|6|\uac00", "|0|0|", N],
        a=["abc", "e\u0301x", "\u1100\u1161", "", N],
    ),
    case(
        fn.regexp_extract_all(a, r"(-)?\d+", 1),
        pa.list_(pa.string()),
        [["-", N], [], N],
        a=["é -12 3", "", N],
    ),
    case(fn.hash64(a), "i64", [-1970711489451281740, -6361636117772159875, N], a=["", "hello", N]),
    case(fn.md5(a), "str", [md5("é".encode()).hexdigest(), N], a=["é", N]),
    case(fn.md5(a), "str", [md5(b"\xff").hexdigest()], a=[b"\xff"]),
    case(fn.md5(a), "str", [md5(b"0.0").hexdigest(), md5(b"-0.0").hexdigest()], a=[0.0, -0.0]),
    # The changelog gives this as the way to the hash that 0.1.0 gave for a time of day.
    case(
        fn.hash64(fn.format_ts(fn.lit(date(1970, 1, 1)) + a, "%H:%M:%S.%f")),
        "i64",
        [-6652036066750739071, 2063624843400186098],
        a=[time(12, 34, 56, 500_000), time(0)],
    ),
    case(fn.sha256(a), "str", [sha256(b"-12").hexdigest()], a=[-12]),
    case(fn.field(a, "x") + 1, "i64", [2, N, N], a=[{"x": 1}, {"x": N}, N]),
    case(
        fn.upper(fn.field(fn.field(a, "x"), "y")), "str", ["Q", N], a=[{"x": {"y": "q"}}, {"x": N}]
    ),
    case(
        fn.list_get(a, b),
        "str",
        ["x", "y", N, N, N, N],
        a=[["x", "y"]] * 5 + [N],
        b=[0, -1, 2, -3, N, 0],
    ),
    case(fn.list_get(a, 1), "i8", [2, N], a=of(pa.list_(pa.int8(), 2), [1, 2], N)),
    case(fn.list_get(fn.split(a, " "), -1), "str", ["c", ""], a=["a b c", ""]),
    case(fn.list_get(fn.split(fn.lit("x,y"), ","), a), "str", ["y", N], a=[1, 2]),
    case(fn.list_length(a), "i32", [2, 0, N], a=of(pa.large_list(pa.int8()), [1, N], [], N)),
]
