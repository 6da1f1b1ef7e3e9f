"""Feeds pause, resume and close without losing messages or keeping stale state."""

import contextlib
import ctypes
import threading
import types

import pytest
from confluent_kafka import TopicPartition, cimpl

from tests.streaming.helpers import running, wait_until
from turbine.streaming import loop
from turbine.streaming.kafka import fetcher, source
from turbine.streaming.kafka.clients import Clients
from turbine.streaming.kafka.fetcher import FetcherPool


@pytest.fixture
def pool(job):
    with contextlib.closing(FetcherPool(Clients(job.broker.address, {}))) as pool:
        yield pool


def open_feed(pool, topic, partitions=1, offset=0):
    subscription = types.SimpleNamespace(topic=topic, batch_size=1000, input_format="json")
    feed = pool.open(subscription, None, "group")
    feed.assign([TopicPartition(topic, partition, offset) for partition in range(partitions)])
    return feed


def fill_until(feed, condition):
    wait_until(lambda: feed.fill(1000, 1) or condition())


def end_of(feed, partition=0):
    return feed.buffers[partition].end if partition in feed.buffers else -1


def test_a_pause_at_the_end_of_a_partition_skips_no_message(job, pool, monkeypatch):
    job.create()
    job.send(*["{}"] * 10)
    feed, items = open_feed(pool, job.source), []
    add = feed.add
    monkeypatch.setattr(feed, "add", lambda item: items.append(item) or add(item))
    fill_until(feed, lambda: end_of(feed) == 10 and isinstance(items[-1], fetcher.FetchEvent))
    feed.hold({0})
    job.send(*["{}"] * 5)
    feed.hold(set())
    fill_until(feed, lambda: end_of(feed) == 15)
    assert feed.buffers[0].take(1000).offsets.tolist() == list(range(15))


def test_a_feed_over_its_budget_fetches_only_its_empty_partitions(job, pool, monkeypatch):
    def send(partition):
        job.broker.send(
            job.source, [{"key": "k" * 500, "value": "v" * 500, "partition": partition}] * 10
        )

    monkeypatch.setattr(fetcher, "_MAX_FEED_BYTES", 20_000)
    job.create(partitions=3)
    slow, idle = open_feed(pool, job.source, 3), open_feed(pool, job.target)
    send(0)
    send(1)
    fill_until(idle, lambda: end_of(slow, 0) == end_of(slow, 1) == 10)
    for partition in range(3):
        send(partition)
    fill_until(idle, lambda: end_of(slow, 2) == 10)
    assert [len(slow.buffers[partition]) for partition in range(3)] == [10, 10, 10]

    for partition in (0, 1):
        assert slow.buffers[partition].take(1000).offsets.tolist() == list(range(10))
        fill_until(idle, lambda partition=partition: end_of(slow, partition) == 20)
        assert slow.buffers[partition].take(1000).offsets.tolist() == list(range(10, 20))
    assert slow.buffers[0].total_bytes == 0


def test_a_new_feed_does_not_get_the_offset_errors_of_the_last(job, pool):
    job.create()
    job.send("{}")
    other = open_feed(pool, job.target)
    fill_until(other, lambda: other.buffers)
    old = open_feed(pool, job.source, offset=99)
    # The client queues a marker for the assignment, and then the error, which is left there.
    client = old._fetcher.client
    queue_length = ctypes.CDLL(cimpl.__file__).rd_kafka_queue_length
    wait_until(lambda: queue_length(ctypes.c_void_p(client._queue)) >= 2)
    old.close()
    new = open_feed(pool, job.source)
    old.close()
    fill_until(new, lambda: end_of(new) == 1)
    assert new.errors == []


def test_a_subscription_that_is_held_back_does_not_delay_output(job, monkeypatch):
    def wait(self, *, briefly):
        if is_held.is_set():
            backlogs.append(self.has_backlog)
        elif self.has_backlog:
            is_held.set()
        real_wait(self, briefly=briefly)

    is_held, backlogs, real_wait = threading.Event(), [], FetcherPool.wait
    monkeypatch.setattr(FetcherPool, "wait", wait)
    monkeypatch.setattr(loop, "_is_ahead", lambda *_: is_held.is_set())
    # The first message waits in its buffer for the second, which never arrives.
    stop_at = fetcher.TopicFeed.stop_at
    monkeypatch.setattr(source, "_LINGER_SECONDS", 600)
    monkeypatch.setattr(fetcher.TopicFeed, "stop_at", lambda self, _: stop_at(self, {0: 1}))
    job.create()
    job.send({"x": 1}, {"x": 2})
    with running(job.app(lambda batch: batch)):
        wait_until(lambda: backlogs)
    assert backlogs[0] is False
