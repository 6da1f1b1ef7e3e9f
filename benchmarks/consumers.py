"""The bot-share job from Kafka to Kafka, in messages per CPU-second of the whole process."""

import itertools
import json
import os
import resource
import statistics
import subprocess
import sys
from collections.abc import Callable

import msgspec

from benchmarks import traffic
from tests.kafka.brokers import RealBroker

MANY, FEW = 2_000_000, 50_000  # the difference between the two leaves out start-up
ROUNDS = 5
# Each peer, and the form of Turbine that decodes the same fields.
PEERS = {
    "Bare pyarrow script": ("pyarrow", "turbine"),
    "Bare pyarrow script, two fields": ("pyarrow schema", "turbine schema"),
    "Bare pyarrow script, two fields, fetching as Turbine does": (
        "pyarrow schema tuned",
        "turbine schema",
    ),
    "Bytewax, two fields": ("bytewax", "turbine schema"),
}

_runs = itertools.count()


def fill(broker: RealBroker, count: int) -> float:
    """Returns the mean size of a message."""
    table = traffic.requests(count, 10_000)
    batches = table.drop_columns(["_kafka_ts_ms", "host_id"]).to_batches(10_000)
    values = [msgspec.json.encode(row) for batch in batches for row in batch.to_pylist()]
    stamped = enumerate(zip(values, table["_kafka_ts_ms"].to_pylist(), strict=True))
    broker.create_topic(f"in-{count}", 4)
    broker.send(
        f"in-{count}", ({"value": v, "timestamp": t, "partition": n % 4} for n, (v, t) in stamped)
    )
    return sum(map(len, values)) / count


def cpu_seconds(broker: RealBroker, engine: str, count: int, answers: dict[int, list]) -> float:
    broker.create_topic(target := f"out-{next(_runs)}")
    script, *options = f"benchmarks.bot_share.with_{engine}".split()
    command = [sys.executable, "-m", script, broker.address, f"in-{count}", target, str(count)]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([*command, *options], check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    rows = sorted(tuple(json.loads(message.value()).values()) for message in broker.read(target))
    if not rows or rows != answers.setdefault(count, rows):
        raise SystemExit(f"{engine} disagrees on {count:,} messages")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def run(wanted: Callable[[str], bool]) -> None:
    peers = {name: PEERS[name] for name in filter(wanted, PEERS)}
    if not peers:
        return
    rates: dict[str, list[float]] = {engine: [] for pair in peers.values() for engine in pair}
    answers: dict[int, list] = {}
    with RealBroker(os.environ["TURBINE_KAFKA_JARS"]) as broker:
        _, size = fill(broker, FEW), fill(broker, MANY)
        cpu_seconds(broker, "turbine", MANY, answers)  # which compiles its kernels
        for _, engine in itertools.product(range(ROUNDS), rates):
            many, few = (cpu_seconds(broker, engine, count, answers) for count in (MANY, FEW))
            rates[engine].append((MANY - FEW) / (many - few))
    print(f"\n### Kafka to Kafka, {MANY:,} messages of {size:.0f} bytes\n")
    print("| Peer | Its messages per CPU-second | Turbine's | Ratio |\n|---|--:|--:|--:|")
    for name, pair in peers.items():
        theirs, ours = (statistics.median(rates[engine]) for engine in pair)
        print(f"| {name} | {theirs:,.0f} | {ours:,.0f} | **{ours / theirs:.1f}x** |")
