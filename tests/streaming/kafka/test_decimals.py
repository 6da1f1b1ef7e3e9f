"""Money from a JSON topic is summed exactly in a window, across a restart."""

import pytest

import turbine
from tests.streaming.helpers import append, lines, running, wait_until, windowed
from turbine import aggregates as agg

SCHEMA = "t:i64,price:decimal(10,2)"
BEFORE = ['{"t": 1, "price": 19.99}', '{"t": 2, "price": 0.29}']
AFTER = ['{"t": 3, "price": 1.15}']


@pytest.fixture(params=["files", "kafka"])
def topics(request, tmp_path):
    """Return functions that make an app for a handler, send it messages, and read its output."""
    if request.param == "kafka":
        (job := request.getfixturevalue("job")).create()
        return lambda handler: job.app(handler, schema=SCHEMA), job.send, job.output

    def app_of(handler):
        app = turbine.Turbine(app_id="app", directory=tmp_path)
        app.subscribe("in", "out", name="job", schema=SCHEMA)(handler)
        return app

    source, target = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    return app_of, lambda *messages: append(source, *messages), lambda: lines(target)


def test_a_window_sums_money_exactly_across_a_restart(topics):
    app_of, send, output = topics
    handler = windowed(size_ms=1000, value=agg.Sum("price"))
    send(*BEFORE)
    with running(app := app_of(handler)):
        wait_until(lambda: app.metrics()["consumed"] == len(BEFORE))
    assert output() == []
    send(*AFTER)
    (app := app_of(handler)).run(until_end=True)
    assert app.metrics()["consumed"] == len(AFTER)
    assert [row["value"] for row in output()] == ["21.43"]
