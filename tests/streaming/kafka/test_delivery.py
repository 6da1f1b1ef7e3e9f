"""Gaps, shared names, slow handlers, retriable errors and state on S3."""

import json
import subprocess
import sys
import threading
import time

import pytest
from confluent_kafka import KafkaError, TopicPartition

import turbine
from tests.streaming.helpers import ranking, running, wait_until, windowed
from tests.streaming.kafka.conftest import needs_real_kafka, needs_the_mock
from tests.streaming.kafka.jobs import copy_x, counting, ranked
from turbine.streaming.checkpoints.store import StateFolder

GUARANTEES = ["at_least_once", "exactly_once"]


def send_xs(job, xs, partition=0):
    job.send(*({"x": x} for x in xs), partition=partition)


def make_anew(job):
    job.broker.delete_topic(job.source)
    job.broker.create_topic(job.source)
    send_xs(job, range(5, 13))


@needs_real_kafka
@pytest.mark.parametrize("guarantee", GUARANTEES)
@pytest.mark.parametrize("handler", [ranking, copy_x])
def test_a_topic_that_was_made_anew_between_runs(job, handler, guarantee):
    job.create()
    send_xs(job, range(5))
    job.run(handler, processing_guarantee=guarantee)
    make_anew(job)
    with pytest.raises(turbine.TurbineError, match=r'made anew.*on_gap="continue"'):
        job.run(handler, processing_guarantee=guarantee)
    job.run(handler, processing_guarantee=guarantee, on_gap="continue")
    wait_until(lambda: job.xs() == list(range(13)))
    assert handler is copy_x or ranked(job) == [(x, x) for x in range(13)]


@needs_real_kafka
@pytest.mark.parametrize("guarantee", GUARANTEES)
def test_a_topic_that_is_made_anew_while_the_app_runs(job, guarantee):
    job.create()
    send_xs(job, range(5))
    app = job.app(ranking, processing_guarantee=guarantee)
    with pytest.raises(turbine.TurbineError, match="made anew"), running(app) as ended:
        wait_until(lambda: len(job.xs()) == 5)
        make_anew(job)
        ended.exception(60)
    assert job.xs() == list(range(5))


@needs_real_kafka
@pytest.mark.parametrize("guarantee", GUARANTEES)
def test_a_running_app_goes_on_in_a_topic_that_is_made_anew(job, guarantee):
    job.create()
    send_xs(job, range(5))
    with running(job.app(ranking, processing_guarantee=guarantee, on_gap="continue")) as ended:
        wait_until(lambda: len(job.xs()) == 5)
        make_anew(job)
        wait_until(lambda: ended.done() or len(job.xs()) >= 13)
    assert ranked(job) == [(x, x) for x in range(13)]


@needs_real_kafka
def test_state_can_be_kept_after_messages_have_expired(job, caplog):
    job.create()
    send_xs(job, [0])
    job.run(ranking)
    send_xs(job, [1, 2])
    (deletion,) = job.broker.admin.delete_records([TopicPartition(job.source, 0, 2)]).values()
    deletion.result()
    job.run(ranking, on_gap="continue")
    assert ranked(job) == [(0, 0), (2, 1)]
    assert "messages before 2 have expired" in caplog.text


@pytest.mark.parametrize("is_one_folder", [False, True])
def test_two_scripts_of_one_name_do_not_share_a_group(job, is_one_folder):
    def run(team, app_id=None):
        (folder := job.folder / team).mkdir(exist_ok=True)
        (folder / "main.py").write_text(
            f"import turbine\napp = turbine.Turbine({job.broker.address!r}, app_id={app_id!r}, "
            f"kafka_config={job.broker.settings!r})\n@app.subscribe({job.source!r})\n"
            "def handle(batch): pass\napp.run(until_end=True)\nprint(app.metrics()['consumed'])"
        )
        command, here = (
            [sys.executable, folder / "main.py"],
            job.folder if is_one_folder else folder,
        )
        return subprocess.run(command, cwd=here, capture_output=True, text=True)

    job.create()
    send_xs(job, range(1000))
    assert run("billing").stdout == "1000\n"
    refused = run("audit")
    assert (refused.returncode, "an app_id of its own" in refused.stderr) == (1, True)
    assert [run("audit", "audit").stdout, run("billing").stdout] == ["1000\n", "0\n"]


def test_null_is_one_key_through_a_topic_that_re_keys(job):
    job.create(partitions=2, outputs=5)
    job.broker.create_topic(totals := f"{job.name}-totals")
    for partition in range(2):
        job.send(*({"k": [None, "a"][n % 2], "t": 0} for n in range(400)), partition=partition)
    config = {"sticky.partitioning.linger.ms": 0}
    app = job.app(lambda batch: batch.select(["k", "t"]), config=config, output_key="k")
    app.subscribe(job.target, totals, partition_key="k")(windowed(size_ms=10, key="k"))
    app.run(until_end=True)
    assert {(row["k"], row["value"]) for row in job.output(totals)} == {(None, 400), ("a", 400)}


def test_lag_grows_while_a_handler_is_stuck(job):
    def stuck(batch):
        is_stuck.set()
        assert may_go_on.wait(60)

    is_stuck, may_go_on = threading.Event(), threading.Event()
    job.create()
    send_xs(job, [0])
    with running(app := job.app(stuck)):
        assert is_stuck.wait(60)
        send_xs(job, range(50_000))
        wait_until(lambda: app.metrics()["lag"] == 50_001)
        may_go_on.set()


