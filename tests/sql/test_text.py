"""Functions of text give DuckDB's answers, on graphemes and with columns for their arguments."""

import random
import re

import duckdb
import pyarrow as pa
import pytest

import turbine
from tests.functions.grapheme_table import MEMBERS

DRAW = random.Random(0)
ALPHABETS = ["ab", "abAB ,.-]12", "aé日😀ß, \n", "e한ḉ" + "".join(map(chr, MEMBERS.values()))]


def texts(*sizes):
    made = [
        "".join(DRAW.choices(each, k=DRAW.choice(sizes))) for each in ALPHABETS for _ in range(99)
    ]
    return [None if DRAW.random() < 0.05 else each for each in made]


def numbers(make):
    return [None if DRAW.random() < 0.05 else make() for _ in range(99 * len(ALPHABETS))]


DATA = pa.table(
    {
        "s": texts(0, 1, 2, 3, 5, 9, 20, 70, 140),
        "t": texts(1, 4, 9, 20, 70, 140),
        "p": texts(0, 1, 1, 2),
        "i": numbers(lambda: DRAW.randint(-9, 9)),
        "j": numbers(lambda: DRAW.randint(-9, 9)),
        "n": numbers(lambda: DRAW.randint(-(2**63), 2**63 - 1) >> DRAW.randrange(64)),
        "x": numbers(lambda: DRAW.randint(-9999, 9999) / 8 * 10.0 ** DRAW.randint(-6, 6)),
    }
)

GROUPS = {
    "columns": r"""
        starts_with(s, p) || suffix(s, p) || contains(s, p) || instr(s, p) || position('a' IN s)
        replace(s, p, t) || replace(s, 'a', p) || translate(s, p, t) || translate(s, 'aéa日', '😀x')
        trim(s, p) || ltrim(s, p) || rtrim(s, p) || ltrim(s, 'aé') || rtrim(s)
        split_part(s, p, i) || split_part(s, ',', i) || split_part(s, '', 2)
        string_to_array(s, p)
        string_split(s, '')
        concat_ws(p, s, i, t)
        substring(s, i, j) || '|' || substring(s, i) || '|' || left(s, i) || '|' || right(s, i)
        overlay(s PLACING p FROM i FOR j) || overlay(s PLACING p FROM 2)
        lpad(s, (i * 9)::INT, t) || rpad(s, 12, '.') || repeat(p, i * 20)
        trim(s, NULL)
    """,
    "characters": r"""
        reverse(s) || length_grapheme(s) || left_grapheme(s, i) || '|' || right_grapheme(s, i)
        substring_grapheme(s, abs(i) + 1, abs(j))
        strip_accents(s) || nfc_normalize(s) || regexp_escape(s)
        concat_ws(',', strlen(s), bit_length(s), ascii(s), ord(s))
        chr((abs(i) * 11111 % 55000 + abs(j) * 65536)::INT)
        levenshtein(s, t) * 1000 + damerau_levenshtein(s, t)
        mismatches(t, replace(t, 'a', 'é'))
        jaccard(s || 'a', t)
        jaro_similarity(s, t)
        jaro_winkler_similarity(s, t, 0.6)
    """,
    "templates": r"""
        printf('%5s|%-5.2s|%d|%,d|%+09d|%.3d|%#x|%o|%u|%%|%c', s, t, n, n, i, j, n, n, n, 65)
        printf('%f|%,.2f|%012.3e|%g|%-9.3G|%.0f', x, x, x, x, x, x)
        format('{1:*^9}|{0}|{2}|{2:>12.1f}|{0:08X}|{3:6}|{{}}', n, p, x, i > 0)
        printf('none') || format_bytes(n) || formatReadableDecimalSize(n)
    """,
    "lists": r"""
        regexp_extract_all(s, '(a)?\bb*', 1, 'i')
        string_split_regex(s, '^a|\PL*')
        regexp_extract_all(s, '(\pL)?\Q,\E', 1)
        regexp_extract_all(s, '\pL\Q,')
        regexp_split_to_array(s, '\Q,\E?')
        str_split_regex(s, '^\pL|\Q,')
    """,
}

# These only translate to other functions. On constants they need no compiling.
TRANSLATED = r"""
    regexp_matches(s, 'AB', 'i') || regexp_matches(s, '.', 'l') || regexp_matches(s, 'A', 'ic')
    regexp_full_match(s, 'A.*', 'si') || regexp_extract(s, 'A.', 'ismk')
    regexp_replace(s, '.', '\0!', 'lg') || like_escape(s, '%a.%', '.')
    not_like_escape(s, 'A%', '') || ilike_escape(s, 'A%', '') || not_ilike_escape(s, 'A%', '')
    (s GLOB '[!]a-b]?*') || (s GLOB '*\.') || (s GLOB '[a') || (s NOT GLOB '*[b-a/]')
    concat_ws('|', parse_dirname(s), parse_dirpath(s), parse_filename(s, true, 'system'))
    parse_path(s)
    regexp_extract(s, '(A)(b)?', ['x', 'y'], 'i')
""".strip().splitlines()


def test_translations_as_duckdb():
    subjects = ["", "/", "/a", "a\n", "ab/c.d.", "//é\\.x", "]a%"]
    expressions = [
        re.sub(r"\bs\b", lambda _, s=s: f"'{s}'", e) for e in TRANSLATED for s in subjects
    ]
    (theirs,) = duckdb.sql(f"SELECT {', '.join(expressions)}").fetchall()
    ours = turbine.compile({str(n): turbine.parse(e) for n, e in enumerate(expressions)})(DATA[:1])
    assert list(ours.to_pylist()[0].values()) == list(theirs)


@pytest.mark.parametrize("group", GROUPS)
def test_as_duckdb(group):
    expressions = [line.strip() for line in GROUPS[group].strip().splitlines()]
    ours = turbine.compile({sql: turbine.parse(sql) for sql in expressions})(DATA)
    theirs = duckdb.connect().from_arrow(DATA).select(", ".join(expressions)).to_arrow_table()
    for sql, found, expected in zip(expressions, ours.columns, theirs.columns, strict=True):
        for row, (a, b) in enumerate(zip(found.to_pylist(), expected.to_pylist(), strict=True)):
            assert a == (pytest.approx(b, rel=1e-15) if isinstance(b, float) else b), (
                f"{sql} of {DATA.slice(row, 1).to_pylist()}"
            )


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("regexp_matches(s, p)", "the pattern must be constant"),
        ("regexp_matches(s, 'a', 'g')", "'g' is not an option here"),
        ("regex_match(s, 'a', flags := 'x')", "only i, m and s"),
        ("regexp_extract_all(s, '(a)', 2)", "no group 2"),
        (r"regexp_split_to_array(s, '\B')", "would split a character"),
        ("printf(s, i)", "the format must be constant"),
        ("printf('%q', i)", "cannot read the field '%q'"),
        ("printf('%d', x)", "takes an integer"),
        ("printf('%s %s', s)", "needs more than 1"),
        ("printf('%9999d', i)", "over the limit"),
        ("format('{} {0}', i)", "a number to every field"),
        ("format('{:.2}', x)", "needs a letter"),
        ("left(s, x)", "expected an integer"),
    ],
)
def test_what_is_refused_is_named(sql, words):
    with pytest.raises(turbine.ExpressionError, match=words):
        turbine.compile(turbine.parse(sql))(DATA)
