"""Compiling with Numba. This package is imported only when some machine code is not stored.

Numba's compiler takes a function to LLVM's IR (`frontend`), in contexts of our own (`contexts`),
and llvmlite takes that to an object file (`backend`). Numba's own dispatchers are not used: they
compile only for this CPU, optimise and load every helper function by itself, and free nothing.
"""

from turbine.native.compiler.backend import Compiled
from turbine.native.compiler.frontend import TypedFunction
from turbine.native.compiler.functions import (
    compile_routine,
    type_of_inlined,
    type_of_intrinsic,
    type_of_linked_call,
)

__all__ = [
    "Compiled",
    "TypedFunction",
    "compile_routine",
    "type_of_inlined",
    "type_of_intrinsic",
    "type_of_linked_call",
]
