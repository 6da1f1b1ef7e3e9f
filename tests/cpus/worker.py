"""One step for one level, in a process of its own: `test [RECORDING]` or `compile RECORDING`.

Compiling under emulation takes over ten times as long. So a native run of the tests records the
kernels and routines that they need, and Numba compiles those natively for each other level, into
that level's cache. The emulated run loads them, and compiles any others itself.
"""

import os
import pickle
import sys
from pathlib import Path

import cloudpickle

from tests.cpus.levels import LEVELS
from turbine.native import cache, targets

TESTS = [
    "tests/runtime/test_where.py",
    "tests/functions/test_wide_integers.py",
    "tests/functions/test_literal_search.py",
    "tests/cpus/selection.py",
    "tests/functions/test_shortcuts.py",
    # Of the three alphabets of the text cases, the one with ASCII and with longer characters.
    "-k not (test_shortcuts and (ASCII] or odd))",
]


def run_tests(recording=None):
    import pytest

    needed, load = {}, cache.load
    cache.load = lambda key, build, *rest: load(key, needed.setdefault(key, build), *rest)
    # The top conftest.py would replace this level's cache with an empty one.
    plugins = ["--noconftest", "-p", "tests.functions.conftest", "-p", "no:cacheprovider"]
    status = pytest.main(["-q", "--tb=short", *plugins, *TESTS])
    if recording:
        Path(recording).write_bytes(cloudpickle.dumps(needed))
    return status


def compile_recording(level, recording):
    target = targets.described(f"{level.machine}-unknown-linux-gnu", *level.numba_settings.values())
    needed = pickle.loads(Path(recording).read_bytes())
    for key, build in needed.items():
        cache.store(key, build, target)
    print(f"{len(needed)} kernels and routines compiled")


if __name__ == "__main__":
    name, step, *args = sys.argv[1:]
    if step == "test":
        os.environ.update(LEVELS[name].numba_settings)
    sys.exit(run_tests(*args) if step == "test" else compile_recording(LEVELS[name], *args))
