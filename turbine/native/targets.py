"""The CPUs that machine code is made for: this machine's own, and levels that many CPUs share."""

import functools
import os
from typing import NamedTuple


class Target(NamedTuple):
    """A kind of CPU, in LLVM's terms."""

    triple: str
    cpu: str
    features: frozenset[str]
    # A virtual machine may hide features that the CPU's name would otherwise imply.
    missing: frozenset[str] = frozenset()

    @property
    def flags(self) -> str:
        """Its features, as LLVM takes them."""
        absent = (f"-{name}" for name in sorted(self.missing))
        return ",".join([*(f"+{name}" for name in sorted(self.features)), *absent])

    @property
    def architecture(self) -> str:
        return self.triple.partition("-")[0].replace("arm64", "aarch64")


_V2 = "cx16 popcnt sse3 sse4.1 sse4.2 ssse3"
_V3 = f"{_V2} avx avx2 bmi bmi2 f16c fma lzcnt movbe"
_V4 = f"{_V3} avx512bw avx512cd avx512dq avx512f avx512vl"
# Each level's architecture, LLVM's name for it, and its features. The most capable come first.
LEVELS = {
    "x86-64-v4": ("x86_64", "x86-64-v4", _V4),
    "x86-64-v3": ("x86_64", "x86-64-v3", _V3),
    "x86-64-v2": ("x86_64", "x86-64-v2", _V2),
    "neon": ("aarch64", "generic", "neon"),
}
USUAL_LEVELS = ("x86-64-v4", "x86-64-v3", "neon")  # those that a wheel has code for


@functools.cache
def host() -> Target:
    """Return the CPU that this process compiles for. Numba's two settings can name another."""
    import llvmlite.binding as llvm

    cpu = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
    flags = os.environ.get("NUMBA_CPU_FEATURES")
    if flags is None:
        is_named = "NUMBA_CPU_NAME" in os.environ and (cpu == "generic" or cpu in LEVELS)
        flags = "" if is_named else llvm.get_host_cpu_features().flatten()
    return described(llvm.get_process_triple(), cpu, flags)


def described(triple: str, cpu: str, flags: str) -> Target:
    """Return the target whose features are listed as LLVM lists them, as in "+avx2,-avx512f"."""
    features = {flag[1:] for flag in flags.split(",") if flag.startswith("+")}
    if cpu in LEVELS:
        features.update(LEVELS[cpu][2].split())
    missing = frozenset(flag[1:] for flag in flags.split(",") if flag.startswith("-"))
    return Target(triple, cpu, frozenset(features - missing), missing)


def level(name: str) -> Target:
    """Return the target for every CPU of a level, on this operating system."""
    architecture, cpu, features = LEVELS[name]
    _, _, *system = host().triple.split("-")
    vendor = "apple" if system[0].startswith("darwin") else "unknown"
    triple = "-".join([architecture, vendor, system[0].rstrip("0123456789."), *system[1:]])
    return Target(triple, cpu, frozenset(features.split()))


@functools.cache
def host_levels() -> list[str]:
    """Return the names of the levels whose code this CPU can run, the most capable first."""
    return [
        name
        for name in LEVELS
        if level(name).architecture == host().architecture
        and level(name).features <= host().features
    ]
