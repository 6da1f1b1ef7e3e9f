"""Functions of text."""

import hashlib

import polars as pl
import pyarrow.compute as pc

from benchmarks.catalog.case import (
    FEW_TEXTS,
    MANY_TEXTS,
    SPACE,
    WORD,
    Case,
    is_in_case,
    operator_case,
    p,
    s,
    t,
)
from turbine import functions as fn


def _regex_match(pattern: str, detail: str) -> Case:
    return Case(
        "regex_match",
        fn.regex_match(s, pattern),
        f"regexp_matches(s, '{pattern}')",
        lambda c: c.s.str.contains(pattern),
        lambda c: pc.match_substring_regex(c.s, pattern),
        detail,
    )


def _blake2b(text: str | None) -> int | None:
    return text and int.from_bytes(
        hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True
    )


CASES = [
    Case(
        "equal",
        s == "Safari 4242",
        "s = 'Safari 4242'",
        lambda c: c.s == "Safari 4242",
        lambda c: pc.equal(c.s, WORD),
        "a constant",
    ),
    operator_case("equal", "=", "eq", "s", "t", "two texts"),
    operator_case("less", "<", "lt", "s", "t", "two texts"),
    is_in_case("s", FEW_TEXTS, "3 texts"),
    is_in_case("s", MANY_TEXTS, "200 texts"),
    Case(
        "lower",
        fn.lower(s),
        "lower(s)",
        lambda c: c.s.str.to_lowercase(),
        lambda c: pc.utf8_lower(c.s),
    ),
    Case(
        "upper",
        fn.upper(s),
        "upper(s)",
        lambda c: c.s.str.to_uppercase(),
        lambda c: pc.utf8_upper(c.s),
    ),
    Case(
        "length",
        fn.length(s),
        "length(s)",
        lambda c: c.s.str.len_chars(),
        lambda c: pc.utf8_length(c.s),
    ),
    Case(
        "trim",
        fn.trim(s),
        "trim(s)",
        lambda c: c.s.str.strip_chars(),
        lambda c: pc.utf8_trim_whitespace(c.s),
    ),
    Case(
        "concat",
        fn.concat(s, t, sep=" "),
        "s || ' ' || t",
        lambda c: pl.concat_str(c.s, c.t, separator=" "),
        lambda c: pc.binary_join_element_wise(c.s, c.t, SPACE),
    ),
    Case(
        "starts_with",
        fn.starts_with(s, "Safari"),
        "prefix(s, 'Safari')",
        lambda c: c.s.str.starts_with("Safari"),
        lambda c: pc.starts_with(c.s, "Safari"),
    ),
    Case(
        "ends_with",
        fn.ends_with(s, "42"),
        "suffix(s, '42')",
        lambda c: c.s.str.ends_with("42"),
        lambda c: pc.ends_with(c.s, "42"),
    ),
    Case(
        "contains",
        fn.contains(s, "robot"),
        "contains(s, 'robot')",
        lambda c: c.s.str.contains("robot", literal=True),
        lambda c: pc.match_substring(c.s, "robot"),
    ),
    Case(
        "substring",
        fn.substring(s, 2, 6),
        "substring(s, 3, 6)",
        lambda c: c.s.str.slice(2, 6),
        lambda c: pc.utf8_slice_codeunits(c.s, 2, 8),
    ),
    Case(
        "replace",
        fn.replace(s, " ", "%20"),
        "replace(s, ' ', '%20')",
        lambda c: c.s.str.replace_all(" ", "%20", literal=True),
        lambda c: pc.replace_substring(c.s, " ", "%20"),
    ),
    Case(
        "split",
        fn.split(s, " "),
        "string_split(s, ' ')",
        lambda c: c.s.str.split(" "),
        lambda c: pc.split_pattern(c.s, " "),
    ),
    Case(
        "list_get",
        fn.list_get(fn.split(s, " "), 1),
        "split_part(s, ' ', 2)",
        lambda c: c.s.str.split_exact(" ", 1).struct.field("field_1"),
        lambda c: pc.list_element(pc.split_pattern(c.s, " ", max_splits=2), 1),
        "of a split",
    ),
    Case(
        "when",
        fn.when(p).then(s).otherwise(t),
        "if(p, s, t)",
        lambda c: pl.when(c.p).then(c.s).otherwise(c.t),
        lambda c: pc.if_else(c.p.fill_null(False), c.s, c.t),
        "texts",
    ),
    _regex_match("robot|feed|reader", "literals"),
    _regex_match(r"Safari \d+5\b", "a literal and more"),
    _regex_match(r"[a-f]\s\d*[05]\b", "no literal"),
    Case(
        "regex_extract",
        fn.regex_extract(s, r"(?P<word>[A-Z][a-z]+) \d", "word"),
        None,  # DuckDB gives "" for no match
        lambda c: c.s.str.extract(r"([A-Z][a-z]+) \d"),
        lambda c: pc.struct_field(pc.extract_regex(c.s, r"(?P<word>[A-Z][a-z]+) \d"), 0),
    ),
    Case(
        "regex_replace",
        fn.regex_replace(s, r"\d+", "#"),
        r"regexp_replace(s, '\d+', '#', 'g')",
        lambda c: c.s.str.replace_all(r"\d+", "#"),
        lambda c: pc.replace_substring_regex(c.s, r"\d+", "#"),
    ),
    Case("md5", fn.md5(s), "md5(s)", None),
    Case("sha256", fn.sha256(s), "sha256(s)", None),
    Case("hash64", fn.hash64(s), None, None, python=_blake2b),
]
