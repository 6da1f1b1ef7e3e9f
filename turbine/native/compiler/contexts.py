"""The contexts in which Numba types and lowers our code.

They know numbers, tuples, ranges and pointers, and whatever Turbine registers. They lack NumPy,
text, containers and Numba's runtime, which native code never uses and which are slow to load.
"""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba import types
from numba.core import base, callconv, cgutils, imputils, typing
from numba.core.typing import collections, enumdecl, mathdecl, templates  # noqa: F401
from numba.cpython import builtins, enumimpl, iterators, mathimpl, numbers, rangeobj, tupleobj  # noqa: F401
from numba.extending import models, register_model

from turbine.native.emitter import call
from turbine.native.targets import Target

if TYPE_CHECKING:
    from turbine.native.compiler.frontend import TypedFunction

# Takes the types of a call's arguments, and gives its signature, or None to refuse them.
SignatureFor = Callable[[tuple[Any, ...]], Any]
# Takes the target context, the IR builder, the signature and the arguments, and gives the result.
Emit = Callable[[Any, Any, Any, Sequence[Any]], Any]


class NativeFunction(types.Callable, types.Opaque):  # type: ignore[misc]
    """The Numba type of a function that is defined by how to type a call and how to lower it."""

    def __init__(self, name: str, signature_for: SignatureFor, emit: Emit) -> None:
        self.signature_for, self.emit = signature_for, emit
        super().__init__(name)

    @property
    def key(self) -> Any:
        return self.signature_for, self.emit

    def get_call_type(self, context: Any, args: Sequence[Any], named: dict[str, Any]) -> Any:
        given = (*args, *named.values())
        if signature := self.signature_for(tuple(map(types.unliteral, given))):
            return signature
        raise TypeError(f"native code cannot call {self.name}({', '.join(map(str, given))})")

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, signature: Any) -> Any:
        return self


register_model(NativeFunction)(models.OpaqueModel)


def _converter(name: str, returns: Any) -> NativeFunction:
    """Return `bool`, `int` or `float`, as a cast."""
    return NativeFunction(
        name,
        lambda args: returns(*args) if len(args) == 1 and _is_number(args[0]) else None,
        lambda context, builder, sig, args: context.cast(builder, args[0], sig.args[0], returns),
    )


def _is_number(kind: Any) -> bool:
    return isinstance(kind, types.Integer | types.Float | types.Boolean)


def _extreme(name: str, beats: Callable[[Any, Any], bool]) -> NativeFunction:
    """Return `min` or `max`, for two or more numbers."""

    def signature_for(args: tuple[Any, ...]) -> Any:
        common = TYPING.unify_types(*args) if len(args) > 1 and all(map(_is_number, args)) else None
        return common and common(*[common] * len(args))

    def emit(context: Any, builder: Any, signature: Any, args: Sequence[Any]) -> Any:
        compare = context.get_function(beats, types.boolean(*signature.args[:2]))
        return functools.reduce(lambda a, b: builder.select(compare(builder, [b, a]), b, a), args)

    return NativeFunction(name, signature_for, emit)


# Numba defines these as overloads, each of which would start up its whole compiler.
_BUILT_INS: dict[Any, NativeFunction] = {
    bool: _converter("bool", types.boolean),
    int: _converter("int", types.int64),
    float: _converter("float", types.float64),
    min: _extreme("min", operator.lt),
    max: _extreme("max", operator.gt),
}

_OVERLOADS = {templates._OverloadFunctionTemplate, templates._OverloadAttributeTemplate}


_LOWERINGS = imputils.Registry("turbine")


@_LOWERINGS.lower(operator.contains, types.UniTuple, types.Integer)  # type: ignore[untyped-decorator]
def _is_in_tuple(context: Any, builder: Any, signature: Any, args: Sequence[Any]) -> Any:
    (items, value), (tuple_type, value_type) = args, signature.args
    equals = context.get_function(operator.eq, types.boolean(tuple_type.dtype, value_type))
    tests = (equals(builder, [item, value]) for item in cgutils.unpack_tuple(builder, items))
    return functools.reduce(builder.or_, tests)


class _TypingContext(typing.BaseContext):  # type: ignore[misc]
    def init(self) -> None:
        # Inference asks about each call several times, and most calls recur in every kernel.
        self._resolve = functools.lru_cache(4096)(self._resolve_positional)

    def load_additional_registries(self) -> None:
        self.install_registry(enumdecl.registry)
        self.install_registry(mathdecl.registry)

    def resolve_function_type(self, function: Any, args: Sequence[Any], named: Any) -> Any:
        if isinstance(function, NativeFunction):
            return function.get_call_type(self, args, named)
        if named:
            return super().resolve_function_type(function, args, named)
        return self._resolve(function, tuple(args))

    def _resolve_positional(self, function: Any, args: tuple[Any, ...]) -> Any:
        return super().resolve_function_type(function, args, {})

    def resolve_value_type(self, value: Any) -> Any:
        if callable(value) and value in _BUILT_INS:
            return _BUILT_INS[value]
        # Numba would look here last, after importing its containers to see whether it is one.
        return (callable(value) and self._lookup_global(value)) or super().resolve_value_type(value)

    def install_registry(self, registry: Any) -> None:
        if registry not in self._registries:
            self._registries[registry] = _WithoutOverloads(registry)
        super().install_registry(registry)

    def _load_builtins(self) -> None:
        self.install_registry(templates.builtin_registry)


