"""SQL's text form of a blob, in which a byte that is not plain ASCII is written as `\\xFF`."""

from turbine.dtypes import BINARY, STR
from turbine.functions.text import transcoding
from turbine.ir.values import Value, vector


def to_text(blob: Value) -> Value:
    return vector(transcoding.blob_to_text, STR, blob)


def from_text(text: Value) -> Value:
    """Read the text form. A character outside ASCII, which DuckDB would refuse, is its UTF-8."""
    problem = "the text has a backslash that does not start \\xHH; encode() takes text as it is"
    return vector(transcoding.text_to_blob, BINARY, text, null_means=problem)
