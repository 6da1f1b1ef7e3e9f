"""Messages cross librdkafka's C interface unchanged. confluent-kafka is at the other end."""

import contextlib
import itertools
import json
import logging
import random
import sys
import threading
import types

import confluent_kafka
import pyarrow as pa
import pytest
from confluent_kafka import KafkaError, TopicPartition

import turbine
from tests.streaming.helpers import running, wait_until
from tests.streaming.kafka.brokers import free_port
from tests.streaming.kafka.jobs import copy_x
from turbine.streaming.kafka.clients import Clients
from turbine.streaming.kafka.fetcher import FetcherPool
from turbine.streaming.kafka.librdkafka import library
from turbine.streaming.kafka.librdkafka.client import flatten
from turbine.streaming.kafka.librdkafka.consumer import LibraryConsumer
from turbine.streaming.kafka.output import CheckedProducer, Transactions
from turbine.streaming.transport import OutgoingMessages

BYTES = pa.large_binary()


def random_messages(count):
    """Return values, keys, timestamps and headers, among which are nulls and empty bytes."""
    draw = random.Random(count)

    def some_bytes():
        return draw.choice([None, b"", b"\0", draw.randbytes(draw.randrange(300))])

    def some_headers():
        return [
            (draw.choice(["", "a", "é"]), some_bytes()) for _ in range(draw.choice([0, 0, 1, 3]))
        ]

    return [(some_bytes(), some_bytes(), 1 + n, some_headers()) for n in range(count)]


@pytest.mark.parametrize(("codec", "batch_size"), [("none", 7), ("lz4", 1500), ("zstd", 10_000)])
def test_fetched_messages_are_those_that_were_sent(job, codec, batch_size):
    job.create()
    sent, producer = random_messages(4000), job.broker.producer(**{"compression.type": codec})
    for value, key, time, headers in sent:
        producer.produce(job.source, value, key, timestamp=time, headers=headers)
    assert producer.flush(60) == 0

    pool, fetched = FetcherPool(Clients(job.broker.address, {})), []
    subscription = types.SimpleNamespace(
        topic=job.source, batch_size=batch_size, input_format="avro"
    )

    def has_all():
        feed.fill(batch_size, 1)
        while feed.buffers.get(0):
            fetched.append(feed.buffers[0].take(batch_size))
        return sum(len(each.offsets) for each in fetched) == 3990

    try:
        feed = pool.open(subscription, None, job.group)
        feed.assign([TopicPartition(job.source, 0, 3)])
        feed.stop_at({0: 3993})
        wait_until(has_all)
    finally:
        pool.close()
    rows = []
    for each in fetched:
        assert len(each.offsets) <= batch_size
        columns = each.values, each.keys, each.times, each.headers
        for column in columns:
            column.validate(full=True)
        rows += zip(*(column.to_pylist() for column in columns), strict=True)
    assert [offset for each in fetched for offset in each.offsets] == list(range(3, 3993))
    assert [(*row, [(n.decode(), v) for n, v in headers]) for *row, headers in rows] == sent[3:3993]


@pytest.mark.parametrize("has_envelopes", [False, True])
def test_produced_messages_are_those_that_were_given(job, has_envelopes):
    job.create()
    given = random_messages(1000)
    dtypes = BYTES, BYTES, pa.int64(), pa.map_(BYTES, BYTES)
    # These are slices, so that no buffer starts at the first row.
    values, *envelope = (
        pa.array(column, dtype)[5:]
        for column, dtype in zip(zip(*given, strict=True), dtypes, strict=True)
    )
    clients = Clients(job.broker.address, {"queue.buffering.max.messages": 300})
    producer = CheckedProducer(clients, threading.Event())
    try:
        producer.write(job.target, OutgoingMessages(values, (), *envelope[: 3 * has_envelopes]))
        producer.drain()
    finally:
        producer.close()
    read = [
        (m.value(), m.key(), m.timestamp()[1], m.headers() or [])
        for m in job.broker.read(job.target)
    ]
    fields = 4 if has_envelopes else 1
    assert [each[:fields] for each in read] == [each[:fields] for each in given[5:]]


def test_rows_with_no_key_stay_in_long_runs_and_reach_every_partition(job):
    """A reader infers the origins of unlabelled messages from their neighbours."""
    job.create(outputs=3)
    job.send(*({"x": x} for x in range(10_000)))
    job.run(copy_x, batch_size=200)
    messages = job.broker.read(job.target)
    partitions = {json.loads(message.value())["x"]: message.partition() for message in messages}
    runs = list(itertools.groupby(map(partitions.__getitem__, range(10_000))))
    assert len(runs) <= 200
    assert set(partitions.values()) == {0, 1, 2}
    assert 10_000 / 32 <= sum(bool(message.headers()) for message in messages) < 10_000 / 8


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_partitioner_of_the_users_choice_is_used(job, is_nested):
    job.create(outputs=5)
    job.broker.create_topic(expected := f"{job.name}-expected", 5)
    config, keys = {"partitioner": "fnv1a"}, list(map(str, range(30)))
    producer = job.broker.producer(**config)
    for key in keys:
        producer.produce(expected, b"", key)
    assert producer.flush(60) == 0
    job.send(*({"x": key} for key in keys))
    job.run(
        copy_x, config={"default.topic.config": config} if is_nested else config, output_key="x"
    )
    ours, theirs = (
        {m.key(): m.partition() for m in job.broker.read(t)} for t in (job.target, expected)
    )
    assert ours == theirs


