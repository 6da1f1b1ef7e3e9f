"""After each fault an app recovers with nothing lost, or stops and says what to do."""

import json
import threading
import time

import pytest
from confluent_kafka import KafkaError, TopicPartition

import turbine
from tests.streaming.helpers import lines, ranking, running, wait_until
from tests.streaming.kafka.conftest import needs_real_kafka, needs_the_mock
from tests.streaming.kafka.jobs import copy_x, counting, ranked
from turbine.streaming.kafka.librdkafka import library


@needs_real_kafka
def test_a_broker_that_is_killed_at_work(job):
    def slow(batch, state):
        time.sleep(0.02)
        return ranking(batch, state)

    job.create()
    job.broker.create_topic(once := f"{job.name}-once")
    job.send(*({"x": x} for x in range(2000)))
    app = job.app(slow, batch_size=10)
    app.subscribe(job.source, once, batch_size=10, processing_guarantee="exactly_once")(slow)
    expected = [(x, x) for x in range(2000)]
    with running(app) as ended:
        wait_until(lambda: job.output(once))
        job.broker.stop()
        try:
            assert app.metrics()["consumed"] < 4000
            time.sleep(2)
        finally:
            job.broker.start()
        wait_until(lambda: ended.done() or len(job.output(once)) >= 2000, 120)
        wait_until(lambda: ended.done() or len(set(ranked(job))) >= 2000, 120)
    assert sorted(set(ranked(job))) == expected
    assert [tuple(row.values()) for row in job.output(once)] == expected


def before_the_first(call, fault, monkeypatch):
    """Has a fault strike an app's producer just before it first makes a call."""

    def faulty(*args):
        if faults:
            faults.pop()()
        return original(*args)

    faults, original = [fault], getattr(library.load(), call)
    monkeypatch.setattr(library.load(), call, faulty)
    return faults


@needs_real_kafka
@pytest.mark.parametrize("call", ["send_offsets_to_transaction", "commit_transaction"])
def test_a_broker_that_is_killed_in_a_transaction(job, call, monkeypatch):
    def kill():
        job.broker.stop()
        restart.start()

    job.create()
    job.send(*({"x": x} for x in range(100)))
    restart = threading.Timer(2, job.broker.start)
    before_the_first(call, kill, monkeypatch)
    with running(job.app(ranking, processing_guarantee="exactly_once")) as ended:
        wait_until(restart.finished.is_set)
        wait_until(lambda: ended.done() or len(job.output()) >= 100, 120)
    assert ranked(job) == [(x, x) for x in range(100)]


@needs_real_kafka
@pytest.mark.parametrize(
    "call", ["init_transactions", "send_offsets_to_transaction", "commit_transaction"]
)
def test_a_call_that_ignores_its_timeout(job, call, monkeypatch):
    job.create()
    job.send({"x": 0}, {"x": 1})
    is_over = threading.Event()
    faults = before_the_first(call, is_over.wait, monkeypatch)
    config = {"transaction.timeout.ms": 30_000}
    with running(job.app(ranking, config=config, processing_guarantee="exactly_once")):
        try:
            wait_until(job.output)
        finally:
            is_over.set()  # and so the call is made after all, by a producer that is stale
        job.send({"x": 2})
        wait_until(lambda: len(job.output()) >= 3)
    assert (faults, ranked(job)) == ([], [(0, 0), (1, 1), (2, 2)])


@needs_real_kafka
@pytest.mark.parametrize("guarantee", ["at_least_once", "exactly_once"])
def test_a_slow_broker(job, guarantee):
    job.create()
    job.send(*({"x": x} for x in range(500)))
    config = {"session.timeout.ms": 10_000, "transaction.timeout.ms": 30_000}
    config |= {"queue.buffering.max.messages": 200}
    with job.broker.slowed():
        job.run(ranking, config=config, processing_guarantee=guarantee)
    assert wait_until(lambda: ranked(job)) == [(x, x) for x in range(500)]


@needs_real_kafka
def test_a_compacted_topic(job):
    def offsets():
        job.broker.send(job.source, [{"key": b"filler", "value": None}])  # which starts a segment
        return [m.offset() for m in job.broker.read(job.source) if m.key() != b"filler"]

    settings = {"cleanup.policy": "compact", "segment.ms": 100, "min.cleanable.dirty.ratio": 0}
    job.broker.create_topic(job.source, 1, settings)
    job.broker.create_topic(job.target)
    keyed = [{"key": key, "value": json.dumps({"x": x})} for x, key in enumerate("abbcbcd")]
    job.broker.send(job.source, keyed[:2])
    job.run(copy_x)
    job.broker.send(job.source, keyed[2:])
    wait_until(lambda: offsets() == [0, 4, 5, 6], 120)
    job.run(lambda batch: {"x": batch["_kafka_offset"]})  # from an offset that is gone
    assert job.xs() == [0, 1, 4, 5, 6]


