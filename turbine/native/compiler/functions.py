"""What `@routine`, `@inline` and `@intrinsic` functions mean to Numba."""

import functools
import inspect
import typing
from collections.abc import Callable, Sequence
from typing import Any

from numba import types

from turbine.native.compiler.backend import Compiled
from turbine.native.compiler.contexts import NativeFunction
from turbine.native.compiler.frontend import TypedFunction
from turbine.native.compiler.struct_types import StructPointer
from turbine.native.emitter import Emitter
from turbine.native.linker import ROUTINE_PREFIX
from turbine.native.structs import Bytes, Floats, Int32s, StructMeta, Words
from turbine.native.targets import Target

_NUMBA_TYPES = {
    int: types.int64,
    bool: types.int64,
    float: types.float64,
    None: types.void,
    Words: types.CPointer(types.int64),
    Int32s: types.CPointer(types.int32),
    Bytes: types.CPointer(types.uint8),
    Floats: types.CPointer(types.float64),
}


def compile_routine(function: Callable[..., Any], target: Target) -> Compiled:
    return Compiled(_typed_routine(function), target)


@functools.lru_cache(maxsize=1)  # it may be compiled for several CPUs in turn
def _typed_routine(function: Callable[..., Any]) -> TypedFunction:
    signature = _signature(function)
    return TypedFunction(function, signature.args, signature.return_type)


def _signature(function: Callable[..., Any]) -> Any:
    declared = inspect.signature(function, eval_str=True)
    parameters = (_numba_type(each.annotation) for each in declared.parameters.values())
    return _numba_type(declared.return_annotation)(*parameters).replace(pysig=declared)


def _numba_type(annotation: Any) -> Any:
    if typing.get_origin(annotation) is tuple:
        return types.UniTuple(types.int64, len(typing.get_args(annotation)))
    if isinstance(annotation, StructMeta):
        return StructPointer(annotation)
    return _NUMBA_TYPES[annotation]


def _accepts(given: Any, declared: Any) -> bool:
    """Return whether an argument of type `given` may be passed for a `declared` parameter.

    This is stricter than Numba, which would silently truncate a float to an integer. Such floats
    arise by accident, as Numba's arithmetic on a u64 and an i64 gives one.
    """
    if declared == types.int64:
        return isinstance(given, types.Integer | types.Boolean)
    return bool(given == declared or (declared == types.float64 and given in types.number_domain))


def type_of_linked_call(name: str, function: Callable[..., Any]) -> NativeFunction:
    """Return the type of a routine whose calls are left for the linker to resolve."""
    signature = _signature(function)

    def signature_for(args: tuple[Any, ...]) -> Any:
        fits = len(args) == len(signature.args) and all(map(_accepts, args, signature.args))
        return signature if fits else None

    def emit(context: Any, builder: Any, _: Any, args: Sequence[Any]) -> Any:
        return context.call_symbol(builder, ROUTINE_PREFIX + name, signature, args)

    return NativeFunction(function.__name__, signature_for, emit)


def type_of_inlined(function: Callable[..., Any], reassociates: bool) -> NativeFunction:
    """Return the type of an `@inline` function, which is typed once for each list of arguments."""
    typed = functools.cache(functools.partial(TypedFunction, function, reassociates=reassociates))

    def signature_for(args: tuple[Any, ...]) -> Any:
        return typed(args).signature if len(args) == function.__code__.co_argcount else None

    def emit(context: Any, builder: Any, signature: Any, args: Sequence[Any]) -> Any:
        return context.call_inlined(builder, typed(signature.args), args)

    return NativeFunction(function.__name__, signature_for, emit)


def type_of_intrinsic(body: Callable[..., Any], returns: Any) -> NativeFunction:
    """Return the Numba type of an `@intrinsic`. Its numeric arguments are passed as i64."""
    result_type = types.boolean if returns is bool else _numba_type(returns)
    pointers = types.CPointer, StructPointer

    def signature_for(args: tuple[Any, ...]) -> Any:
        if not all(isinstance(arg, (*pointers, types.Number, types.Boolean)) for arg in args):
            return None
        return result_type(*(arg if isinstance(arg, pointers) else types.int64 for arg in args))

    def emit(context: Any, builder: Any, signature: Any, args: Sequence[Any]) -> Any:
        code = Emitter(context, builder)
        result = body(code, *args)
        return code.i64(0) if result is None else result

    return NativeFunction(body.__name__, signature_for, emit)
