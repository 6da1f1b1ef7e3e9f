"""The cache of machine code, in memory and on disk.

Code is stored as object files and linked by llvmlite, so a process with a warm cache never
imports Numba, and loading never unpickles.
"""

import contextlib
import ctypes
import functools
import hashlib
import importlib
import importlib.metadata
import logging
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from turbine.codegen.source import KernelSource
from turbine.forking import compiler_lock
from turbine.profiling import COMPILING, timing

if TYPE_CHECKING:
    from turbine.codegen.jit import Compiled

MAX_FILES = 4_000  # on disk; past this the oldest quarter is deleted

_log = logging.getLogger("turbine")
_addresses: dict[str, int] = {}
_counts: Counter[str] = Counter()


class CacheInfo(NamedTuple):
    compilations: int  # generated kernels that this process compiled
    disk_hits: int
    memory_hits: int
    loaded: int  # kernels and routines, whose code stays until the process ends
    loaded_bytes: int  # of their object code


def cache_info() -> CacheInfo:
    """How this process came by the kernels that its plans asked for, and what they hold."""
    return CacheInfo(*(_counts[name] for name in CacheInfo._fields))


def kernel_address(source: KernelSource) -> int:
    with compiler_lock:
        address, origin = _load(source.key, lambda: compiled_kernel(source))
        _counts[origin] += 1
        return address


def compiled_kernel(source: KernelSource) -> "Compiled":
    """The kernel as Numba compiles it, which also has its LLVM IR and assembly."""
    with compiler_lock:
        return _compile(source)


@contextlib.contextmanager
def _jit_enabled() -> Iterator[None]:
    """NUMBA_DISABLE_JIT is for debugging the user's own code. Kernels cannot run as Python."""
    from numba.core import config

    before, config.DISABLE_JIT = config.DISABLE_JIT, 0
    try:
        yield
    finally:
        config.DISABLE_JIT = before


@functools.lru_cache(maxsize=32)
@_jit_enabled()
def _compile(source: KernelSource) -> "Compiled":
    from turbine.codegen import jit

    _counts["compilations"] += 1
    return jit.compile_kernel(source)


@functools.cache
def routine_address(module: str, name: str) -> int:
    """The address of a hand-written routine. Its module is imported only to compile it."""

    @_jit_enabled()
    def build() -> "Compiled":
        from turbine.codegen import jit

        return jit.compile_routine(getattr(importlib.import_module(module), name))

    with compiler_lock:
        return _load(routine_key(module, name), build)[0]


def routine_key(module: str, name: str) -> str:
    return f"{module}:{name}"


@functools.cache
def routine(module: str, name: str, arity: int) -> Callable[..., int]:
    """A routine as a Python callable, which releases the GIL."""
    return ctypes.CFUNCTYPE(*[ctypes.c_int64] * (1 + arity))(routine_address(module, name))


@timing(COMPILING)
def _load(key: str, build: Callable[[], "Compiled"]) -> tuple[int, str]:
    if key in _addresses:
        return _addresses[key], "memory_hits"
    digest = _digest(key)
    entry, origin = _read(digest), "disk_hits"
    if entry is None:
        entry, origin = _entry(build()), "misses"
        _write(digest, entry)
    heading, _, code = entry.partition(b"\n")
    symbol, arity = heading.decode().split()
    _addresses[key] = _link(digest, code, symbol, int(arity))
    _counts.update(loaded=1, loaded_bytes=len(code))
    return _addresses[key], origin


def _digest(key: str) -> str:
    return hashlib.sha256(_environment() + key.encode()).hexdigest()


def _entry(compiled: "Compiled") -> bytes:
    return f"{compiled.symbol} {compiled.arity}\n".encode() + compiled.object_code()


@functools.cache
def _environment() -> bytes:
    """A digest of all but the source that decides the machine code."""
    import llvmlite
    import llvmlite.binding as llvm

    facts = [
        importlib.metadata.version("numba"),
        llvmlite.__version__,
        llvm.get_process_triple(),
        llvm.get_host_cpu_name(),
        llvm.get_host_cpu_features().flatten(),
        [
            os.environ.get(f"NUMBA_{name}")
            for name in ("CPU_NAME", "CPU_FEATURES", "ENABLE_AVX", "OPT")
        ],
    ]
    digest = hashlib.sha256(repr(facts).encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()


@functools.cache
def _linker() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    linker = llvm.create_lljit_compiler()
    # Results hold pointers to this code, and may outlive everything else at exit.
    linker._dispose = lambda: None
    return linker


def _link(name: str, code: bytes, symbol: str, arity: int) -> int:
    """Load a function, behind an entry point that gives it C's calling convention.

    Numba's has two more arguments in front, for the result and for an exception.
    """
    import llvmlite.binding as llvm

    args = ", ".join(f"i64 %arg{number}" for number in range(arity))
    entry = f"""
        declare i32 @"{symbol}"(ptr, ptr, {args})
        define i64 @entry({args}) {{
            %result = alloca i64
            %exception = alloca ptr
            call i32 @"{symbol}"(ptr %result, ptr %exception, {args})
            %value = load i64, ptr %result
            ret i64 %value
        }}"""
    builder = llvm.JITLibraryBuilder().add_object_img(code).add_ir(entry).add_current_process()
    library = builder.export_symbol("entry").link(_linker(), name)
    library.detach()
    return int(library["entry"])


def _folder() -> Path:
    """The cache folder. What it holds gets executed, so nobody else may be able to write there."""
    import platformdirs

    root = Path(os.environ.get("TURBINE_CACHE_DIR") or platformdirs.user_cache_dir("turbine"))
    folder = root.expanduser() / "kernels"
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.stat()
    if hasattr(os, "geteuid") and (status.st_uid != os.geteuid() or status.st_mode & 0o022):
        raise PermissionError(f"other users can write to {folder}")
    return folder


def _checksum(digest: str, entry: bytes) -> bytes:
    return hashlib.sha256(digest.encode() + entry).digest()


def _read(digest: str) -> bytes | None:
    try:
        stored = (_folder() / f"{digest}.bin").read_bytes()
    except OSError:
        return None
    return stored[32:] if stored[:32] == _checksum(digest, stored[32:]) else None


def _write(digest: str, entry: bytes) -> None:
    try:
        folder = _folder()
        with tempfile.NamedTemporaryFile(dir=folder, suffix=".tmp", delete=False) as file:
            file.write(_checksum(digest, entry) + entry)
        os.replace(file.name, folder / f"{digest}.bin")
    except OSError as error:
        if not _counts["unwritable"]:
            _log.warning("kernels are not cached on disk (%s); set TURBINE_CACHE_DIR", error)
        _counts["unwritable"] += 1
        return
    with contextlib.suppress(OSError):  # another process may be pruning too
        files = list(folder.iterdir())
        if len(files) > MAX_FILES:
            for stale in sorted(files, key=os.path.getmtime)[: MAX_FILES // 4]:
                stale.unlink()