@needs_real_kafka
def test_offsets_that_expire_while_the_app_reads(job):
    def expire(batch):
        if batch["x"][0].as_py() == 0:
            (deletion,) = job.broker.admin.delete_records(
                [TopicPartition(job.source, 0, 99)]
            ).values()
            deletion.result()

    job.create()
    producer = job.broker.producer(**{"batch.num.messages": 1})
    for x in range(100):
        producer.produce(job.source, json.dumps({"x": x, "padding": "x" * 2000}))
    assert producer.flush(60) == 0
    config = {"queued.min.messages": 1, "max.partition.fetch.bytes": 1000}
    with pytest.raises(turbine.TurbineError, match=r"does not hold.*new app_id"):
        job.run(expire, config=config, batch_size=1)


@needs_real_kafka
@pytest.mark.parametrize("rows", [1, 200_000])  # so many that the refusal comes among them
@pytest.mark.parametrize("guarantee", ["at_least_once", "exactly_once"])
def test_output_that_the_broker_refuses_commits_nothing(job, guarantee, rows):
    def padded(batch, state):
        counting(batch, state)
        return {"padding": ["x" * 5000] + [""] * (rows - 1)}

    job.broker.create_topic(job.source)
    job.broker.create_topic(job.target, 1, {"max.message.bytes": 2000})
    job.send({"x": 1})
    with pytest.raises(turbine.TurbineError, match=r"too large.*message.max.bytes"):
        job.run(padded, processing_guarantee=guarantee)
    job.run(counting, processing_guarantee=guarantee)
    assert wait_until(lambda: [row for row in job.output() if "x" in row]) == [{"x": 1}]


def test_a_row_that_is_too_large_is_set_aside(job):
    def padded(batch):
        return [{"x": x, "key": "k" * x, "padding": "p" * x} for x in batch["x"].to_pylist()]

    job.create()
    job.send({"x": 1}, {"x": 400_000}, {"x": 2})
    job.run(padded, output_key="key", on_error="dead_letter")
    assert job.xs() == [1, 2]
    (rejected,) = lines(job.folder / ".turbine" / job.name / "rejected.jsonl")
    assert "too large for a message" in rejected["reason"]


@needs_the_mock
def test_errors_that_pass_are_retried(job):
    job.create()
    job.send({"x": 1}, {"x": 2})
    job.broker.fail("produce", KafkaError.NOT_ENOUGH_REPLICAS, KafkaError.REQUEST_TIMED_OUT)
    job.broker.fail(
        "commit",
        0,
        KafkaError.REBALANCE_IN_PROGRESS,
        KafkaError.NOT_COORDINATOR,
        KafkaError.ILLEGAL_GENERATION,
    )
    job.run(ranking)
    assert sorted(set(ranked(job))) == [(1, 0), (2, 1)]
    assert job.run(ranking)["consumed"] == 0


@needs_the_mock
@pytest.mark.parametrize(
    ("request_kind", "errors", "message"),
    [
        ("produce", [KafkaError.TOPIC_AUTHORIZATION_FAILED], "cannot write to.*authorization"),
        ("commit", [0, KafkaError.GROUP_AUTHORIZATION_FAILED], "cannot commit.*authorization"),
    ],
)
def test_errors_that_last_stop_the_app(job, request_kind, errors, message):
    job.create()
    job.send({"x": 1}, {"x": 2})
    job.broker.fail(request_kind, *errors)
    with pytest.raises(turbine.TurbineError, match=message):
        job.run(ranking)
    job.run(ranking)
    assert sorted(set(ranked(job))) == [(1, 0), (2, 1)]


def test_a_torn_checkpoint(job):
    job.create()
    job.send({"x": 1})
    job.run(counting)
    (path,) = job.folder.rglob("*.arrow")
    whole = path.read_bytes()
    path.write_bytes(whole[:-20])
    with pytest.raises(turbine.TurbineError, match=rf"{path.name}: it is damaged.*new app_id"):
        job.run(counting)
    path.write_bytes(whole)
    path.with_name(f"{99:012}-{0:016}.arrow").write_bytes(whole[:-20])  # which no offset names
    job.send({"x": 1})
    job.run(counting)
    assert job.xs() == [1, 2]