def test_logs_and_statistics_come_from_every_client(job, caplog):
    def note(text):
        statistics = json.loads(text)
        topics[statistics["type"]].update(statistics["topics"])

    caplog.set_level(logging.DEBUG, "turbine.kafka")
    job.create()
    job.send({"x": 1})
    topics = {"consumer": set(), "producer": set()}
    config = {"stats_cb": note, "statistics.interval.ms": 50, "debug": "msg"}
    with running(job.app(copy_x, config=config)):
        wait_until(lambda: job.source in topics["consumer"] and job.target in topics["producer"])
        wait_until(
            lambda: "Produce MessageSet" in caplog.text and "Enqueue 1 message" in caplog.text
        )


def test_an_exception_in_a_callback_stops_the_app(job):
    def fail(text):
        if job.target in json.loads(text)["topics"]:
            raise ZeroDivisionError

    job.create()
    job.send({"x": 1})
    app = job.app(copy_x, config={"stats_cb": fail, "statistics.interval.ms": 50})
    with pytest.raises(ZeroDivisionError), running(app) as ended:
        ended.exception(60)


def test_a_producer_reports_errors_to_the_users_callback():
    errors = []
    clients = Clients(f"127.0.0.1:{free_port()}", {"error_cb": errors.append})
    producer = CheckedProducer(clients, threading.Event())
    try:
        wait_until(lambda: producer.producer.poll() or errors)
    finally:
        producer.close()
    assert (errors[0].code(), "refused" in errors[0].str()) == (KafkaError._TRANSPORT, True)


def test_aws_iam_gets_its_tokens_as_in_confluent_kafka(monkeypatch):
    name = "confluent_kafka._oauthbearer.aws.aws_autowire"
    monkeypatch.setitem(sys.modules, name, types.SimpleNamespace(create_handler=lambda *args: args))
    settings = {
        "sasl.oauthbearer.metadata.authentication.type": "aws_iam",
        "sasl.oauthbearer.config": "region=here",
    }
    assert flatten(settings) == settings | {"oauth_cb": ("region=here", None)}


def test_aws_iam_is_refused_if_confluent_kafka_lacks_it(job, monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka._oauthbearer.aws.aws_autowire", None)
    config = {"sasl.oauthbearer.metadata.authentication.type": "aws_iam"}
    with pytest.raises(turbine.TurbineError, match="aws_iam needs a confluent-kafka"):
        CheckedProducer(Clients(job.broker.address, config), threading.Event())


@pytest.mark.parametrize("transactional_id", [None, "id"])
@pytest.mark.parametrize(
    "config",
    [
        {"delivery.timeout.ms": 500},
        {"message.timeout.ms": "100"},
        {"default.topic.config": {"message.timeout.ms": 1}},
    ],
)
def test_the_default_linger_fits_a_short_timeout(job, config, transactional_id):
    clients = Clients(job.broker.address, config)
    with contextlib.closing(CheckedProducer(clients, threading.Event(), transactional_id)) as made:
        assert made.producer.flush(1) == 0


def count_calls(monkeypatch, name, *, then_interrupt=False):
    def call(*args):
        calls.append(real(*args))
        if then_interrupt:
            raise KeyboardInterrupt

    calls, real = [], getattr(library.load(), name)
    monkeypatch.setattr(library.load(), name, call)
    return calls


@pytest.mark.parametrize("step", ["queue_destroy", "consumer_close"])
def test_a_consumer_is_freed_once_if_closing_is_interrupted(job, monkeypatch, step):
    destroyed = count_calls(monkeypatch, "destroy")
    steps = count_calls(monkeypatch, step, then_interrupt=True)
    consumer = LibraryConsumer({"bootstrap.servers": job.broker.address, "group.id": job.group})
    with pytest.raises(KeyboardInterrupt):
        consumer.close()
    consumer.close()
    assert len(steps) == len(destroyed) == 1
    for use, argument in ((list, consumer.fetch()), (consumer.assign, [])):
        with pytest.raises(RuntimeError, match="closed"):
            use(argument)


def test_a_producer_is_freed_once_if_closing_is_interrupted(job, monkeypatch):
    job.create()
    destroyed = count_calls(monkeypatch, "destroy")
    steps = count_calls(monkeypatch, "topic_destroy", then_interrupt=True)
    transactions = Transactions(Clients(job.broker.address, {}), job.group, threading.Event())
    transactions.connect()
    writer = transactions._writer
    writer.producer.request_topic(job.target, 5)
    with pytest.raises(KeyboardInterrupt):
        transactions.discard()
    transactions.run_callbacks()
    transactions.discard()
    writer.close()
    assert len(steps) == len(destroyed) == 1
    with pytest.raises(RuntimeError, match="closed"):
        writer.write(job.target, OutgoingMessages(pa.array([b""], BYTES), ()))


def test_a_client_that_fails_to_start_is_freed(job, monkeypatch):
    destroyed = count_calls(monkeypatch, "destroy")
    count_calls(monkeypatch, "set_log_queue", then_interrupt=True)
    with pytest.raises(KeyboardInterrupt):
        CheckedProducer(Clients(job.broker.address, {}), threading.Event())
    assert len(destroyed) == 1


@pytest.mark.parametrize("version", [("2.13.0", 0x020D00FF), ("3.0.0", 0x030000FF)])
def test_an_untested_library_is_refused(job, monkeypatch, version):
    monkeypatch.setattr(confluent_kafka, "libversion", lambda: version)
    with pytest.raises(turbine.TurbineError, match=f"has {version[0]}.*pip install"):
        job.run(copy_x)
