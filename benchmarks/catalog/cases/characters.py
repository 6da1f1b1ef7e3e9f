"""Functions that pad, map, compare and print text, and text functions with columns as arguments."""

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.catalog import samples
from benchmarks.catalog.case import Case, i, s, t, x
from turbine import functions as fn

samples.GENERATORS |= {
    "copies": lambda draw, rows: pa.array(draw.integers(1, 5, rows)),
    "part": lambda draw, rows: pa.array(draw.choice(["o", "Safari", " ", "42", "ro"], rows)),
    **dict.fromkeys(
        ("code", "other_code"),
        lambda draw, rows: pa.array(draw.integers(10**11, 10**12, rows)).cast("str"),
    ),
}
copies, part = fn.col("copies"), fn.col("part")


def _as_in_duckdb(name: str, *columns: str) -> Case:
    expr = getattr(fn, name)(*map(fn.col, columns))
    return Case(name, expr, f"{name}({', '.join(columns)})", None)


def _with_part(name: str, polars: str, **options: bool) -> Case:
    return _as_in_duckdb(name, "s", "part")._replace(
        polars=lambda c: getattr(c.s.str, polars)(c.part, **options), detail="a column"
    )


CASES = [
    *(
        _as_in_duckdb(name, "s")
        for name in ("ascii", "unicode", "length_grapheme", "strip_accents")
    ),
    *(_as_in_duckdb(name, "s", "t") for name in ("levenshtein", "damerau_levenshtein", "jaccard")),
    *(_as_in_duckdb(name, "s", "t") for name in ("jaro_similarity", "jaro_winkler_similarity")),
    *(_as_in_duckdb(name, "s", "copies") for name in ("left_grapheme", "right_grapheme")),
    _as_in_duckdb("hamming", "code", "other_code"),
    _as_in_duckdb("regexp_escape", "s"),
    _as_in_duckdb("repeat", "s", "copies")._replace(
        arrow=lambda c: pc.binary_repeat(c.s, c.copies)
    ),
    _as_in_duckdb("strlen", "s")._replace(
        polars=lambda c: c.s.str.len_bytes(), arrow=lambda c: pc.binary_length(c.s)
    ),
    _as_in_duckdb("reverse", "s")._replace(
        polars=lambda c: c.s.str.reverse(), arrow=lambda c: pc.utf8_reverse(c.s)
    ),
    _as_in_duckdb("nfc_normalize", "s")._replace(polars=lambda c: c.s.str.normalize("NFC")),
    _with_part("starts_with", "starts_with"),
    _with_part("ends_with", "ends_with"),
    _with_part("contains", "contains", literal=True),
    _with_part("trim", "strip_chars"),
    _with_part("split", "split"),
    _as_in_duckdb("replace", "s", "part", "t")._replace(detail="columns"),
    Case("chr", fn.chr(i), "chr(i::INT)", None),
    # The other peers count bytes, and so have another answer for text with accents.
    Case("strpos", fn.strpos(s, "ro"), "strpos(s, 'ro') - 1", None),
    Case(
        "substring",
        fn.substring(s, copies, copies),
        "substring(s, copies + 1, copies)",
        lambda c: c.s.str.slice(c.copies, c.copies),
        detail="columns",
    ),
    Case("substring_grapheme", fn.substring_grapheme(s, 2, 6), "substring_grapheme(s, 3, 6)", None),
    Case(
        "left",
        fn.left(s, 5),
        "left(s, 5)",
        lambda c: c.s.str.head(5),
        lambda c: pc.utf8_slice_codeunits(c.s, 0, 5),
    ),
    Case(
        "right",
        fn.right(s, 5),
        "right(s, 5)",
        lambda c: c.s.str.tail(5),
        lambda c: pc.utf8_slice_codeunits(c.s, -5),
    ),
    Case(
        "ltrim",
        fn.ltrim(s),
        "ltrim(s)",
        lambda c: c.s.str.strip_chars_start(),
        lambda c: pc.utf8_ltrim_whitespace(c.s),
    ),
    Case(
        "rtrim",
        fn.rtrim(s),
        "rtrim(s)",
        lambda c: c.s.str.strip_chars_end(),
        lambda c: pc.utf8_rtrim_whitespace(c.s),
    ),
    # Only DuckDB cuts longer text, so these pad a column that has none.
    Case(
        "lpad",
        fn.lpad("digits", 12, "0"),
        "lpad(digits, 12, '0')",
        lambda c: c.digits.str.pad_start(12, "0"),
        lambda c: pc.utf8_lpad(c.digits, 12, "0"),
    ),
    Case(
        "rpad",
        fn.rpad("digits", 12),
        "rpad(digits, 12, ' ')",
        lambda c: c.digits.str.pad_end(12),
        lambda c: pc.utf8_rpad(c.digits, 12),
    ),
    Case("lpad", fn.lpad(s, 40, "-="), "lpad(s, 40, '-=')", None, detail="a longer fill"),
    Case(
        "translate",
        fn.translate(s, "aeo ", "430_"),
        "translate(s, 'aeo ', '430_')",
        lambda c: c.s.str.replace_many(list("aeo "), list("430_")),
    ),
    Case("printf", fn.printf("%s: %05d, %.2f", s, i, x), "printf('%s: %05d, %.2f', s, i, x)", None),
    Case("printf", fn.printf("%g", x), "printf('%g', x)", None, detail="%g"),
    Case(
        "format",
        fn.format("{} has {}", t, i),
        "format('{} has {}', t, i)",
        lambda c: pl.format("{} has {}", c.t, c.i),
    ),
    Case(
        "regexp_extract_all",
        fn.regexp_extract_all(s, "[A-Z][a-z]+"),
        "regexp_extract_all(s, '[A-Z][a-z]+')",
        lambda c: c.s.str.extract_all("[A-Z][a-z]+"),
    ),
    Case(
        "regexp_extract_all",
        fn.regexp_extract_all(s, r"\pL+"),
        r"regexp_extract_all(s, '\pL+')",
        lambda c: c.s.str.extract_all(r"\pL+"),
        detail="a Unicode class",
    ),
    Case(
        "regexp_split_to_array",
        fn.regexp_split_to_array(s, "[ ,]+"),
        "regexp_split_to_array(s, '[ ,]+')",
        lambda c: c.s.str.split("[ ,]+", literal=False),
        lambda c: pc.split_pattern_regex(c.s, "[ ,]+"),
    ),
]
