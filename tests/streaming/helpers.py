"""Helpers for the tests of consumers, on files and on Kafka."""

import contextlib
import json
import os
import random
import re
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import Future

from tests.conftest import ROOT
from turbine import aggregates as agg
from turbine import windowing as win


def windowed(kind=win.PersistentTumbling, **options):
    """Return a handler class with one window, which publishes its results as they are."""
    defaults = {"name": "w", "value": agg.Count(), "time_column": "t", "allowed_lateness_ms": 0}
    if "on_close" not in options:
        defaults["on_close_batch"] = lambda state, closed: closed

    class Windowed:
        def __init__(self):
            self.window = kind(self, **{**defaults, **options})

        def process(self, batch, state):
            self.window.update(batch, state)

    return Windowed


def ranking(batch, state):
    """Handle a batch by numbering its rows, continuing from a count that is kept in state."""
    before = state.get("rows", 0)
    state.put("rows", before + len(batch))
    return {"x": batch["x"], "rank": list(range(before, before + len(batch)))}


def values_by_start(rows):
    found = {row["window_start_ms"]: row["value"] for row in rows}
    assert len(found) == len(rows)
    return found


def last_values(rows):
    """Return each window's final value by its start. A revision replaces an earlier result."""
    return {row["window_start_ms"]: row["value"] for row in rows}


def counts_by_start(times, size_ms):
    return Counter(time // size_ms * size_ms for time in times)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out waiting for a condition"
        time.sleep(0.02)
    return result


@contextlib.contextmanager
def running(app):
    """Run an app in a thread, and yield a future for its end. Its errors are raised on exit."""
    ended = Future()

    def run():
        try:
            ended.set_result(app.run())
        except BaseException as error:
            ended.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        yield ended
    finally:
        app.stop()
        ended.result(60)


def append(path, *messages):
    with path.open("a") as file:
        file.writelines(f"{m if isinstance(m, str) else json.dumps(m)}\n" for m in messages)


def lines(path):
    text = path.read_text() if path.exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def requests(count, *, out_of_order_ms):
    """Return pairs of a time and a message, ten for each second."""
    draw = random.Random(count)
    agents = ["Mozilla/5.0", "GoogleBOT", "curl/8", "a Spider", None]
    return [
        (
            1_700_000_000_000 + 100 * number - draw.randrange(out_of_order_ms),
            {"host": f"host-{draw.randrange(7)}", "user_agent": draw.choice(agents)},
        )
        for number in range(count)
    ]


def bot_shares(timed_requests):
    """Compute the share of bots by host and window end, for a minute that slides by ten seconds."""
    bots, counts = Counter(), Counter()
    for ms, request in timed_requests:
        is_bot = re.search("bot|crawler|spider|scraper", (request["user_agent"] or "").lower())
        for end in range(ms // 10_000 * 10_000 + 10_000, ms + 60_001, 10_000):
            bots[request["host"], end] += bool(is_bot)
            counts[request["host"], end] += 1
    return {window: bots[window] / count for window, count in counts.items()}


def without_pandas():
    """Return an environment in which a process starts sooner, as pyarrow cannot import pandas."""
    folders = [str(ROOT / "tests/streaming/without_pandas"), os.environ.get("PYTHONPATH")]
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, folders))}


@contextlib.contextmanager
def job(*args):
    """Start `slow_job.py`, and yield its process once it is handling messages."""
    command = [sys.executable, ROOT / "tests/streaming/slow_job.py", *map(str, args)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=without_pandas()
    ) as process:
        try:
            assert process.stdout.readline() == "working\n"
            yield process
        finally:
            process.kill()


def kills(default):
    """Return how many times to kill a job. Set TURBINE_KILLS for a long run."""
    return int(os.environ.get("TURBINE_KILLS", default))


def run_job(*args, kills=0):
    """Run the job to its end, after killing it `kills` times at random moments."""
    draw = random.Random(0)
    for _ in range(kills):
        with job(*args) as process:
            time.sleep(draw.uniform(0, 0.3))
        assert process.returncode == -signal.SIGKILL
    with job(*args) as process:
        assert process.wait(1200 if "TURBINE_KILLS" in os.environ else 120) == 0
