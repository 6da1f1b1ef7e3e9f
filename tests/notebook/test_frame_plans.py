"""The picture of a frame that has several inputs."""

from xml.etree import ElementTree

from turbine import dataframe as tdf

HOSTILE = '</text><script>"&'


def test_a_join_is_drawn_with_its_names_escaped():
    left = tdf.from_arrow({HOSTILE: [1], "a": [2]})
    page = ElementTree.fromstring(left.join({HOSTILE: [1], "b": [3]}, on=HOSTILE)._repr_html_())
    texts = [each.text for each in page.iter("text")]
    assert texts.count("read table of 1 rows") == 2
    assert any(text.startswith("inner join on") for text in texts)
    assert f"{HOSTILE}, a" in texts
    assert not list(page.iter("script"))
    assert "<svg" not in left.sort("a")._repr_html_()


def test_a_stream_is_not_read_to_draw_it():
    batches = iter([{"k": [1]}])
    frame = tdf.from_stream(batches, "k:i64").join({"k": [1]}, on="k")
    assert "read stream" in frame._repr_html_()
    assert next(batches)
