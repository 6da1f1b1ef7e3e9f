"""Numba's passes, which take a function from its bytecode to a module of LLVM's IR."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils, fastmathpass, funcdesc, lowering, ssa, targetconfig, typed_passes
from numba.core.bytecode import ByteCode, FunctionIdentity
from numba.core.compiler import Flags
from numba.core.compiler_lock import global_compiler_lock
from numba.core.cpu_options import FastMathOptions
from numba.core.interpreter import Interpreter
from numba.core.ir import Assign
from numba.core.ir_utils import build_definitions
from numba.core.rewrites.static_getitem import RewriteConstGetitems
from numba.core.rewrites.static_raise import RewriteConstRaises

from turbine.native import targets
from turbine.native.compiler.contexts import TYPING, target_context
from turbine.native.targets import Target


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
        with _compiling(targets.host()) as context:
            body = Interpreter(identity).interpret(ByteCode(identity))
            if not is_kernel:  # which has no tuples, and whose variables each keep one type
                body = ssa.reconstruct_ssa(_with_constants_marked(body))
                body._definitions = build_definitions(body.blocks)
            self._types, returns, self._calls, _ = typed_passes.type_inference_stage(
                TYPING, context, body, tuple(parameters), returns
            )
        self._body = body if is_kernel else typed_passes.PreLowerStripPhis()._strip_phi_nodes(body)
        self._reassociates, self._lowered = reassociates, dict[Target, Lowered]()
        self.signature = returns(*parameters).replace(pysig=identity.pysig)

    def lowered(self, target: Target, *, is_inlined: bool = False) -> Lowered:
        if target not in self._lowered:
            symbol, library = self._body.func_id.unique_name, _Library(self._reassociates)
            descriptor = funcdesc.PythonFunctionDescriptor.from_specialized_function(
                self._body,
                self._types,
                self.signature.return_type,
                self._calls,
                mangler=lambda *_, **__: symbol,
                inline=is_inlined,
                noalias=False,
                abi_tags=(),
            )
            with _compiling(target) as context, context.push_code_library(library):
                _Lowering(context, library, descriptor, self._body).lower()
            self._lowered[target] = Lowered(symbol, library.text, tuple(library.inlined))
        return self._lowered[target]


def _with_constants_marked(body: Any) -> Any:
    """Mark the subscripts and the exceptions that are constants, which typing has to know."""
    for rewrite in (RewriteConstGetitems(), RewriteConstRaises()):
        for label, block in body.blocks.items():
            if rewrite.match(body, block, None, None):
                body.blocks[label] = rewrite.apply()
    return body


@contextlib.contextmanager
def _compiling(target: Target) -> Iterator[Any]:
    """Take Numba's lock, and give a context that has the latest registrations."""
    with global_compiler_lock, targetconfig.ConfigStack().enter(Flags()):
        context = target_context(target)
        context.refresh()
        yield context