class _WithoutOverloads(templates.RegistryLoader):  # type: ignore[misc]
    """Reads a registry of typing rules, except those that `@overload` and its like have made."""

    def new_registrations(self, kind: str) -> Iterator[Any]:
        for entry in super().new_registrations(kind):
            rules = getattr(entry[1], "templates", ()) if kind == "globals" else [entry]
            if all(_OVERLOADS.isdisjoint(rule.__mro__) for rule in rules):
                yield entry


TYPING = _TypingContext()


class _CCallingConvention(callconv.BaseCallConv):  # type: ignore[misc]
    """Functions take and return plain values. Numba's own convention also passes exceptions."""

    def get_function_type(self, returns: Any, parameters: Sequence[Any]) -> ir.FunctionType:
        args = map(self.context.get_value_type, parameters)
        return ir.FunctionType(self.context.data_model_manager[returns].get_return_type(), args)

    def decode_arguments(self, builder: Any, parameters: Any, function: ir.Function) -> Any:
        return function.args

    def decorate_function(self, function: ir.Function, *_: Any, **__: Any) -> None:
        function.attributes.add("nounwind")

    def _make_call_helper(self, builder: Any) -> None:
        return None

    def return_value(self, builder: Any, value: ir.Value) -> None:
        builder.ret(value)

    def return_user_exc(self, builder: Any, *_: Any, **__: Any) -> None:
        """Stop the process. Only a fault in Turbine gets here, such as a range with no step."""
        call(builder, "llvm.trap", ir.VoidType())
        builder.unreachable()


class TargetContext(base.BaseContext):  # type: ignore[misc]
    """Lowers functions for one kind of CPU."""

    enable_nrt = fastmath = False

    def __init__(self, cpu: Target) -> None:
        super().__init__(TYPING, "cpu")
        self.cpu = cpu
        self.error_model = callconv.create_error_model("numpy", self)

    def load_additional_registries(self) -> None:
        self.install_registry(mathimpl.registry)
        self.install_registry(_LOWERINGS)

    @property
    def call_conv(self) -> _CCallingConvention:
        return _CCallingConvention(self)

    def codegen(self) -> None:
        """Return no code generator, as `backend` takes that part."""

    def declare_env_global(self, module: ir.Module, name: str) -> None:
        """Declare nothing, as native code uses no Python object."""

    def get_function(self, function: Any, signature: Any, _firstcall: bool = True) -> Any:
        if isinstance(function, NativeFunction):
            return lambda builder, args, loc=None: function.emit(self, builder, signature, args)
        # An operator gets a new type when a kernel overloads it, which has seen no call yet.
        if isinstance(function, types.Function) and signature.args not in function._impl_keys:
            function = function.typing_key
        return super().get_function(function, signature, _firstcall)

    def get_constant_generic(self, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, NativeFunction):
            return self.get_dummy_value()
        return super().get_constant_generic(builder, kind, value)

    def is_true(self, builder: Any, kind: Any, value: ir.Value) -> ir.Value:
        compare = builder.fcmp_unordered if isinstance(kind, types.Float) else builder.icmp_unsigned
        return compare("!=", value, value.type(0))

    def compile_internal(self, builder: Any, function: Any, signature: Any, args: Any) -> Any:
        """Emit a call of one of the operators that Numba has written in Python, such as `**`."""
        from turbine.native.compiler.frontend import TypedFunction

        typed = TypedFunction(function, signature.args, signature.return_type)
        return self.call_inlined(builder, typed, args)

    def call_inlined(self, builder: Any, function: "TypedFunction", args: Sequence[Any]) -> Any:
        """Emit a call of a function that is to be linked into the caller, and inlined."""
        callee = function.lowered(self.cpu, is_inlined=True)
        self.active_code_library.inlined[callee] = None
        return self.call_symbol(builder, callee.symbol, function.signature, args)

    def call_symbol(self, builder: Any, symbol: str, signature: Any, args: Sequence[Any]) -> Any:
        """Emit a call of a function that is defined in another object file."""
        shape = self.call_conv.get_function_type(signature.return_type, signature.args)
        result = builder.call(cgutils.get_or_insert_function(builder.module, shape, symbol), args)
        return self.get_returned_value(builder, signature.return_type, result)


@functools.cache
def target_context(cpu: Target) -> TargetContext:
    return TargetContext(cpu)
