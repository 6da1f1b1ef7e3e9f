"""Compiling with Numba. It is imported only when the cache has no object code."""

import importlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba import types
from numba.core.registry import cpu_target

from turbine.codegen import blocks
from turbine.codegen.source import KernelSource

# Compiled code neither allocates Numba objects nor raises, so it runs without Numba's runtime.
_OPTIONS = {"error_model": "numpy", "boundscheck": False, "debug": False, "_nrt": False}
_NO_WRAPPERS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}

F = TypeVar("F", bound=Callable[..., Any])


def helper(function: F, **options: Any) -> F:
    """Marks a function that routines and kernels call."""
    return cast(F, numba.njit(forceinline=True, **options, **_OPTIONS, **_NO_WRAPPERS)(function))


def shared_helper(function: F) -> F:
    """A helper that is too long to be compiled again at each call."""
    return cast(F, numba.njit(**_OPTIONS, **_NO_WRAPPERS)(function))


def summing_helper(function: F) -> F:
    """A helper that may add floats in any order, which lets it use vectors."""
    return helper(function, fastmath={"reassoc"})


def target_has(feature: str) -> bool:
    """Whether the CPU that Numba compiles for has a feature, by LLVM's name for it."""
    _, _, features = cpu_target.target_context.codegen().magic_tuple()
    return f"+{feature}" in features.split(",")


class Compiled:
    """One function as Numba left it, with Numba's calling convention."""

    def __init__(self, function: Callable[..., Any], signature: Any) -> None:
        dispatcher = numba.njit(signature, nogil=True, **_OPTIONS, **_NO_WRAPPERS)(function)
        (result,) = dispatcher.overloads.values()
        self._library = result.library
        self.symbol: str = result.fndesc.mangled_name
        self.arity = len(signature.args)

    def object_code(self) -> bytes:
        _, _, (code, _) = self._library.serialize_using_object_code()
        return bytes(code)

    def llvm(self) -> str:
        return str(self._library.get_llvm_str())

    def asm(self) -> str:
        return str(self._library.get_asm_str())


def compile_kernel(source: KernelSource) -> Compiled:
    def njit(kernel: Callable[..., None]) -> Compiled:
        counts = [types.int64] * (kernel.__code__.co_argcount - 1)
        return Compiled(kernel, types.void(types.CPointer(types.int64), *counts))

    namespace: dict[str, Any] = {
        **(vars(importlib.import_module(source.library)) if source.library else {}),
        "__name__": "turbine",
        "njit": njit,
        **blocks.BUILT_INS,
    }
    for name, (primitive, arity) in source.primitives.items():
        namespace[name] = blocks.intrinsic(primitive, arity)
    exec(compile(source.text, "<kernel>", "exec"), namespace)
    return cast(Compiled, namespace["kernel"])


def compile_routine(function: Callable[..., int]) -> Compiled:
    """Compile a hand-written function from integers to an integer."""
    return Compiled(function, types.int64(*[types.int64] * function.__code__.co_argcount))
