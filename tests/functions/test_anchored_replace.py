"""A pattern that can match only at the start is replaced in a kernel, to the same text as RE2's."""

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import turbine
from turbine import functions as fn

TEXTS = ["http://www.a.example/x", "https://é.example/\n/y", "http://b", "aab", "b\nab", "", None]


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        (r"^https?://(?:www\.)?([^/]+)/.*$", r"\1"),
        (r"^(a)?(?P<rest>[a-z]*)", r"<\2\\\1\0>"),
        (r"^a*", ""),
        (r"(?m)^a", "-"),
        (r"^h|b", "-"),
    ],
)
def test_a_replacement_is_that_of_re2(pattern, replacement):
    invalid = pa.array([b"aa\xff\x80b"]).view(pa.string())
    texts = pa.concat_arrays([pa.array(TEXTS), invalid])
    program = turbine.compile(fn.regex_replace("s", pattern, replacement))
    for given in (texts[:-1], texts):
        expected = pc.replace_substring_regex(given, pattern, replacement)
        assert program(pa.record_batch({"s": given})).equals(expected)
