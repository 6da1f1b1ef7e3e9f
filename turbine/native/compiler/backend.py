"""LLVM's part of compiling: inlining, optimising, and writing machine code for some CPU."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import llvmlite.binding as llvm
from numba import types

from turbine.graph import postorder
from turbine.native.compiler.frontend import TypedFunction
from turbine.native.linker import ENTRY, ROUTINE_PREFIX, USES_JIT_LINK, ObjectCode
from turbine.native.targets import Target


class Compiled:
    """A function that is lowered for one CPU. It gives its object code, its IR or its assembly."""

    def __init__(self, function: TypedFunction, target: Target) -> None:
        self._lowered, self._machine = function.lowered(target), _machine(target)
        kinds = (function.signature.return_type, *function.signature.args)
        self._is_float = [each == types.float64 for each in kinds]

    def object_code(self) -> ObjectCode:
        with self._optimised() as module:
            names = (each.name.partition(ROUTINE_PREFIX) for each in module.functions)
            called = [name for _, prefix, name in names if prefix]
            return ObjectCode(self._machine.emit_object(module), self._is_float, called)

    def llvm(self) -> str:
        with self._optimised() as module:
            return str(module)

    def asm(self) -> str:
        with self._optimised() as module:
            return str(self._machine.emit_assembly(module))

    @contextlib.contextmanager
    def _optimised(self) -> Iterator[Any]:
        """Give the function as an optimised module, in a context that is freed with all it made."""
        *inlined, own = postorder([self._lowered], lambda lowered: lowered.inlined)
        with llvm.create_context() as context, llvm.parse_assembly(own.text, context) as module:
            for each in reversed(inlined):
                module.link_in(llvm.parse_assembly(each.text, context))
            for each in inlined:
                module.get_function(each.symbol).linkage = "internal"
            module.get_function(own.symbol).name = ENTRY
            module.triple, module.data_layout = self._machine.triple, str(self._machine.target_data)
            module.verify()
            _run_passes(module, self._machine)
            yield module


def _run_passes(module: Any, machine: Any) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization, options.slp_vectorization = True, False
    builder = llvm.create_pass_builder(machine, options)
    manager = builder.getModulePassManager()
    try:
        manager.run(module, builder)
    finally:  # its own `close` frees nothing, which would leak 80 kB for each kernel
        llvm.NewPassManager._dispose(manager)
        manager.detach()


@functools.cache
def _machine(target: Target) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu,
        features=target.flags,
        opt=3,
        reloc="pic",
        codemodel="small" if USES_JIT_LINK else "large",
    )
