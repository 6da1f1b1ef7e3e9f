"""Turbine against its peers. Run `python -m benchmarks --help`."""

import os

# Arrow and the peers size their thread pools when they are imported.
THREADS = int(os.environ.get("BENCH_THREADS", "1"))
for variable in (
    "POLARS_MAX_THREADS",
    "NUMEXPR_NUM_THREADS",
    "TOKIO_WORKER_THREADS",
    "OMP_NUM_THREADS",
):
    os.environ[variable] = str(THREADS)
