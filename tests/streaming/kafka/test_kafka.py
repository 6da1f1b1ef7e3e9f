import json
import random
import signal
import subprocess
import sys
import threading
import time

import pytest
from confluent_kafka import TopicPartition

import turbine
from tests.conftest import ROOT
from tests.streaming import helpers
from tests.streaming.helpers import (
    last_values,
    lines,
    running,
    values_by_start,
    wait_until,
    windowed,
)
from tests.streaming.kafka.brokers import free_port
from tests.streaming.kafka.conftest import needs_real_kafka
from tests.streaming.kafka.jobs import copy_x
from turbine import functions as fn
from turbine.streaming.kafka.clients import TIMEOUT_SECONDS


def send_requests(broker, topic, timed):
    """Not keyed by host: each host's rows are on all four partitions."""
    broker.create_topic(topic, 4)
    messages = enumerate(timed)
    broker.send(
        topic,
        ({"value": json.dumps(r), "timestamp": ms, "partition": n % 4} for n, (ms, r) in messages),
    )


def hour_with_fast_clocks():
    """It ends now. One message in twenty comes from a clock that is up to 30 minutes fast."""
    draw, timed = random.Random(0), helpers.requests(36_000, out_of_order_ms=1)
    shift = int(time.time() * 1000) - timed[-1][0]
    fast = (draw.randrange(30 * 60_000) if draw.random() < 0.05 else 0 for _ in timed)
    return [(ms + shift + ahead, request) for (ms, request), ahead in zip(timed, fast, strict=True)]


@pytest.mark.parametrize("has_fast_clocks", [False, pytest.param(True, marks=needs_real_kafka)])
def test_the_published_program_runs_with_only_its_address_changed(
    broker, tmp_path, has_fast_clocks
):
    pages = sorted((ROOT.parent / "shared" / "seeds").glob("000_*.txt"))
    if not pages:
        pytest.skip("the program's text is not beside this checkout")
    page = pages[0].read_text()
    program = page[page.index("import pyarrow as pa") : page.index("app.run()") + len("app.run()")]
    assert program.count("localhost:9092") == 1
    (script := tmp_path / "bot_traffic.py").write_text(
        program.replace("localhost:9092", broker.address)
    )

    if has_fast_clocks:
        timed = hour_with_fast_clocks()
        until = time.time() * 1000  # later windows are emitted only when their time comes
        send_requests(broker, "requests", timed)
    else:
        timed = helpers.requests(30_000, out_of_order_ms=4000)
        until = timed[-1][0] + 100_000
        send_requests(broker, "requests", timed + [(until + 500_000, timed[0][1])] * 4)
    expected = {w: share for w, share in helpers.bot_shares(timed).items() if w[1] <= until}

    def results():
        rows = (json.loads(message.value()) for message in broker.read("bot_share"))
        return [row for row in rows if row["window_end_ms"] <= until]

    broker.create_topic("bot_share")
    with subprocess.Popen([sys.executable, script], cwd=tmp_path) as process:
        try:
            wait_until(lambda: process.poll() or len(results()) >= len(expected), 180)
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 0
    rows = results()
    for topic in ("requests", "bot_share") if broker.is_real else ():
        broker.delete_topic(topic)
    assert len(rows) == len(expected)
    assert {(row["host"], row["window_end_ms"]): row["bot_share"] for row in rows} == expected
    assert not lines(tmp_path / ".turbine/bot_traffic/rejected.jsonl")


@pytest.mark.parametrize(
    "guarantee", ["at_least_once", pytest.param("exactly_once", marks=needs_real_kafka)]
)
def test_kills_lose_and_double_count_nothing(broker, name, tmp_path, guarantee):
    kills, outputs = helpers.kills(default=6 if broker.is_real else 4), []
    timed = helpers.requests(600 * kills + 3000, out_of_order_ms=4000)
    # A static member takes its own place at once, with no wait for its session to run out.
    settings = broker.settings | ({"group.instance.id": "only"} if broker.is_real else {})
    for app, count in ((f"{name}-calm", 0), (name, kills)):
        send_requests(broker, f"{app}-in", timed)
        broker.create_topic(f"{app}-out")
        helpers.run_job(tmp_path, app, broker.address, json.dumps(settings), guarantee, kills=count)
        outputs.append(sorted(message.value() for message in broker.read(f"{app}-out")))
    undisturbed, killed = outputs
    assert len(set(undisturbed)) == len(undisturbed) > 500
    assert (killed if guarantee == "exactly_once" else sorted(set(killed))) == undisturbed


