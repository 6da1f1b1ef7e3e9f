"""The suite of jobs from Kafka to Kafka: their rates, their latency, and their cost when idle.

If BENCH_OLDER names a checkout of the last release, the usual jobs also race that.
TURBINE_KAFKA_JARS must name the folder of Kafka's jars.
"""

import hashlib
import io
import itertools
import json
import math
import os
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import fastavro
import msgspec
from confluent_kafka import TopicPartition

from benchmarks import traffic
from benchmarks.harness import CaseFilter
from benchmarks.report import Headline, print_columns, print_heading, print_row
from tests.streaming.kafka.brokers import RealBroker
from tests.streaming.kafka.registry import Registry

MANY, FEW = 2_000_000, 50_000  # messages; the difference between the two runs leaves out start-up
ROUNDS = 3
RATES_NOTE = """
Each job reads four partitions with checkpoints on. Messages are keyed by host, and have {size:.0f}
bytes as JSON. "Bot share" is the share of bots by host in sliding windows. "A row out" publishes
three fields of each message. Turbine infers every field's type, or for "two fields" has a
`schema=`. A figure is the difference between processes that read 2,000,000 and 50,000 messages,
which leaves out starting, and is the median of {rounds}. The broker is on the same machine, and its
CPU is not counted.
"""
SIZING_NOTE = """
These figures are calculated from the rates above, for workers that each have a core and are 70%
busy, so that they can catch up. Input is counted as uncompressed JSON.
"""
PEERS_NOTE = """
The job is the bot share. The bare script is `Consumer.consume`, `pyarrow.json`, pyarrow.compute and
`group_by`, and keeps no checkpoints.
"""
LATENCY_NOTE = """
The job publishes a row for each message. About 20 messages are sent a second, and each is timed
from when it is sent until its row reaches a reader. The job's CPU is then measured for 10 s with no
messages.
"""

# A job is the engine of a script in `bot_share/`, followed by that script's options.
BOT_SHARE, TWO_FIELDS, ROW_OUT = "turbine", "turbine schema", "turbine copy"
JOBS = {
    "Bot share": BOT_SHARE,
    "Bot share, two fields": TWO_FIELDS,
    "A row out": ROW_OUT,
    "A row out, keyed": "turbine copy keyed",
    "A row out, Avro in and out": "turbine copy avro",
}
TUNED_SCRIPT = "Bare pyarrow script, two fields, fetching as Turbine does"
BYTEWAX = "Bytewax, two fields"
# Each peer's job, and the job of Turbine's that decodes the same fields.
PEERS = {
    "Bare pyarrow script": ("pyarrow", BOT_SHARE),
    TUNED_SCRIPT: ("pyarrow schema tuned", TWO_FIELDS),
    BYTEWAX: ("bytewax", TWO_FIELDS),
}
# These jobs run both at least once and exactly once.
EXACTLY_ONCE = {"Exactly once, bot share": BOT_SHARE, "Exactly once, a row out": ROW_OUT}
LATENCY = "Latency at a low rate"

# This runs a module with the Turbine of the checkout that its first argument names.
_WITH_CHECKOUT = (
    "import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); import turbine; del sys.path[0]; "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__')"
)
_AVRO_TYPES = {"string": "string", "int64": "long", "double": "double"}
_AVRO_PREFIX_BYTES = 5  # a zero, and the schema's id in the registry


class Job(NamedTuple):
    words: str  # the engine and its options
    checkout: Path | None = None  # of an older Turbine


class Seconds(NamedTuple):
    cpu: float  # of the whole process
    elapsed: float


