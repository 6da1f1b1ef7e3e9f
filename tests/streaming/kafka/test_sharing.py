"""Subscriptions that fetch through one client."""

import threading

from tests.streaming.helpers import running, wait_until
from tests.streaming.kafka.conftest import needs_real_kafka
from turbine.streaming.kafka import fetcher
from turbine.streaming.kafka.source import KafkaSource


def count_clients(monkeypatch):
    made, make = [], fetcher.LibraryConsumer
    monkeypatch.setattr(fetcher, "LibraryConsumer", lambda *args: made.append(1) or make(*args))
    return made


def collecting(xs):
    return lambda batch: xs.extend(batch["x"].to_pylist())


def send_xs(job, topic, xs):
    job.broker.send(topic, ({"value": f'{{"x":{x}}}', "partition": 0} for x in xs))


def test_topics_share_a_client_unless_two_subscriptions_read_the_same_one(job, monkeypatch):
    job.create()
    job.broker.create_topic(other := f"{job.name}-other")
    made, first, second, third = count_clients(monkeypatch), [], [], []
    app = job.app(collecting(first))
    app.subscribe(other, name="second")(collecting(second))
    app.subscribe(other, name="third")(collecting(third))
    with running(app):
        send_xs(job, job.source, range(100))
        send_xs(job, other, range(100, 300))
        wait_until(lambda: app.metrics()["consumed"] == 500)
    assert (first, second, third) == (list(range(100)), *[list(range(100, 300))] * 2)
    assert len(made) == 2


def test_a_subscription_that_falls_behind_is_paused_and_loses_nothing(job, monkeypatch):
    def take_nothing_until_released(self, batch_size):
        is_held = self._topic == job.source and not may_read.is_set()
        return iter(()) if is_held else poll(self, batch_size)

    def note_size(self, run):
        add(self, run)
        sizes.append(len(self))

    poll, add = KafkaSource.poll, fetcher.PartitionBuffer.add
    monkeypatch.setattr(KafkaSource, "poll", take_nothing_until_released)
    monkeypatch.setattr(fetcher.PartitionBuffer, "add", note_size)
    job.create()
    job.broker.create_topic(other := f"{job.name}-other")
    may_read, slow, fast, sizes = threading.Event(), [], [], [0]
    app = job.app(collecting(slow), batch_size=1000)
    app.subscribe(other, name="fast")(collecting(fast))
    with running(app):
        wait_until(lambda: app.metrics()["partitions"] == 2)
        send_xs(job, job.source, range(80_000))
        wait_until(lambda: max(sizes) >= 18_000)
        send_xs(job, other, range(10))
        wait_until(lambda: len(fast) == 10)
        may_read.set()
        wait_until(lambda: len(slow) >= 80_000)
    assert (slow, fast) == (list(range(80_000)), list(range(10)))
    assert max(sizes) <= 30_000


@needs_real_kafka
def test_a_rebalance_and_a_new_topic_leave_the_other_subscription_alone(job):
    job.create()
    job.broker.create_topic(other := f"{job.name}-other")
    disturbed, calm = [], []
    app = job.app(collecting(disturbed), on_gap="continue")
    app.subscribe(other, name="calm")(collecting(calm))

    def send_and_wait(xs):
        for topic in (job.source, other):
            send_xs(job, topic, xs)
        wait_until(lambda: min(len(disturbed), len(calm)) >= xs.stop)

    with running(app):
        send_and_wait(range(10))
        job.broker.cause_rebalance(job.group, job.source)
        send_and_wait(range(10, 20))
        job.broker.delete_topic(job.source)
        job.broker.create_topic(job.source)
        send_and_wait(range(20, 50))
    assert disturbed == calm == list(range(50))