def test_metadata_tombstones_and_bad_messages(job):
    job.create(partitions=2)
    job.broker.create_topic(dead := f"{job.name}-dead")
    values = [b'{"x": 1, "_kafka_ts_ms": "mine"}', None, b"{\n", b"\x01" * 500_000, b'{"x": 2}']
    stamped = enumerate(values)
    job.broker.send(
        job.source,
        (
            {"value": v, "key": b"k" if n else None, "timestamp": 100 + n, "partition": 1}
            for n, v in stamped
        ),
    )
    metrics = job.run(lambda batch: batch.rename_columns(list("xtpok")), dead_letter=dead)
    assert [list(row.values()) for row in job.output()] == [
        [1, 100, 1, 0, None],
        [2, 104, 1, 4, "aw=="],
    ]
    broken, huge = job.output(dead)
    assert [broken[each] for each in ("topic", "partition", "offset", "payload")] == [
        job.source,
        1,
        2,
        "{\n",
    ]
    assert (huge["offset"], huge["is_truncated"]) == (3, True)
    assert metrics.items() >= {"consumed": 5, "published": 2, "rejected": 2, "skipped": 1}.items()


def murmur2(data):
    """As Kafka's Java client hashes a key."""
    factor, mask, whole = 0x5BD1E995, 2**32 - 1, len(data) // 4 * 4
    state = 0x9747B28C ^ len(data)
    for start in range(0, whole, 4):
        word = int.from_bytes(data[start : start + 4], "little") * factor & mask
        state = (state * factor ^ (word ^ word >> 24) * factor) & mask
    if data[whole:]:
        state = (state ^ int.from_bytes(data[whole:], "little")) * factor & mask
    state = (state ^ state >> 13) * factor & mask
    return state ^ state >> 15


@pytest.mark.parametrize(
    ("key", "spelt"), [("x", "{}"), (fn.concat(fn.lit("é-"), fn.cast("x", "str")), "é-{}")]
)
def test_output_keys_are_partitioned_as_java_does(job, key, spelt):
    assert murmur2(b"21") == -973932308 % 2**32  # from Kafka's own tests
    job.create(outputs=7)
    job.send(*({"x": x} for x in range(50)))
    job.run(copy_x, output_key=key)
    keys = [spelt.format(x).encode() for x in range(50)]
    found = {message.key(): message.partition() for message in job.broker.read(job.target)}
    assert found == {key: (murmur2(key) & 0x7FFFFFFF) % 7 for key in keys}


@needs_real_kafka
def test_an_output_topic_is_created_if_the_broker_allows_that(job):
    job.broker.create_topic(job.source)
    job.send({"x": 1})
    job.run(copy_x)
    assert job.xs() == [1]


def test_a_full_producer_queue_only_slows_the_consumer(job):
    job.create()
    job.send(*({"x": x} for x in range(2000)))
    job.run(copy_x, config={"queue.buffering.max.messages": 50})
    assert job.xs() == list(range(2000))


def test_a_slow_handler_stops_after_its_batch(job):
    def slow(batch):
        time.sleep(0.2)
        app.stop()
        return copy_x(batch)

    job.create(partitions=2)
    job.send(*({"x": x} for x in range(200)))
    job.send({"x": -1}, partition=1)
    (app := job.app(slow, batch_size=2)).run()
    assert job.xs() in ([0, 1], [-1])
    job.run(copy_x, batch_size=2)
    assert sorted(job.xs()) == list(range(-1, 200))


def test_subscriptions_chain(job):
    job.create(partitions=2, outputs=3)
    job.broker.create_topic(totals := f"{job.name}-totals", 1)
    for partition in range(2):
        job.send(*({"x": x} for x in range(1000)), partition=partition)
    app = job.app(copy_x, batch_size=70)
    count = windowed(size_ms=500, time_column="x", allowed_lateness_ms=1000)
    app.subscribe(job.target, totals)(count)
    app.run(until_end=True)
    assert values_by_start(job.output(totals)) == {0: 1000, 500: 1000}


def test_output_that_cannot_be_written_commits_nothing(job):
    job.create()
    job.send({"x": 1})
    with pytest.raises(
        turbine.TurbineError, match=r"2,000,008 bytes is too large.*message.max.bytes"
    ):
        job.run(lambda batch: {"x": "x" * 2_000_000})
    job.run(copy_x)
    assert job.xs() == [1]


def test_runs_go_on_from_the_checkpoint_and_commit_to_the_group(job):
    job.create()
    for x in (1, 2):
        job.send({"x": x})
        assert job.run(copy_x)["consumed"] == 1
    with job.broker.consumer(f"{job.name}.{job.source}.job") as consumer:
        assert consumer.committed([TopicPartition(job.source, 0)], 30)[0].offset == 2
    job.folder /= "elsewhere"  # a handler with no state needs no checkpoint
    job.send({"x": 3})
    job.run(copy_x)
    assert job.xs() == [1, 2, 3]


def test_offsets_without_their_state_stop_the_app(job):
    job.create()
    job.send({"t": 1})
    job.run(windowed(size_ms=10))
    job.folder /= "elsewhere"
    with pytest.raises(turbine.TurbineError, match=r"checkpoint is missing.*state_dir"):
        job.run(windowed(size_ms=10))


