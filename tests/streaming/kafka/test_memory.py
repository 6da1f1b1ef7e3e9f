"""A worker's memory stays flat through rejections and rebalances.

Set TURBINE_MESSAGES for a long run.
"""

import json
import os
import statistics
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

from tests.streaming.helpers import wait_until
from tests.streaming.kafka.conftest import needs_real_kafka
from turbine.streaming.kafka.clients import Clients
from turbine.streaming.kafka.output import CheckedProducer
from turbine.streaming.transport import OutgoingMessages

MESSAGES = int(os.environ.get("TURBINE_MESSAGES", 4_000_000))
ROUNDS, PARTITIONS, BLOCK = 20, 4, 10_000  # each block of messages has one that is not JSON

WORKER = """
import json, sys, turbine
from turbine import aggregates as agg, functions as fn, windowing as win

address, folder, name = sys.argv[1:]
app = turbine.Turbine(
    address, directory=folder, app_id=name, kafka_config={"heartbeat.interval.ms": 200}
)
some = turbine.compile(["host", "n"], where=fn.col("n") % 20 == 1)

@app.subscribe(name + "-in", name + "-out", name="job", dead_letter=name + "-dead")
class Job:
    def __init__(self):
        self.window = win.PersistentTumbling(
            self, name="w", size_ms=1000, key="host", value=agg.Count(), idle_timeout_ms=None,
            allowed_lateness_ms=600_000, on_close_batch=lambda state, closed: None,
        )

    def process(self, batch, state):
        self.window.update(batch, state)
        return some(batch)

app.run()
print(json.dumps(app.metrics()))
"""


def resident_megabytes(pid):
    return (
        int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20
    )


@needs_real_kafka
def test_memory_is_flat(job):
    def committed():
        assert worker.poll() is None
        time.sleep(0.3)
        return sum(
            max(0, p.offset) for p in job.broker.committed(job.group, job.source, PARTITIONS)
        )

    job.create(PARTITIONS)
    job.broker.create_topic(f"{job.name}-dead")
    rows = [json.dumps({"host": f"host-{n % 50}", "n": n}) for n in range(1, BLOCK)]
    values = pa.array(["{cut off", *rows], pa.large_binary())
    keys = pa.array([str(n) for n in range(BLOCK)], pa.large_binary())
    producer = CheckedProducer(
        Clients(job.broker.address, {"compression.type": "lz4"}), threading.Event()
    )
    command = [sys.executable, "-c", WORKER, job.broker.address, job.folder, job.name]
    blocks, sizes = MESSAGES // BLOCK // ROUNDS, []
    with subprocess.Popen(command, stdout=subprocess.PIPE) as worker:
        try:
            for number in range(blocks * ROUNDS):
                # Twenty minutes pass in each round, so windows close and their state stays bounded.
                times = pa.array(
                    np.full(BLOCK, 10**12 + number * 1_200_000 // blocks // 60_000 * 60_000)
                )
                producer.write(job.source, OutgoingMessages(values, (), keys, times))
                if (number + 1) % blocks == 0:
                    producer.drain()
                    job.broker.cause_rebalance(job.group, job.source)
                    wait_until(lambda number=number: committed() == (number + 1) * BLOCK, 600)
                    sizes.append(round(resident_megabytes(worker.pid)))
        finally:
            worker.terminate()
            producer.close()
        metrics = json.loads(worker.stdout.read())
    print(metrics, "megabytes after each round:", sizes)
    assert (metrics["consumed"], metrics["rejected"]) == (blocks * ROUNDS * BLOCK, blocks * ROUNDS)
    assert statistics.median(sizes[-5:]) <= max(sizes[:10]) + 20
