"""What a call costs besides its rows: time on tiny batches, and memory on large ones."""

import subprocess
import sys
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

import turbine
from benchmarks.expressions import CASES, sample
from benchmarks.harness import Contest, duration, report, seconds_per_call

# A process of its own, because a peak never comes down.
_PEAK = """
import resource, sys, numpy as np, pyarrow as pa, turbine
rows, pool = 4_000_000, pa.default_memory_pool()
bitmap = pa.py_buffer(np.full(rows // 8, 0b11101111, np.uint8)) if sys.argv[2] == "True" else None
column = pa.Array.from_buffers(pa.float64(), rows, [bitmap, pa.py_buffer(np.full(rows, 0.5))])
batch = pa.record_batch(dict.fromkeys("pdt", column))
pa.set_cpu_count(1)
program = turbine.compile(turbine.parse(sys.argv[1]))
program(batch[:300_000])
if sys.argv[3] == "copy":  # what the allocator makes of a result of that size
    program = lambda batch: pa.concat_arrays([batch["p"]])
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
pool.release_unused()
before = resident()
result = program(batch)
print(result.nbytes, pool.max_memory(), resident() - before)
"""


def contests() -> Iterator[Contest]:
    for case in (case for case in CASES if case.name in ("price with tax", "logistic")):
        program = turbine.compile(turbine.parse(case.sql))
        narrow = sample(100, 0.1).select(["p", "d", "t"])
        unused = {f"unused{number}": narrow["p"] for number in range(100)}
        wide = pa.record_batch({**unused, **dict(zip("pdt", narrow.columns, strict=True))})
        for name, batch in ((case.name, narrow), (f"{case.name}, 100 unused columns", wide)):
            result = Contest(name, 100, lambda run=program, batch=batch: run(batch))
            result.add("pyarrow", lambda run=case.arrow, batch=batch: run(batch))
            yield result


def run(wanted: Callable[[str], bool]) -> None:
    report("Small calls", ["pyarrow"], (each for each in contests() if wanted(each.name)))
    if wanted("memory"):
        batch, same_bytes = sample(4_000_000, 0), np.ones(4 * 4_000_000, np.int64)
        program = turbine.compile(turbine.parse(CASES[0].sql))
        ours, scan = map(duration, seconds_per_call([lambda: program(batch), same_bytes.max]))
        print(f"\n{CASES[0].name} moves 128 MB in {ours}; NumPy's max reads 128 MB in {scan}.")
    if sys.platform == "linux" and wanted("memory"):
        print("\n### Memory\n")
        print("| 4,000,000 rows | Output | Peak in Arrow's pool | Process growth | For a copy |")
        print("|---|--:|--:|--:|--:|")
        for has_nulls in (False, True):
            command = [sys.executable, "-c", _PEAK, CASES[0].sql, str(has_nulls)]
            ours, copy = (subprocess.check_output([*command, x]).split() for x in ("run", "copy"))
            cells = " | ".join(f"{int(size) / 1e6:.2f} MB" for size in (*ours, copy[-1]))
            print(f"| {CASES[0].name}{', with nulls' * has_nulls} | {cells} |")
