"""Apps on file topics."""

import base64
import os
import pty
import signal
import subprocess
import sys
import time
import urllib.request

import pyarrow as pa
import pyarrow.fs
import pytest

import turbine
from tests.streaming import helpers
from tests.streaming.helpers import append, lines, running, values_by_start, wait_until, windowed
from tests.streaming.kafka.brokers import free_port
from turbine import aggregates as agg
from turbine import functions as fn
from turbine.streaming.checkpoints import store
from turbine.streaming.checkpoints.checkpoint import Undelivered
from turbine.streaming.files.sinks import FileSink
from turbine.streaming.transport import OutgoingMessages

KILLS = helpers.kills(default=20)
IN, OUT = "in.jsonl", "out.jsonl"
REJECTED, CHECKPOINT = ".turbine/app/rejected.jsonl", ".turbine/app/in@job.arrow"


def copy_x(batch):
    return batch.select(["x"])


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(store, "LOCK_WAIT_SECONDS", 0.1)
    return tmp_path


def app_of(handler, app=None, **options):
    app = app or turbine.Turbine(app_id="app")
    assert app.subscribe("in", **{"publish_to": "out", "name": "job"} | options)(handler) is handler
    return app


def run(handler, app=None, **options):
    app = app_of(handler, app, **options)
    app.run(until_end=True)
    return app.metrics()


def xs(path):
    return [row["x"] for row in lines(path)]


def test_one_bad_message_is_set_aside_and_the_rest_are_counted(here, caplog):
    append(here / IN, {"t": 1}, "", '{"t": 2', {"t": 3}, {"t": "soon"})
    with (here / IN).open("ab") as file:
        file.write(b'\xff\n{"t": 4}')
    metrics = run(windowed(size_ms=10), batch_size=2)
    assert values_by_start(lines(here / OUT)) == {0: 3}
    broken, misfit, binary = lines(here / REJECTED)
    assert broken.pop("reason").startswith("not a JSON object")
    assert broken == {"topic": "in", "partition": 0, "offset": 2, "payload": '{"t": 2'}
    assert (misfit["offset"], base64.b64decode(binary["payload_base64"])) == (4, b"\xff")
    counted = {"consumed": 7, "published": 1, "rejected": 3, "skipped": 1, "lag": 0}
    assert metrics.items() >= counted.items()
    assert [record.args[1] for record in caplog.records] == [1, 2]  # the first, then a summary


def test_a_later_run_repeats_no_window_that_gives_one_result(here):
    handler = windowed(size_ms=10, on_late="reject")
    append(here / IN, {"t": 1}, {"t": 11})
    run(handler, dead_letter="dead")
    assert run(handler, dead_letter="dead")["consumed"] == 0
    append(here / IN, {"t": 19}, {"t": 20})
    run(handler, dead_letter="dead")
    assert values_by_start(lines(here / OUT)) == {0: 1, 10: 1, 20: 1}
    assert [row["payload"] for row in lines(here / "dead.jsonl")] == ['{"t": 19}']


def test_a_file_is_tailed_and_half_a_line_waits(here):
    with running(app := app_of(copy_x)):
        time.sleep(0.05)
        with (here / IN).open("wb", buffering=0) as file:
            file.write(b'\xef\xbb\xbf{"x": 1}\r\n{"x"')
            wait_until(lambda: xs(here / OUT) == [1])
            file.write(b": 2}")
            wait_until(lambda: xs(here / OUT) == [1, 2])
            file.write(b'\r\n{"x": 3}\n')
            wait_until(lambda: xs(here / OUT) == [1, 2, 3])
    assert app.metrics().items() >= {"consumed": 3, "rejected": 0, "skipped": 0}.items()


def test_an_unfinished_last_line_is_left_for_the_next_run(here, caplog):
    (here / IN).write_text('{"x": 1}\n{"x": 2')
    run(copy_x)
    assert "line 2" in caplog.text
    append(here / IN, "2}")
    run(copy_x)
    assert xs(here / OUT) == [1, 22]


def test_until_end_means_the_present_end(here):
    def feeds_itself(batch):
        append(here / IN, {"x": 9})
        return copy_x(batch)

    append(here / IN, {"x": 1}, {"x": 2}, {"x": 3})
    run(feeds_itself, batch_size=2)
    assert xs(here / OUT) == [1, 2, 3]


def test_windows_close_after_the_input_stops(here):
    append(here / IN, {"t": 1000}, {"t": 1100})
    started = time.monotonic()
    with running(app_of(windowed(size_ms=1000, idle_timeout_ms=300))):
        assert values_by_start(wait_until(lambda: lines(here / OUT))) == {1000: 2}
    assert time.monotonic() - started > 1.2


