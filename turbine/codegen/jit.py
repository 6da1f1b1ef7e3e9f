"""Compiling with Numba. It is imported only when the cache has no object code."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba import types

from turbine.codegen import blocks
from turbine.codegen.source import KernelSource

# Compiled code neither allocates Numba objects nor raises, so it runs without Numba's runtime.
_OPTIONS = {"error_model": "numpy", "boundscheck": False, "debug": False, "_nrt": False}
_NO_WRAPPERS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_KERNEL_SIGNATURE = types.void(types.CPointer(types.int64), types.int64)

F = TypeVar("F", bound=Callable[..., Any])


def helper(function: F) -> F:
    """Marks a function that routines call."""
    return cast(F, numba.njit(forceinline=True, **_OPTIONS, **_NO_WRAPPERS)(function))


class Compiled:
    """One function, as Numba left it."""

    def __init__(self, library: Any, symbol: str) -> None:
        self._library = library
        self.symbol = symbol

    def object_code(self) -> bytes:
        _, _, (code, _) = self._library.serialize_using_object_code()
        return bytes(code)

    def llvm(self) -> str:
        return str(self._library.get_llvm_str())

    def asm(self) -> str:
        return str(self._library.get_asm_str())


def compile_kernel(source: KernelSource) -> Compiled:
    """Run generated source. The result has Numba's calling convention."""
    namespace: dict[str, Any] = {
        "__name__": "turbine",
        "njit": numba.njit(_KERNEL_SIGNATURE, nogil=True, **_OPTIONS, **_NO_WRAPPERS),
        **blocks.ARGUMENT_READERS,
        **{each.name: blocks.intrinsic(each, arity) for each, arity in source.primitives.items()},
    }
    exec(compile(source.text, "<kernel>", "exec"), namespace)
    (result,) = namespace["kernel"].overloads.values()
    return Compiled(result.library, result.fndesc.mangled_name)


def compile_routine(function: Callable[..., int]) -> Compiled:
    """Compile a hand-written function from integers to an integer, with C's calling convention."""
    signature = types.int64(*[types.int64] * len(inspect.signature(function).parameters))
    # Once inlined it plainly cannot raise, so the wrapper's calls into Numba disappear.
    callback = numba.cfunc(signature, forceinline=True, **_OPTIONS)(function)
    return Compiled(callback._library, callback.native_name)