def test_a_new_app_may_start_from_the_latest(job):
    job.create()
    job.send({"x": 1})
    for x in (2, 3):
        job.run(copy_x, config={"auto.offset.reset": "latest"})
        job.send({"x": x})
    assert job.xs() == [2]


def test_windows_close_after_the_input_stops_despite_an_empty_partition(job):
    job.create(partitions=3)
    job.send({"t": 1000}, partition=0)
    job.send({"t": 1500}, partition=1)
    with running(app := job.app(windowed(size_ms=1000, idle_timeout_ms=500))):
        assert values_by_start(wait_until(job.output)) == {1000: 2}
    assert app.metrics()["lag"] == 0


def test_a_backlog_makes_no_row_late_even_after_idleness(job):
    job.create(partitions=2)
    job.send({"t": 0})
    with running(app := job.app(windowed(size_ms=1000, idle_timeout_ms=0), batch_size=100)):
        wait_until(job.output)
        backlog = [
            {"value": json.dumps({"t": 10**6 + t * 1000}), "partition": t % 2} for t in range(4000)
        ]
        job.broker.send(job.source, backlog)
        wait_until(lambda: app.metrics()["consumed"] == 4001)
    assert app.metrics()["rejected"] == 0


def test_an_outage_is_waited_out_and_is_not_idleness(job):
    class Held(windowed(size_ms=1000, idle_timeout_ms=500)):
        def process(self, batch, state):
            super().process(batch, state)
            has_a_row.set()
            assert is_down.wait(60)  # so that no idle time passes before the outage

    has_a_row, is_down = threading.Event(), threading.Event()
    job.create()
    job.send({"t": 0})
    with running(app := job.app(Held)):
        assert has_a_row.wait(60)
        job.broker.stop()
        try:
            is_down.set()
            time.sleep(TIMEOUT_SECONDS + 2)
            assert app.metrics()["windows_closed"] == 0
        finally:
            job.broker.start()
        job.send({"t": 1})
        wait_until(lambda: last_values(job.output()) == {0: 2}, 120)


def test_an_unreachable_broker_is_reported_within_seconds(job, caplog):
    started, address = time.monotonic(), f"127.0.0.1:{free_port()}"
    with pytest.raises(turbine.TurbineError, match=f"cannot reach Kafka at {address}.*refused"):
        job.run(copy_x, address)
    assert time.monotonic() - started < 3 * TIMEOUT_SECONDS


def test_a_missing_topic_is_reported_within_seconds(job):
    job.broker.forbid_topic(job.source)
    started = time.monotonic()
    with pytest.raises(turbine.TurbineError, match=f"'{job.source}'.*does not exist"):
        job.run(copy_x)
    assert time.monotonic() - started < 3 * TIMEOUT_SECONDS


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"enable.auto.commit": True}, "cannot set enable.auto.commit"),
        ({"group.id": "mine"}, "app_id"),
        ({"no.such.thing": 1}, "no.such.thing"),
        ({"sasl.password": "hunter2", "security.protocol": "hunter2"}, r"\[hidden\]"),
    ],
)
def test_settings_that_are_refused(job, config, message):
    with pytest.raises(turbine.TurbineError, match=message):
        job.run(copy_x, config=config)


@needs_real_kafka
def test_input_is_read_committed(job):
    job.create()
    producer = job.broker.producer(**{"transactional.id": job.name})
    producer.init_transactions(60)
    for x, end in enumerate(
        [producer.commit_transaction, producer.abort_transaction] * 2 + [producer.flush]
    ):
        producer.begin_transaction()
        producer.produce(job.source, json.dumps({"x": x}))
        producer.flush(30)
        end()
    job.run(lambda batch: {"x": batch["x"], "offset": batch["_kafka_offset"]})
    assert job.output() == [{"x": 0, "offset": 0}, {"x": 2, "offset": 4}]
    producer.commit_transaction()
    wait_until(lambda: job.run(copy_x)["consumed"])
    assert job.xs() == [0, 2, 4]


@needs_real_kafka
def test_offsets_that_expired_stop_the_app(job):
    job.create()
    job.send({"x": 1})
    job.run(copy_x)
    job.send({"x": 2}, {"x": 3})
    for deletion in job.broker.admin.delete_records([TopicPartition(job.source, 0, 2)]).values():
        deletion.result()
    with pytest.raises(turbine.TurbineError, match=r"offset 1 .*does not hold.*new app_id"):
        job.run(copy_x, config={"auto.offset.reset": "earliest"})


@needs_real_kafka
def test_a_new_partition_is_read(job):
    job.create()
    job.send({"x": 1})
    with running(job.app(copy_x)):
        wait_until(job.output)
        job.broker.add_partitions(job.source, 2)
        job.send({"x": 2}, partition=1)
        wait_until(lambda: job.xs() == [1, 2])


def test_the_demo(broker, python):
    printed = python(
        ROOT / "examples" / "bot_share.py", "--brokers", broker.address, "--messages", "9000"
    )
    assert "69 windows closed, 0 messages rejected" in printed