def test_stopping_leaves_windows_open_for_the_next_run(here):
    append(here / IN, {"t": 1})
    with running(app := app_of(windowed(size_ms=10))):
        wait_until(lambda: app.metrics()["consumed"])
    assert lines(here / OUT) == []
    append(here / IN, {"t": 2})
    app.run(until_end=True)
    assert values_by_start(lines(here / OUT)) == {0: 2}


def test_subscriptions_chain_and_share_topics(here):
    app = turbine.Turbine(app_id="app")
    app.subscribe("middle", "out")(windowed(size_ms=100, time_column="x", allowed_lateness_ms=99))
    for factor in (1, 2):
        scale = turbine.compile({"x": fn.col("x") * factor})
        app.subscribe("in", "middle", name=f"times {factor}", batch_size=7)(scale)
    append(here / IN, *({"x": x} for x in range(50)))
    app.run(until_end=True)
    assert values_by_start(lines(here / OUT)) == {0: 100}
    app.subscribe("out", "in")(copy_x)
    with pytest.raises(turbine.TurbineError, match="feed each other"):
        app.run(until_end=True)


def test_a_failure_commits_what_came_before_and_nothing_after(here):
    append(here / IN, *({"x": x} for x in [1, 2, 3, 0, 4]))
    with pytest.raises(turbine.ComputeError, match=r"topic 'in', partition 0, offset 3$"):
        run(turbine.compile({"x": 12 // fn.col("x")}), batch_size=2)
    assert xs(here / OUT) == [12, 6]
    run(turbine.compile({"x": 12 // fn.col("x")}), on_error="dead_letter")
    assert xs(here / OUT) == [12, 6, 4, 3]
    assert [row["offset"] for row in lines(here / REJECTED)] == [3]


def test_rows_need_somewhere_to_go(here):
    append(here / IN, {"x": 1})
    with pytest.raises(turbine.TurbineError, match="publish_to"):
        run(copy_x, publish_to=None)
    run(copy_x)
    assert xs(here / OUT) == [1]


def test_a_missing_file_is_named(here):
    with pytest.raises(turbine.TurbineError, match=r"in\.jsonl does not exist"):
        run(copy_x)


@pytest.mark.parametrize("state_dir", ["unknown://state", IN])
def test_a_state_dir_that_cannot_be_used_is_named(here, state_dir):
    append(here / IN, {"x": 1})
    with pytest.raises(turbine.TurbineError, match="state_dir"):
        run(copy_x, turbine.Turbine(app_id="app", state_dir=state_dir))


@pytest.mark.parametrize("text", ["", '{"x": 2}\n{"x": 3}\n', None])
def test_a_replaced_file_stops_the_app(here, text):
    append(here / IN, {"x": 1})
    run(copy_x)
    (here / IN).unlink() if text is None else (here / IN).write_text(text)
    with pytest.raises(turbine.TurbineError, match=r"new app_id|does not exist"):
        run(copy_x)
    with pytest.raises(turbine.TurbineError, match="new app_id"), running(app_of(copy_x)) as ended:
        ended.exception(10)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"size_ms": 20}, "size_ms was 10 and is now 20"),
        ({"value": agg.Mean("t")}, "value was"),
        ({"value": agg.Sum(fn.col("t") + 1)}, "expressions differ"),
        ({"key": "t"}, "key was"),
        ({"time_column": "_kafka_ts_ms"}, "time_column was"),
        ({"name": "other"}, "no longer defined"),
    ],
)
def test_a_checkpoint_that_does_not_fit_the_code(here, change, message):
    options = {"size_ms": 10, "value": agg.Sum("t")}
    append(here / IN, {"t": 1})
    with running(app := app_of(windowed(**options))):
        wait_until(lambda: app.metrics()["consumed"])
    with pytest.raises(turbine.TurbineError, match=f"{message}.*new app_id"):
        run(windowed(**options | change))
    run(windowed(**options, allowed_lateness_ms=7))
    assert values_by_start(lines(here / OUT)) == {0: 1}
    run(windowed(**options | change | {"name": "now that the old one is empty"}))


def test_a_mistake_in_a_window_that_has_had_no_row_can_be_corrected(here):
    append(here / IN, {"t": 1, "host": "a"})
    with pytest.raises(turbine.ExpressionError, match="no column named 'hots'"):
        run(windowed(size_ms=10, key="hots"))
    run(windowed(size_ms=10, key="host"))
    assert values_by_start(lines(here / OUT)) == {0: 1}


def test_the_types_of_a_batch_that_failed_are_not_kept(here):
    double = turbine.compile({"x": fn.col("x") * 2})
    append(here / IN, {"x": "1"})
    with pytest.raises(turbine.ExpressionError):
        run(double)
    (here / IN).write_text('{"x": 1}\n')
    run(double)
    assert xs(here / OUT) == [2]


def test_a_window_that_closes_while_idle_is_checkpointed_with_no_output(here):
    def note(state, window, value):
        checkpoints.append(app.metrics()["checkpoints"])

    append(here / IN, {"t": 1000})
    checkpoints, app = [], turbine.Turbine(app_id="app", checkpoint_interval_ms=10)
    with running(app_of(windowed(size_ms=500, idle_timeout_ms=0, on_close=note), app)):
        wait_until(lambda: checkpoints)
        wait_until(lambda: app.metrics()["checkpoints"] > checkpoints[0], seconds=10)


@pytest.mark.parametrize(
    "options", [{"output_key": 12 // (fn.col("x") - 2**55)}, {"schema": {"x": "ts_ms"}}]
)
def test_a_row_that_cannot_be_published(here, options):
    append(here / IN, {"x": 1}, {"x": 2**55}, {"x": 3})
    with pytest.raises(turbine.TurbineError, match="topic 'in', partition 0, offset"):
        run(lambda batch: batch, **options)
    metrics = run(lambda batch: batch, on_error="dead_letter", **options)
    assert [row["_kafka_offset"] for row in lines(here / OUT)] == [0, 2]
    assert [row["offset"] for row in lines(here / REJECTED)] == [1]
    assert (metrics["published"], metrics["rejected"]) == (2, 1)


@pytest.mark.parametrize("columns", [[], ["x", "x"]])
def test_columns_that_cannot_be_published_stop_even_a_forgiving_app(here, columns):
    append(here / IN, {"x": 1})
    with pytest.raises(turbine.ExpressionError, match=r"(?s)columns.*offset 0"):
        run(lambda batch: batch.select(columns), on_error="dead_letter")


def test_until_end_does_not_wait_for_lines_that_were_cut_off(here):
    def cuts(batch):
        os.truncate(here / IN, len('{"x": 1}\n'))

    append(here / IN, {"x": 1}, {"x": 2})
    with pytest.raises(turbine.TurbineError, match="cut short"):
        run(cuts, batch_size=1)


def test_a_damaged_or_newer_checkpoint(here):
    append(here / IN, {"t": 1})
    run(windowed(size_ms=10))
    whole = (here / CHECKPOINT).read_bytes()
    table = pa.ipc.open_file(whole).read_all()
    assert table.schema.metadata == {b"turbine.checkpoint": b"2"}
    for damaged in (b"", whole[:-20], whole.replace(b'"line":1', b'"line":0')):
        (here / CHECKPOINT).write_bytes(damaged)
        with pytest.raises(turbine.TurbineError, match="damaged"):
            run(windowed(size_ms=10))
    newer = table.replace_schema_metadata({"turbine.checkpoint": "3"})
    with pa.ipc.new_file(here / CHECKPOINT, newer.schema) as writer:
        writer.write_table(newer)
    with pytest.raises(turbine.TurbineError, match="newer Turbine"):
        run(windowed(size_ms=10))


@pytest.mark.parametrize("written", [0, 3, 8, 12, 16])
@pytest.mark.parametrize("then", [b"", b'{"x":9}\n'])
def test_output_is_completed_once_after_a_crash(here, written, then):
    ours, sink = b'{"x":1}\n{"x":2}\n', FileSink(here / OUT)
    (here / OUT).write_bytes(b'{"x":0}\n' + ours[:written])
    if then:  # another writer came first
        sink.write(OutgoingMessages(pa.array([then.strip()], pa.large_binary())))
        with sink.around_checkpoint():
            pass
    sink.recover(Undelivered(8, ours))
    whole = [line for line in (here / OUT).read_bytes().splitlines(True) if b"}" in line]
    assert sorted(whole) == (b'{"x":0}\n' + ours + then).splitlines(True)


def test_taking_the_output_away_after_a_clean_stop_repeats_nothing(here):
    append(here / IN, {"x": 1})
    run(copy_x)
    (here / OUT).unlink()
    run(copy_x)
    assert xs(here / OUT) == []


@pytest.mark.parametrize("has_locks", [True, False])
def test_a_second_app_on_the_same_state_is_refused(here, has_locks, monkeypatch):
    monkeypatch.setattr(store, "HEARTBEAT_SECONDS", 0.2)
    (here / "state").mkdir()
    remote = pa.fs.SubTreeFileSystem(str(here / "state"), pa.fs.LocalFileSystem())
    settings = {"app_id": "app", "state_dir": (here / "state").as_uri() if has_locks else remote}
    append(here / IN, {"x": 1}, "bad")
    with running(app_of(copy_x, turbine.Turbine(**settings))):
        wait_until(lambda: xs(here / OUT))
        with pytest.raises(turbine.TurbineError, match="another process"):
            run(copy_x, turbine.Turbine(**settings))
    append(here / IN, {"x": 2})
    (here / "state/app/in@job.lease").write_text("left by a crash")
    run(copy_x, turbine.Turbine(**settings))
    assert xs(here / OUT) == [1, 2]
    (rejected,) = (here / "state/app").glob("rejected*.jsonl")
    assert [row["payload"] for row in lines(rejected)] == ["bad"]


def test_names_stay_inside_the_folder(here):
    append(here / IN, {"x": 1})
    run(copy_x, turbine.Turbine(app_id=".."), name="../../x")
    assert [path.parent.parent.name for path in here.rglob("*.arrow")] == [".turbine"]
    for topic in ("../in", "..", "", "a b"):
        with pytest.raises(turbine.ExpressionError, match="not a topic name"):
            turbine.Turbine().subscribe(topic)(copy_x)


def test_the_app_is_named_after_its_script_or_else_its_handler(here, python):
    append(here / IN, {"x": 1})
    script = (
        f"import turbine\napp = turbine.Turbine(directory={str(here)!r})\n"
        "@app.subscribe('in')\ndef show(batch): print(len(batch))\napp.run(until_end=True)"
    )
    (here / "nightly.py").write_text(script)
    assert [python(each) for each in (script, here / "nightly.py", script)] == ["1", "1", ""]
    assert sorted(path.name for path in (here / ".turbine").iterdir()) == ["nightly", "show"]


def write_requests(path):
    timed = helpers.requests(max(12_000, 600 * KILLS), out_of_order_ms=8000)  # some are late
    messages = [{"_kafka_ts_ms": ms, **request} for ms, request in timed]
    append(path, *(m if number % 997 else "broken" for number, m in enumerate(messages)))


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    write_requests((folder := tmp_path_factory.mktemp("undisturbed")) / "job-in.jsonl")
    helpers.run_job(folder, "job")
    return folder


def assert_same_files(folder, undisturbed):
    for name in ("job-out.jsonl", ".turbine/job/rejected.jsonl"):
        assert len(lines(undisturbed / name)) > 12
        assert (folder / name).read_bytes() == (undisturbed / name).read_bytes()


def test_kills_change_nothing(tmp_path, undisturbed):
    write_requests(tmp_path / "job-in.jsonl")
    helpers.run_job(tmp_path, "job", kills=KILLS)
    assert_same_files(tmp_path, undisturbed)


def test_signals_stop_it_cleanly(tmp_path, undisturbed):
    write_requests(tmp_path / "job-in.jsonl")
    for number in (signal.SIGTERM, signal.SIGINT):
        with helpers.job(tmp_path, "job") as process:
            process.send_signal(number)
            assert process.wait(60) == 0
        assert (tmp_path / ".turbine/job/job-in@Job.arrow").exists()
        assert len(lines(tmp_path / "job-out.jsonl")) < len(lines(undisturbed / "job-out.jsonl"))
    helpers.run_job(tmp_path, "job")
    assert_same_files(tmp_path, undisturbed)


def test_a_handler_may_stop_the_app_and_signals_are_given_back(here):
    append(here / IN, {"x": 1}, {"x": 2})
    before, app = signal.getsignal(signal.SIGINT), turbine.Turbine(app_id="app")
    app_of(lambda batch: app.stop() or copy_x(batch), app, batch_size=1).run()
    assert (xs(here / OUT), signal.getsignal(signal.SIGINT)) == ([1], before)


def test_prometheus(here):
    append(here / IN, {"x": 1}, {"x": 2})
    port = free_port()
    with running(app := app_of(copy_x, turbine.Turbine(app_id="app", metrics_port=port))):
        wait_until(lambda: app.metrics()["consumed"])
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        page = direct.open(f"http://127.0.0.1:{port}/metrics").read().decode()
    assert 'turbine_consumed_total{handler="job",topic="in"} 2.0' in page
    assert 'turbine_lag{handler="job",topic="in"}' in page


def test_the_status_line_shows_only_on_a_terminal(here):
    append(here / IN, {"x": 1})
    script = (
        "import time, turbine\napp = turbine.Turbine(app_id=str(time.time()))\n"
        "app.subscribe('in')(lambda batch: print('mine') or time.sleep(0.6))\napp.run(True)"
    )
    command, environment = [sys.executable, "-c", script], os.environ | {"TERM": "xterm"}
    piped = subprocess.run(command, capture_output=True, check=True)
    assert (piped.stdout, piped.stderr) == (b"mine\n", b"")
    screen, terminal = pty.openpty()
    assert subprocess.check_output(command, stderr=terminal, env=environment) == b"mine\n"
    assert b"messages/s | lag" in os.read(screen, 10_000)
    os.close(screen)
    os.close(terminal)
