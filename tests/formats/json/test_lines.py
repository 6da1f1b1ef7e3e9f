"""Splitting a buffer into lines."""

import io

import pytest

from turbine.formats.json.lines import split_lines


@pytest.mark.parametrize("repeats", [0, 1, 100_000])
@pytest.mark.parametrize("lines", [b"\n", b"{}\r\n\n", b"x" * 70 + b"\n"])
@pytest.mark.parametrize("last", [b"", b"{"])
def test_lines_are_those_that_python_reads(lines, repeats, last):
    data = lines * repeats + last
    assert split_lines(data).to_pylist() == io.BytesIO(data).readlines()
