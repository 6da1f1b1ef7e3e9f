"""Numba's passes, which take a function from its bytecode to a module of LLVM's IR."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import (
    cgutils,
    compiler,
    fastmathpass,
    funcdesc,
    lowering,
    targetconfig,
    typed_passes,
    untyped_passes,
)
from numba.core.bytecode import ByteCode, FunctionIdentity
from numba.core.compiler_lock import global_compiler_lock
from numba.core.cpu_options import FastMathOptions
from numba.core.ir import Assign

from turbine.native import targets
from turbine.native.compiler.contexts import TYPING, target_context
from turbine.native.targets import Target

# In a kernel each variable keeps one type, so the other passes would find nothing to do.
_KERNEL_PASSES = (untyped_passes.TranslateByteCode, typed_passes.NopythonTypeInference)
_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.IRProcessing,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
)


class Lowered(NamedTuple):
    """A function in LLVM's IR, before any optimisation."""

    symbol: str
    text: str
    inlined: tuple["Lowered", ...]  # the functions that it calls, and that must be linked into it


class _Library:
    """Receives what Numba lowers for one function."""

    def __init__(self, reassociates: bool) -> None:
        self.text, self._reassociates = "", reassociates
        self.inlined: dict[Lowered, None] = {}

    def create_ir_module(self, name: str) -> ir.Module:
        return ir.Module(name)

    def add_ir_module(self, module: ir.Module) -> None:
        if self._reassociates:
            fastmathpass.rewrite_module(module, FastMathOptions({"reassoc"}))
        self.text = str(module)


class _Lowering(lowering.Lower):  # type: ignore[misc]
    """Numba's lowering, without the costly bookkeeping for debuggers and reference counts."""

    def alloca_lltype(self, name: str, kind: ir.Type, datamodel: Any = None) -> ir.Value:
        return cgutils.alloca_once(self.builder, kind)

    def lower_block(self, block: Any) -> None:
        self._cur_ir_block = block
        for statement in block.body:
            self.loc = statement.loc
            if isinstance(statement, Assign):
                name = statement.target.name
                self.storevar(self.lower_assign(self.typeof(name), statement), name)
            else:
                self.lower_inst(statement)

    def incref(self, kind: Any, value: ir.Value) -> None:
        """Count no references, as native code has no objects."""

    decref = incref


class TypedFunction:
    """A function whose types Numba has inferred, and which can be lowered for any CPU."""

    def __init__(
        self,
        function: Callable[..., Any],
        parameters: Sequence[Any],
        returns: Any = None,
        *,
        is_kernel: bool = False,
        reassociates: bool = False,
    ) -> None:
        identity = FunctionIdentity.from_function(function)
        with _compiling(targets.host()) as (context, flags):
            state = compiler.StateDict(
                func_id=identity,
                bc=ByteCode(identity),
                args=tuple(parameters),
                return_type=returns,
                typingctx=TYPING,
                targetctx=context,
                flags=flags,
                locals={},
                metadata={"parfors": {}},
                typemap=None,
                calltypes=None,
                status=compiler._CompileStatus(can_fallback=False),
            )
            for each in _KERNEL_PASSES if is_kernel else _PASSES:
                each().run_pass(state)
        self._state, self._reassociates = state, reassociates
        self._lowered: dict[Target, Lowered] = {}
        self.signature = state.return_type(*parameters).replace(pysig=identity.pysig)

    def lowered(self, target: Target, *, is_inlined: bool = False) -> Lowered:
        if target not in self._lowered:
            state, library = self._state, _Library(self._reassociates)
            with _compiling(target) as (context, _), context.push_code_library(library):
                descriptor = funcdesc.PythonFunctionDescriptor.from_specialized_function(
                    state.func_ir,
                    state.typemap,
                    state.return_type,
                    state.calltypes,
                    mangler=lambda *_, **__: state.func_id.unique_name,
                    inline=is_inlined,
                    noalias=False,
                    abi_tags=(),
                )
                _Lowering(context, library, descriptor, state.func_ir).lower()
            symbol = descriptor.mangled_name
            self._lowered[target] = Lowered(symbol, library.text, tuple(library.inlined))
        return self._lowered[target]


@contextlib.contextmanager
def _compiling(target: Target) -> Iterator[tuple[Any, Any]]:
    """Take Numba's lock, and give a context that has the latest registrations, and its flags."""
    flags = compiler.Flags()
    with global_compiler_lock, targetconfig.ConfigStack().enter(flags):
        context = target_context(target)
        context.refresh()
        yield context, flags
