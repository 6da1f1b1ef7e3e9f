"""Test the code that Turbine generates for each kind of CPU, natively or under qemu."""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.cpus.emulator import ROOT, Emulator
from tests.cpus.levels import LEVELS


class StepFailed(Exception):
    """The argument is what the step printed."""


def run_step(level, folder, *args, emulator=None):
    """Run a step of `worker.py`, and return the last line that it printed."""
    python = emulator.python(level.qemu_cpu) if emulator else [sys.executable]
    settings = {"TURBINE_CACHE_DIR": str(folder / level.name), "PYTHONHASHSEED": "0"}
    settings["PYTHONPATH"] = str(emulator.packages if emulator else ROOT)
    done = subprocess.run(
        [*python, "-m", "tests.cpus.worker", level.name, *args],
        cwd=ROOT,
        env=os.environ | settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if done.returncode:
        raise StepFailed(f"{done.stdout}\nexit status {done.returncode}")
    return done.stdout.strip().splitlines()[-1]


def schedule(pool, levels, folder, always_emulate):
    """Submit every step after those that it waits for. Returns how each level is to be reported."""
    recording = folder / "recording.pickle"
    runnable = [level for level in LEVELS.values() if level.runs_on_host]
    recorder = next((level for level in levels if level in runnable), runnable[0])
    native = [] if always_emulate else [level for level in levels if level in runnable]
    emulated = [level for level in levels if level not in native and level.qemu_cpu]
    emulators = {level.machine: Emulator(level.machine) for level in emulated}

    def compile_for(level):
        recorded.exception()  # the recording is written even if a test fails
        return run_step(level, folder, "compile", recording)

    def emulate(level):
        installed.result(), compiled[level].result()
        return run_step(level, folder, "test", emulator=emulators[level.machine])

    recorded = pool.submit(run_step, recorder, folder / "native", "test", recording)
    installed = pool.submit(lambda: [each.install() for each in emulators.values()])
    reports = {}
    for level in native:
        tested = recorded if level is recorder else pool.submit(run_step, level, folder, "test")
        reports[level] = "passed on this CPU", tested
    compiled = {level: pool.submit(compile_for, level) for level in emulated}
    for level in emulated:
        reports[level] = "passed under qemu", pool.submit(emulate, level)
    for level in levels:
        if level not in reports:
            verdict = "NOT RUN, as neither this CPU nor qemu can execute it"
            reports[level] = verdict, pool.submit(compile_for, level)
    return reports


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.cpus", description=__doc__)
    parser.add_argument("--level", action="append", choices=LEVELS, help="by default, all")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes at a time")
    parser.add_argument("--emulate", action="store_true", help="use qemu even if not needed")
    options = parser.parse_args()
    levels = [LEVELS[name] for name in options.level or LEVELS]
    failures = 0
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(options.jobs) as pool:
        reports = schedule(pool, levels, Path(folder), options.emulate)
        for level, (verdict, step) in reports.items():
            try:
                print(f"{level.name}: {verdict} ({step.result()})", flush=True)
            except StepFailed as failure:
                print(f"{failure}\n{level.name}: FAILED", flush=True)
                failures += 1
    return failures


sys.exit(main())
