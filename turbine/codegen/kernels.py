"""Loading generated kernels from the cache of machine code, and compiling those that it lacks."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from turbine import collector
from turbine.codegen.source import KernelSource
from turbine.forking import compiler_lock
from turbine.native import cache, linker, targets
from turbine.native.routines import Routine, linked_routine
from turbine.native.sources import digest_of_package
from turbine.native.targets import Target

if TYPE_CHECKING:
    from turbine.native.compiler import Compiled, TypedFunction


class CacheInfo(NamedTuple):
    """Counts of how this process obtained its kernels."""

    compilations: int  # generated kernels that this process compiled
    disk_hits: int
    memory_hits: int
    loaded: int  # kernels and routines whose code is in memory now
    loaded_bytes: int  # the size of their object code


def cache_info() -> CacheInfo:
    """Return how many kernels this process has compiled, read from disk and found in memory."""
    with compiler_lock:
        linker.unload_unused()
        sizes = linker.loaded_sizes()
    names = ("compilations", "kernel disk hits", "kernel memory hits")
    compilations, disk_hits, memory_hits = (cache.counts[name] for name in names)
    return CacheInfo(compilations, disk_hits, memory_hits, len(sizes), sum(sizes))


def load_kernel(source: KernelSource) -> linker.MachineCode:
    called = {each.name: each for each in source.library.values() if isinstance(each, Routine)}

    def load_routine(name: str) -> linker.MachineCode:
        return called[name].code if name in called else linked_routine(name)

    build = functools.partial(compiled_kernel, source)
    return cache.load(key_of(source), build, load_routine, "kernel")


def key_of(source: KernelSource) -> str:
    """Return a kernel's name in the cache. Its primitives may be defined anywhere in Turbine."""
    return f"{digest_of_package()}\n{source.key}"


def compiled_kernel(source: KernelSource, target: Target | None = None) -> "Compiled":
    """Return the kernel as Numba compiles it, which also has its LLVM IR and its assembly."""
    from turbine.native.compiler import Compiled

    with compiler_lock, collector.paused():
        return Compiled(_typed(source), target or targets.host())


@functools.lru_cache(maxsize=4)  # for a kernel that is run and dumped, or made for two CPUs
def _typed(source: KernelSource) -> "TypedFunction":
    from numba import types

    from turbine.codegen import blocks
    from turbine.native.compiler import TypedFunction

    def njit(kernel: Callable[..., None]) -> TypedFunction:
        counts = [types.int64] * (kernel.__code__.co_argcount - 1)
        parameters = types.CPointer(types.int64), *counts
        return TypedFunction(kernel, parameters, types.void, is_kernel=True)

    cache.counts["compilations"] += 1
    namespace: dict[str, Any] = {
        **source.library,
        "__name__": "turbine",
        "njit": njit,
        **blocks.built_ins(source.width),
    }
    for name, (primitive, arity) in source.primitives.items():
        namespace[name] = blocks.intrinsic(primitive, arity)
    exec(compile(source.text, "<kernel>", "exec"), namespace)
    return cast(TypedFunction, namespace["kernel"])
