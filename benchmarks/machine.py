"""Describes the hardware and the software that the benchmarks run on."""

import importlib.metadata
import os
import platform
import re
from pathlib import Path

import llvmlite.binding as llvm

import turbine
from benchmarks import THREADS
from turbine.native import targets

# LLVM's name for a feature, and the name of its vector level. The widest come first.
_VECTOR_LEVELS = {
    "avx512f": "AVX-512",
    "avx2": "AVX2",
    "sse4.2": "SSE4.2",
    "sve2": "SVE2",
    "sve": "SVE",
    "neon": "NEON",
}


def cpu() -> str:
    """Return the CPU's model and the vector level that kernels are compiled for."""
    info = Path("/proc/cpuinfo")
    model = re.search(r"^model name\s*: (.+)", info.read_text(), re.M) if info.exists() else None
    return f"{model[1] if model else llvm.get_host_cpu_name()} with {vector_level()}"


def vector_level() -> str:
    levels = (name for flag, name in _VECTOR_LEVELS.items() if flag in targets.host().features)
    return next(levels, "no vectors")


def describe() -> str:
    """Return the CPU, the number of threads, and the versions of Turbine and its libraries."""
    threads = "one thread" if THREADS == 1 else f"{THREADS} threads"
    return (
        f"{cpu()} ({platform.machine()}, {llvm.get_host_cpu_name()}, {os.cpu_count()} cores), "
        f"with {threads} for each engine, Python {platform.python_version()}, "
        f"Turbine {turbine.__version__}, {with_version('Numba')} and {with_version('pyarrow')}"
    )


def with_version(name: str, distribution: str = "") -> str:
    return f"{name} {importlib.metadata.version(distribution or name)}"