class Cluster:
    """A broker and a schema registry, on which jobs are run and checked."""

    def __init__(self, broker: RealBroker, registry: Registry) -> None:
        self._broker, self._registry = broker, registry
        self._topics = (f"topic-{os.getpid()}-{number}" for number in itertools.count())
        self._inputs: dict[tuple[int, bool], str] = {}  # by their size and whether they are Avro
        self._expected: dict[tuple[int, bool], bytes] = {}  # a digest of the first of each output
        self._checked: set[tuple[Job, int]] = set()
        self.mean_json_bytes = 0.0

    def _new_topic(self, partitions: int = 1) -> str:
        self._broker.create_topic(topic := next(self._topics), partitions)
        return topic

    def _input(self, count: int, *, is_avro: bool) -> str:
        """Return a topic with this many requests, which is filled the first time."""
        if topic := self._inputs.get((count, is_avro)):
            return topic
        self._inputs[count, is_avro] = topic = self._new_topic(4)
        table = traffic.requests(count, 10_000)
        fields = table.drop_columns(["_kafka_ts_ms", "host_id"])
        rows = (row for batch in fields.to_batches(10_000) for row in batch.to_pylist())
        if is_avro:
            types = [{"name": f.name, "type": _AVRO_TYPES[str(f.type)]} for f in fields.schema]
            definition = {"type": "record", "name": "Request", "fields": types}
            prefix = self._registry.add(f"{topic}-value", definition).to_bytes(_AVRO_PREFIX_BYTES)
            schema = fastavro.parse_schema(definition)
            values = [prefix + _as_avro(schema, row) for row in rows]
        else:
            values = list(map(msgspec.json.encode, rows))
            self.mean_json_bytes = sum(map(len, values)) / count
        parts = zip(
            values, *table.select(["host", "_kafka_ts_ms"]).to_pydict().values(), strict=True
        )
        self._broker.send(topic, ({"value": v, "key": k, "timestamp": t} for v, k, t in parts))
        return topic

    def _command(self, job: Job, source: str, target: str, count: int) -> list[str]:
        script, *options = f"benchmarks.bot_share.with_{job.words}".split()
        start = ["-c", _WITH_CHECKOUT, str(job.checkout)] if job.checkout else ["-m"]
        options += [self._registry.url] if "avro" in options else []
        arguments = [self._broker.address, source, target, str(count), *options]
        return [sys.executable, *start, script, *arguments]

    def time_job(self, job: Job, count: int) -> Seconds:
        """Time one process. The first time, check that its output is the same as other jobs'."""
        source, target = self._input(count, is_avro="avro" in job.words), self._new_topic()
        before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        subprocess.run(self._command(job, source, target, count), check=True)
        after, elapsed = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter() - started
        if (job, count) not in self._checked:
            self._checked.add((job, count))
            self._check_output(job, count, target)
        self._broker.admin.delete_topics([target])[target].result()
        return Seconds(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, elapsed)

    def _check_output(self, job: Job, count: int, topic: str) -> None:
        if "exactly_once" in job.words:
            time.sleep(1)  # the last transaction's markers are written a moment after its commit
        values = [message.value() for message in self._broker.read(topic)]
        if "avro" in job.words:
            number = int.from_bytes(values[0][:_AVRO_PREFIX_BYTES])
            schema = fastavro.parse_schema(json.loads(self._registry.schemas[number - 1]["schema"]))
            bodies = (io.BytesIO(value[_AVRO_PREFIX_BYTES:]) for value in values)
            rows = (fastavro.schemaless_reader(body, schema) for body in bodies)
        else:
            rows = map(msgspec.json.decode, values)
        digest = hashlib.sha256(b"\n".join(sorted(map(msgspec.json.encode, rows)))).digest()
        if not values or digest != self._expected.setdefault((count, "copy" in job.words), digest):
            raise SystemExit(f"{job} disagrees on {count:,} messages")

    def time_jobs(self, jobs: list[Job], rounds: int) -> dict[Job, Seconds]:
        """Return each job's median time for `MANY - FEW` messages."""
        times: dict[Job, list[Seconds]] = {job: [] for job in jobs}
        for job in times:
            # Turbine may compile a kernel only once it has seen enough rows to be worth it.
            self.time_job(job, MANY if "turbine" in job.words else FEW)
        for _, job in itertools.product(range(rounds), times):
            many, few = (self.time_job(job, count) for count in (MANY, FEW))
            times[job].append(Seconds(many.cpu - few.cpu, many.elapsed - few.elapsed))
        return {
            job: Seconds(*map(statistics.median, zip(*each, strict=True)))
            for job, each in times.items()
        }

    def latency_and_idle_share(self, checkout: Path | None) -> tuple[float, float]:
        """Return the median seconds from message to output, and the share of a core when idle."""
        source, target, delays = self._new_topic(4), self._new_topic(), []
        command = self._command(Job(f"{ROW_OUT} live", checkout), source, target, 0)
        producer = self._broker.producer(**{"linger.ms": 0})
        with subprocess.Popen(command) as process, self._broker.consumer() as reader:
            try:
                reader.assign([TopicPartition(target, 0, 0)])
                for number in range(220):
                    sent_at, row = time.perf_counter(), {"host": "a", "path": "/", "status": number}
                    producer.produce(source, json.dumps(row), key=str(number))
                    while (found := reader.poll(1)) is None or found.error():
                        assert process.poll() is None
                    delays.append(time.perf_counter() - sent_at)
                    assert json.loads(found.value()) == row
                    time.sleep(number % 10 / 100)
                time.sleep(2)
                before = _cpu_seconds(process.pid)
                time.sleep(10)
                return statistics.median(delays[20:]), (_cpu_seconds(process.pid) - before) / 10
            finally:
                process.terminate()


def _as_avro(schema: dict, row: dict) -> bytes:
    fastavro.schemaless_writer(written := io.BytesIO(), schema, row)
    return written.getvalue()


