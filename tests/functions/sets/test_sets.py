"""Many searches of one text run as a pattern set, which must give RE2's answers."""

import functools
import operator
import random
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
import re2

import turbine
from tests.arrow.layouts import LAYOUTS
from tests.functions.matchers.random_patterns import random_pattern
from turbine import aggregates as agg
from turbine import functions as fn
from turbine.functions.text.sets import nfa, trees

TEXT = fn.col("text")
# Programs with this many searches are large enough for a set, and most share their kernel.
COUNT = 21

UNUSUAL_PATTERNS = [
    *(r"\pL\p{Greek}", r"[^\pL\d]{2}", "[а-я]+ё", "(?i)привет", "(?i)ǆ", "(?i)中文", r"\x{1F600}$"),
    *("(?i)k[^s]", "(?i)[^k]s", r"(?i)\W\w", "(?i)\u212a.", r"[Ss]\d|[Kk]\d", r"a\Bé|\B1", r"^\B"),
    *("(?m)^$", "^(a*)*$", r"(?:\b|a)+b", "^.{2,3}$", r"[\x{7ff}-\x{10000}]", r"[^\x00-\x{d7ff}]"),
]
UNUSUAL_TEXTS = [
    *(
        "",
        "\n",
        "a\n\nb",
        "aaa",
        "aé",
        "éé",
        "aβ",
        "ПРИВЕТ",
        "ещё",
        "ǅ",
        "Ǆ",
        "中文",
        "a😀",
        "\0\0",
    ),
    *("\u212aa", "k\u017f", "\u212as", "a\u017f", " \u017f", "\u017f1", "K1", "a1", "İı", "aab"),
    *("\u07fe", "\u07ff", "\u0800", "\ud7ff", "\ue000", "\U00010000", "\U00010001", "\U0010ffff"),
    None,
]


def compile_searches(searches):
    program = turbine.compile({str(number): each for number, each in enumerate(searches)})
    assert "match_set(" in program.explain({"text": "str"}, "source")
    return program


def compile_patterns(patterns):
    return compile_searches(fn.regex_match(TEXT, pattern) for pattern in patterns)


def batch_of(texts):
    return pa.record_batch({"text": pa.array(texts, pa.string())})


def assert_as_re2(result, patterns, texts):
    for pattern, column in zip(patterns, result.columns, strict=True):
        search = re2.compile(pattern.encode()).search
        for text, found in zip(texts, column.to_pylist(), strict=True):
            assert found == (None if text is None else bool(search(text.encode()))), (pattern, text)


def random_cases(seed):
    """Return patterns that can join a set, and texts that match them or nearly do."""
    draw, cases = random.Random(seed), {}
    while len(cases) < COUNT:
        pattern, _, make_text = random_pattern(draw)
        if trees.tree_of_pattern(pattern):
            cases[pattern] = [make_text() for _ in range(6)]
    return list(cases), [None, *(text for texts in cases.values() for text in texts)]


@pytest.mark.parametrize("seed", range(12))
def test_random_patterns(seed):
    patterns, texts = random_cases(seed)
    assert_as_re2(compile_patterns(patterns)(batch_of(texts)), patterns, texts)


@functools.cache
def unusual_program():
    return compile_patterns(UNUSUAL_PATTERNS)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_unusual_patterns_in_every_layout(layout):
    texts = UNUSUAL_TEXTS * 3
    assert_as_re2(unusual_program()(LAYOUTS[layout](batch_of(texts))), UNUSUAL_PATTERNS, texts)


def test_patterns_that_cannot_join_a_set_run_beside_it():
    others = ["x|[Kk]", "(?:S|s)|x", r"\Qa1\E+", r"\101", r"\pL{200}", "[a-e][^z]{12}z"]
    assert not any(map(trees.tree_of_pattern, others))
    patterns, texts = [*UNUSUAL_PATTERNS, *others[:4]], UNUSUAL_TEXTS
    program = turbine.compile({pattern: fn.regex_match(TEXT, pattern) for pattern in patterns})
    assert_as_re2(program(batch_of(texts)), patterns, texts)
    assert program.binding().plan.stages[0].summary == "match_set, search_with_re2"


@pytest.mark.parametrize(
    "pattern",
    [r"\w{32}", "^a.{0,200}b", "; *([^;]{1,100}) Build", "key.{0,20}=", r"\w+@[\w.]{2,30}"],
)
def test_a_long_run_that_is_seldom_entered_twice_can_join_a_set(pattern):
    assert trees.tree_of_pattern(pattern)


