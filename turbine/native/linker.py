"""Loading object code into this process, and unloading it once nothing refers to it."""

import ctypes
import functools
import itertools
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from turbine.errors import TurbineError
from turbine.native.structs import StructMeta

ENTRY = "entry"  # the symbol of the one function that an object file exports
ROUTINE_PREFIX = "routine "  # begins the symbol by which machine code calls a routine
# JITLink keeps code beside its constants, so that it can address them relatively.
USES_JIT_LINK = sys.platform != "win32"
_LIBRARIES_PER_LINKER = 64


class ObjectCode(NamedTuple):
    """A compiled function that has C's calling convention, as an object file."""

    image: bytes
    is_float: list[bool]  # for its result and then each parameter
    routines: list[str]  # the names of the routines that it calls


class MachineCode:
    """A function in this process. Whoever uses its `address` must keep this object alive."""

    def __init__(self, code: ObjectCode, callees: Mapping[str, "MachineCode"]) -> None:
        import llvmlite.binding as llvm

        unload_unused()
        number = next(_library_numbers)
        linker = _linker(number // _LIBRARIES_PER_LINKER)
        builder = llvm.JITLibraryBuilder().add_object_img(code.image).add_current_process()
        for name, callee in callees.items():
            builder.import_symbol(ROUTINE_PREFIX + name, callee.address)
        try:
            library = builder.export_symbol(ENTRY).link(linker, str(number))
        except RuntimeError as error:
            raise TurbineError(
                f"cannot load machine code while {len(_sizes):,} kernels are in use: {error}"
            ) from None
        self.address: int = int(library[ENTRY])
        self._is_float, self._callees = code.is_float, callees
        _sizes[self.address] = len(code.image)
        # A garbage collection can come at any time, so the unloading itself is left for later.
        weakref.finalize(self, _unused.append, (library, linker)).atexit = False

    def as_function(self, parameters: Sequence[Any] = ()) -> Callable[..., Any]:
        """Return a ctypes function for the code. `parameters` are its parameters' annotations."""
        c_types: list[Any] = [ctypes.c_double if is_ else ctypes.c_int64 for is_ in self._is_float]
        for position, annotation in enumerate(parameters, 1):
            if isinstance(annotation, StructMeta):
                c_types[position] = ctypes.POINTER(annotation)
        return self._function(ctypes.CFUNCTYPE(*c_types))

    def unchecked(self, *, holds_gil: bool) -> Callable[..., int]:
        """Return it as a function of `ctypes.byref` structs that gives a status.

        Nothing checks the arguments, which saves a noticeable part of a call on a small batch.
        """
        return self._function((ctypes.PYFUNCTYPE if holds_gil else ctypes.CFUNCTYPE)(ctypes.c_int))

    def _function(self, prototype: Any) -> Any:
        function = prototype(self.address)
        function.keep_alive = self
        return function


_library_numbers = itertools.count()
_sizes: dict[int, int] = {}  # the bytes of object code of each loaded function, by its address
_unused: list[tuple[Any, Any]] = []


def unload_unused() -> None:
    """Free the code that nothing refers to any more. The caller must hold the compiler's lock."""
    while _unused:
        library, _ = _unused.pop()
        del _sizes[library[ENTRY]]
        library.close()


def loaded_sizes() -> list[int]:
    """Return the size of the object code of each function that is loaded."""
    return list(_sizes.values())


@functools.lru_cache(maxsize=1)
def _linker(generation: int) -> Any:
    """Return a linker. One keeps 9 kB for each library that it has had, so they take turns."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler(use_jit_link=USES_JIT_LINK)