@needs_the_mock
@pytest.mark.parametrize(
    "error",
    ["KAFKA_STORAGE_ERROR", "UNKNOWN_LEADER_EPOCH", "REPLICA_NOT_AVAILABLE", "LISTENER_NOT_FOUND"],
)
def test_retriable_answers_about_offsets_are_retried(job, error, caplog):
    job.create()
    send_xs(job, [1])
    job.broker.fail("list offsets", *[getattr(KafkaError, error)] * 3)
    with running(job.app(copy_x)) as ended:
        wait_until(lambda: ended.done() or job.xs() == [1])
    assert "is waiting" in caplog.text


@needs_real_kafka
def test_a_group_that_is_set_to_the_end_while_a_transaction_is_open(job):
    job.create()
    producer = job.broker.producer(**{"transactional.id": job.name})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(job.source, json.dumps({"x": 0}))
    assert producer.flush(60) == 0
    with job.broker.consumer(job.group) as tool:
        tool.commit(offsets=[TopicPartition(job.source, 0, 1)], asynchronous=False)
    with running(app := job.app(copy_x)) as ended:
        wait_until(lambda: ended.done() or app.metrics()["partitions"])
        producer.commit_transaction()
        send_xs(job, [1])
        wait_until(lambda: ended.done() or job.xs())
    assert job.xs() == [1]


SHORT_POLLS = {"config": {"max.poll.interval.ms": 6000}, "processing_guarantee": "exactly_once"}


@needs_real_kafka
def test_a_batch_that_outlasts_the_poll_interval_is_made_smaller(job):
    def slow(batch, state):
        time.sleep(7 if len(batch) > 50 else 0)
        return ranking(batch, state)

    job.create()
    send_xs(job, range(100))
    job.run(slow, **SHORT_POLLS)
    wait_until(lambda: ranked(job) == [(x, x) for x in range(100)])


@needs_real_kafka
def test_a_message_that_outlasts_the_poll_interval_is_an_error(job):
    job.create()
    send_xs(job, [0])
    with pytest.raises(turbine.TurbineError, match=r"(?s)max.poll.interval.ms.*offset 0"):
        job.run(lambda batch: time.sleep(7), **SHORT_POLLS)


def test_a_checkpoint_on_s3_takes_one_request_and_partitions_write_together(job, s3, monkeypatch):
    def meeting(self, name, *args):
        if name.endswith(".arrow") and must_meet:
            together.wait(30)  # it breaks unless both partitions are writing at once
        write(self, name, *args)

    def send_and_commit(count):
        for partition in range(2):
            job.send({"k": partition}, partition=partition)
        wait_until(
            lambda: (
                [c.offset for c in job.broker.committed(job.group, job.source, 2)] == [count] * 2
            )
        )

    write, together, must_meet = StateFolder.write, threading.Barrier(2), True
    monkeypatch.setattr(StateFolder, "write", meeting)
    job.create(partitions=2)
    job.settings = {"state_dir": s3.url("state"), "checkpoint_interval_ms": 50}
    with running(app := job.app(counting, partition_key="k")):
        wait_until(lambda: app.metrics()["checkpoints"])
        must_meet = False
        s3.server.requests()
        for count in range(1, 6):
            send_and_commit(count)
        requests = [method for method, path in s3.server.requests() if "/keys" not in path]
        assert [method for method in requests if method != "GET"] == ["PUT"] * 10
        assert requests.count("GET") <= 3  # the workers' keys are listed every five seconds
    assert sum(path.endswith(".arrow") for path in s3.paths()) == 2
    job.send({"k": 0})
    job.run(counting, partition_key="k")
    assert job.xs()[-1] == 6


@pytest.mark.parametrize(
    "guarantee", ["at_least_once", pytest.param("exactly_once", marks=needs_real_kafka)]
)
def test_an_outage_of_s3_is_waited_out(job, s3, guarantee, caplog):
    job.create()
    job.settings = {"state_dir": s3.url("state")}
    send_xs(job, [0])
    with running(job.app(ranking, processing_guarantee=guarantee)) as ended:
        wait_until(job.output)
        with s3.server.unavailable():
            send_xs(job, [1])
            wait_until(lambda: ended.done() or "will try again" in caplog.text)
        send_xs(job, [2])
        wait_until(lambda: ended.done() or len(job.output()) >= 3)
    assert ranked(job) == [(0, 0), (1, 1), (2, 2)]


@needs_real_kafka
def test_a_stale_worker_on_s3_rejoins(job, s3, monkeypatch):
    def held_up(self, name, *args):
        if may_hold.is_set() and not is_held.is_set():
            is_held.set()
            assert may_go_on.wait(120)
        write(self, name, *args)

    write, (may_hold, is_held, may_go_on) = StateFolder.write, (threading.Event() for _ in range(3))
    monkeypatch.setattr(StateFolder, "write", held_up)
    job.create()
    job.settings = {"state_dir": s3.url("state")}
    send_xs(job, [0])
    with running(job.app(ranking, **SHORT_POLLS)) as ended:
        wait_until(job.output)
        may_hold.set()
        send_xs(job, [1])
        assert is_held.wait(60)
        job.run(ranking, processing_guarantee="exactly_once")
        may_go_on.set()
        send_xs(job, [2])
        wait_until(lambda: ended.done() or len(job.output()) >= 3)
    assert ranked(job) == [(0, 0), (1, 1), (2, 2)]
