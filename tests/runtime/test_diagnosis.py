"""A failing row is reported even if Python cannot hold its values."""

import pyarrow as pa
import pytest

import turbine
from turbine import functions as fn

NOT_UTF8 = pa.array([b"1", b"\xff2"]).view(pa.string())


@pytest.mark.parametrize(
    "text",
    [
        NOT_UTF8,
        NOT_UTF8.cast(pa.large_string()),
        NOT_UTF8.cast(pa.string_view()),
        NOT_UTF8.dictionary_encode(),
    ],
    ids=lambda text: str(text.type),
)
def test_text_that_is_not_utf8(text):
    with pytest.raises(turbine.ComputeError, match=r"(?s)row 1: .* is b'\\xff2'"):
        turbine.compile(fn.cast("a", "i64"))({"a": text})


@pytest.mark.parametrize("items", [NOT_UTF8, pa.array([0, 2**62], pa.timestamp("s"))])
def test_a_list_of_such_values(items):
    lists = pa.ListArray.from_arrays([0, 2], items)
    with pytest.raises(turbine.ComputeError, match="cannot be shown"):
        turbine.compile(fn.list_get("a", fn.col("i")))({"a": lists, "i": pa.array([2**63], "u8")})
