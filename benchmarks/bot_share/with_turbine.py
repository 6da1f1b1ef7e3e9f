"""The job in Turbine, with checkpoints on. Each window's row is built in Python.

The option `exactly_once` sets that guarantee. The option `copy` replaces the job with one that
publishes a row for each message, and `keyed` gives those rows keys. With `avro`, the last argument
is a schema registry's URL. With `live`, the job runs until it is stopped.
"""

import sys
import tempfile

import pyarrow as pa

import turbine
from benchmarks.bot_share import BOTS, FIELDS, SIZE_MS, SLIDE_MS
from turbine import aggregates as agg
from turbine import functions as fn
from turbine import windowing as win

broker, source, target, _, *options = sys.argv[1:]
pa.set_cpu_count(1)


class BotShare:
    def __init__(self):
        flag = fn.when(fn.regex_match(fn.lower("user_agent"), BOTS)).then(1).otherwise(0)
        self.window = win.PersistentSliding(
            self,
            name="share",
            size_ms=SIZE_MS,
            slide_ms=SLIDE_MS,
            key=["host"],
            value=agg.Multi(bots=agg.Sum(flag), n=agg.Count()),
            on_close=self.report,
        )

    def process(self, batch, state):
        self.window.update(batch, state)

    def report(self, state, window, totals):
        share = totals.bots / totals.n
        row = {**window.group, "bot_share": share, "window_end_ms": window.end_ms}
        return pa.RecordBatch.from_pylist([row])


def copy(batch):
    return batch.select(["host", "path", "status"])


with tempfile.TemporaryDirectory() as folder:
    registry, format_ = (options[-1], "avro") if "avro" in options else (None, "json")
    app = turbine.Turbine(broker, app_id=target, state_dir=folder, schema_registry=registry)
    app.subscribe(
        source,
        publish_to=target,
        schema=FIELDS if "schema" in options else None,
        output_key="host" if "keyed" in options else None,
        input_format=format_,
        output_format=format_,
        processing_guarantee="exactly_once" if "exactly_once" in options else "at_least_once",
    )(copy if "copy" in options else BotShare)
    app.run(until_end="live" not in options)
