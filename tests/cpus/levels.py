"""The CPUs to test for."""

import platform
from typing import NamedTuple


class Level(NamedTuple):
    name: str
    machine: str  # as `uname -m` prints it
    llvm_cpu: str
    features: str  # by LLVM's names, those that a host needs to run this level's code
    qemu_cpu: str | None  # None if qemu cannot emulate it

    @property
    def runs_on_host(self):
        import llvmlite.binding as llvm

        present = llvm.get_host_cpu_features()
        return platform.machine() == self.machine and all(map(present.get, self.features.split()))

    @property
    def numba_settings(self):
        features = ",".join(f"+{feature}" for feature in self.features.split())
        return {"NUMBA_CPU_NAME": self.llvm_cpu, "NUMBA_CPU_FEATURES": features}


_V2 = "sse4.2 popcnt"
_V3 = f"{_V2} avx2 bmi bmi2 f16c fma lzcnt movbe"
_V4 = f"{_V3} avx512f avx512bw avx512cd avx512dq avx512vl"

# qemu's "max" has every extension, and emulates pointer authentication very slowly. The vector
# lengths are those of the real cores, which are in AWS's Graviton 3 and 4.
LEVELS = {
    level.name: level
    for level in [
        Level("x86-64-v2", "x86_64", "x86-64-v2", _V2, "Nehalem"),
        Level("x86-64-v3", "x86_64", "x86-64-v3", _V3, "max"),
        Level("x86-64-v4", "x86_64", "x86-64-v4", _V4, None),
        Level("neon", "aarch64", "neoverse-n1", "neon", "neoverse-n1"),
        Level("sve", "aarch64", "neoverse-v1", "neon sve", "max,pauth=off,sve256=on"),
        Level("sve2", "aarch64", "neoverse-v2", "neon sve sve2", "max,pauth=off,sve128=on"),
    ]
}
