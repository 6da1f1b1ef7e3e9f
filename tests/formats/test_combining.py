"""Files whose types differ, read as one table."""

from decimal import Decimal

import pyarrow as pa
import pytest

from turbine import dataframe as tdf
from turbine.formats import FileError

VIEWS = pa.array(["b"], pa.string_view())


def together(folder, *columns):
    for number, column in enumerate(columns):
        tdf.from_arrow({"v": column}).write_ipc(folder / f"{number}.arrow")
    return tdf.read_ipc(folder).collect()["v"].to_pylist()


@pytest.mark.parametrize("plain", [pa.string(), pa.large_string()])
@pytest.mark.parametrize(
    "encoded",
    [VIEWS, pa.array(["b"]).dictionary_encode(), pa.DictionaryArray.from_arrays([0], VIEWS)],
)
def test_text_in_several_encodings(tmp_path, plain, encoded):
    assert together(tmp_path, pa.array(["a"], plain), encoded) == ["a", "b"]


@pytest.mark.parametrize(
    "values", [(Decimal("0.1"), 1.5), ([Decimal("0.1")], [1.5]), ("a", b"b"), (1, "a")]
)
def test_no_value_is_changed_to_fit_another_file(tmp_path, values):
    with pytest.raises(FileError, match=r"column 'v' is .* in different files"):
        together(tmp_path, *([value] for value in values))