def _cpu_seconds(pid: int) -> float:
    """Return the CPU time of a running process, on Linux."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _print_comparison(*names: str, theirs: float, ours: float, digits: int = 1) -> float:
    """Print the rates of two jobs that took these seconds, and return the ratio of the rates."""
    rates = (f"{(MANY - FEW) / seconds:,.0f}" for seconds in (theirs, ours))
    print_row(*names, *rates, f"**{theirs / ours:.{digits}f}x**")
    return theirs / ours


def _race(cluster: Cluster, wanted: CaseFilter, older: Path | None) -> list[Headline]:
    own = {name: JOBS[name] for name in filter(wanted, JOBS)}
    peers = {name: list(map(Job, PEERS[name])) for name in filter(wanted, PEERS)}
    guarantees = {
        name: [Job(words), Job(f"{words} exactly_once")]
        for name, words in EXACTLY_ONCE.items()
        if wanted(name)
    }
    jobs = [Job(words) for words in own.values()]
    jobs += (
        Job(words, older) for words in own.values() if words in (BOT_SHARE, TWO_FIELDS, ROW_OUT)
    )
    times = cluster.time_jobs([*jobs, *itertools.chain(*(peers | guarantees).values())], ROUNDS)

    if own:
        note = RATES_NOTE.format(size=cluster.mean_json_bytes, rounds=ROUNDS)
        print_heading("Kafka to Kafka", note)
        columns = ["The last release's", "Messages per CPU-second", "Ratio"]
        print_columns("Job", *(columns if older else columns[1:2]))
    for name, words in own.items():
        rate = f"{(MANY - FEW) / times[Job(words)].cpu:,.0f}"
        if not older:
            print_row(name, rate)
        elif Job(words, older) in times:
            _print_comparison(name, theirs=times[Job(words, older)].cpu, ours=times[Job(words)].cpu)
        else:
            print_row(name, "", rate, "")
    if sized := {name: words for name, words in own.items() if "avro" not in words}:
        print_heading("Sizing a cluster", SIZING_NOTE)
        print_columns(
            "Job", "Messages a second for a worker", "Its input", "Workers for 10 million"
        )
    for name, words in sized.items():
        rate = 0.7 * (MANY - FEW) / times[Job(words)].cpu
        gigabits = rate * cluster.mean_json_bytes * 8 / 1e9
        print_row(name, f"{round(rate, -4):,.0f}", f"{gigabits:.1f} Gbit/s", math.ceil(1e7 / rate))
    ratios = {}
    if peers:
        print_heading("Against other consumers", PEERS_NOTE, ["pyarrow", "Bytewax"])
        print_columns("Peer", "Its messages per CPU-second", "Turbine's", "Ratio")
    for name, (peer, job) in peers.items():
        ratios[name] = [_print_comparison(name, theirs=times[peer].cpu, ours=times[job].cpu)]
    if guarantees:
        print_heading("The cost of exactly once")
        print_columns("Job", "Messages per", "At least once", "Exactly once", "Ratio")
    for name, pair in guarantees.items():
        for clock, unit in (("elapsed", "second"), ("cpu", "CPU-second")):
            usual, exact = (getattr(times[job], clock) for job in pair)
            _print_comparison(name, unit, theirs=usual, ours=exact, digits=2)
    return [
        Headline("Kafka to Kafka, against a bare script", ratios.get(TUNED_SCRIPT, [])),
        Headline("Kafka to Kafka, against Bytewax", ratios.get(BYTEWAX, [])),
    ]


def _print_latency(cluster: Cluster, older: Path | None) -> None:
    print_heading(LATENCY, LATENCY_NOTE)
    print_columns("Engine", "Median from message to output", "Share of a core when idle")
    for name, checkout in {
        "Turbine": None,
        **({"The last release": older} if older else {}),
    }.items():
        seconds, share = cluster.latency_and_idle_share(checkout)
        print_row(name, f"{1000 * seconds:.1f} ms", f"{share:.1%}")


def run(wanted: CaseFilter) -> list[Headline]:
    older = Path(os.environ["BENCH_OLDER"]) if "BENCH_OLDER" in os.environ else None
    if older and not (older / "turbine/__init__.py").exists():
        raise SystemExit(f"{older} is not a checkout of Turbine")
    if not any(map(wanted, [*JOBS, *PEERS, *EXACTLY_ONCE, LATENCY])):
        return []
    with RealBroker(os.environ["TURBINE_KAFKA_JARS"]) as broker, Registry() as registry:
        cluster = Cluster(broker, registry)
        headlines = _race(cluster, wanted, older)
        if wanted(LATENCY):
            _print_latency(cluster, older)
    return headlines