def test_a_cache_that_keeps_filling_up_is_shared_safely(monkeypatch):
    monkeypatch.setattr(nfa, "CACHE_BYTES", 0)
    patterns, texts = random_cases(100)
    program, batch = compile_patterns(patterns), batch_of(texts * 50)
    assert_as_re2((first := program(batch))[: len(texts)], patterns, texts)
    with ThreadPoolExecutor(4) as pool:
        assert all(result == first for result in pool.map(program, [batch] * 8))


WORDS = [f"{first}{second}" for first in "kisab-" for second in ("k", "is", "s.", "ab", "", "1")]
WORDS += [word * 2 + "x" for word in WORDS]


def random_texts(count):
    draw = random.Random(0)
    pieces = [*WORDS, *map(str.upper, WORDS), *"\u212a\u017fİıé"]
    return [None, "", *("".join(draw.choices(pieces, k=draw.randint(1, 3))) for _ in range(count))]


@pytest.mark.parametrize("case", ["unchanged", "lower", "upper"])
def test_a_chain_of_literals_takes_the_first_that_is_found(case):
    texts = random_texts(500)
    words = sorted(map(str.upper, WORDS) if case == "upper" else WORDS, key=len, reverse=True)
    subject, changed = TEXT, pa.array(texts)
    if case != "unchanged":
        subject, changed = getattr(fn, case)(TEXT), getattr(pa.compute, f"utf8_{case}")(changed)
    kinds = [(fn.contains, str.__contains__)] * 3 + [
        (fn.starts_with, str.startswith),
        (fn.ends_with, str.endswith),
        (operator.eq, operator.eq),
    ]
    tests = [(word, *kinds[number % len(kinds)]) for number, word in enumerate(words)]
    chain = functools.reduce(lambda c, t: c.when(t[1](subject, t[0])).then(t[0]), tests, fn)
    expected = [
        text and next((word for word, _, holds in tests if holds(text, word)), None)
        for text in changed.to_pylist()
    ]
    assert compile_searches([chain])(batch_of(texts))["0"].to_pylist() == [
        word or None for word in expected
    ]


@pytest.mark.parametrize("form", ["{}", "(?i){}", "^(?:{})$"])
def test_one_alternation_of_many_literals(form):
    words = [
        re2.escape(word + ending) for word in WORDS if len(word) > 2 for ending in ("", *"abk")
    ]
    patterns, texts = [form.format("|".join(words))], random_texts(300)
    assert_as_re2(compile_patterns(patterns)(batch_of(texts)), patterns, texts)


def test_a_filter_and_an_aggregate_of_searches_joined_by_or():
    words, texts = [word for word in WORDS if len(word) > 2], random_texts(300)
    is_wanted = functools.reduce(operator.or_, (fn.contains(TEXT, word) for word in words))
    expected = [text for text in texts if text and any(word in text for word in words)]
    assert turbine.compile(TEXT, where=is_wanted)(batch_of(texts)).to_pylist() == expected
    aggregator = turbine.Aggregator(agg.Count(), where=is_wanted)
    aggregator.update(batch_of(texts))
    assert aggregator.result().to_pylist() == [{"value": len(expected)}]


def test_long_texts_that_repeat_or_differ_in_one_byte():
    texts = [
        "x" * size + ending for size in (30, 31, 100, 254, 255, 256) for ending in ("a1", "a2")
    ]
    texts = [*texts, *(f"{number:040}" + "aé"[number % 2] + "ab" for number in range(600))] * 3
    assert_as_re2(unusual_program()(batch_of(texts)), UNUSUAL_PATTERNS, texts)


def test_many_prefixes_are_a_set_without_the_other_searches():
    prefixes, texts = WORDS[-30:], random_texts(300)
    tests = [*(fn.starts_with(TEXT, word) for word in prefixes), fn.contains(TEXT, "b1")]
    program = compile_searches([functools.reduce(operator.or_, tests)])
    assert "a set of 30 searches" in program.explain(stage="source")
    assert program(batch_of(texts))["0"].to_pylist() == [
        None if text is None else text.startswith(tuple(prefixes)) or "b1" in text for text in texts
    ]


def test_a_few_searches_keep_their_own_routines():
    program = turbine.compile({word: fn.contains(TEXT, word) for word in WORDS[:5]})
    assert "match_set" not in program.explain({"text": "str"}, "source")


def test_the_kernels_of_a_large_set_come_out_alike():
    program = compile_searches(fn.contains(TEXT, f"word{number}") for number in range(1000))
    assert len({source for stage in program.binding().plan.stages for source in stage.sources}) <= 3
