"""A handler that compiles for a long time keeps its partitions, and can be stopped."""

import json
import signal
import subprocess
import sys
import time
import uuid

from tests.conftest import ROOT
from tests.streaming.kafka.jobs import copy_x, counting
from turbine.native.routines import GeneratedRoutine


def compile_for(seconds):
    """Compile one new function after another. A pause after each makes it seem a large one."""
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        source = f"def zero() -> int:\n    return 0  # {uuid.uuid4()}\n"
        assert GeneratedRoutine(source, "zero", "turbine.native")() == 0
        time.sleep(0.3)


def test_compiling_for_longer_than_the_poll_interval_evicts_no_subscription(job, caplog):
    def compiling(batch):
        compile_for(6)
        return copy_x(batch)

    compile_for(0.1)  # this imports the compiler
    job.create()
    job.send({"x": 1}, {"x": 2})
    app = job.app(compiling, config={"max.poll.interval.ms": 4000})
    app.subscribe(job.source, name="other")(lambda batch: None)
    app.run(until_end=True)
    assert (job.xs(), app.metrics()["consumed"]) == ([1, 2], 4)
    assert "max.poll.interval.ms" not in caplog.text
    assert "MAXPOLL" not in caplog.text


STOPPED_APP = """
import json, sys, turbine
from tests.streaming.kafka.test_compiling import compile_for

address, folder, name, settings = sys.argv[1:]
app = turbine.Turbine(address, directory=folder, app_id=name, kafka_config=json.loads(settings))

@app.subscribe(f"{name}-in", f"{name}-out", name="job", on_error="dead_letter")
def compiling(batch, state):
    state.put("rows", 100)
    print("compiling", flush=True)
    compile_for(600)

app.run()
print(app.metrics()["rejected"])
"""


def test_a_stop_signal_ends_a_long_compilation_and_the_next_run_has_its_batch(job):
    job.create()
    job.send({"x": 1}, {"x": 2})
    args = job.broker.address, job.folder, job.name, json.dumps(job.broker.settings)
    command = [sys.executable, "-c", STOPPED_APP, *args]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "compiling\n"
            process.send_signal(signal.SIGTERM)
            assert (process.wait(60), process.stdout.read()) == (0, "0\n")
        finally:
            process.kill()
    job.run(counting)
    assert job.xs() == [2]
