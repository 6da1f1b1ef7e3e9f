"""What a `Struct` means to Numba: a pointer whose attributes are loads and stores."""

from typing import Annotated, Any, get_origin

from llvmlite import ir
from numba import types
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing import templates
from numba.extending import lower_builtin, models, register_model, typeof_impl

from turbine.native.structs import StructMeta

_WORD, _POINTER = ir.IntType(64), ir.IntType(8).as_pointer()


class StructPointer(types.Type):  # type: ignore[misc]
    """The type of a reference to a struct."""

    def __init__(self, struct: Any) -> None:
        self.struct = struct
        super().__init__(f"{struct.__module__}.{struct.__qualname__}")


class StructClass(types.Dummy):  # type: ignore[misc]
    """The type of a struct's class, which offers `at` and `BYTES`."""

    def __init__(self, struct: Any) -> None:
        self.struct = struct
        super().__init__(f"class {struct.__module__}.{struct.__qualname__}")


typeof_impl.register(StructMeta)(lambda struct, _: StructClass(struct))
register_model(StructClass)(models.OpaqueModel)
register_model(StructPointer)(models.OpaqueModel)


def _type_of_field(pointer: StructPointer, name: str) -> Any:
    kind = int if name == "address" else pointer.struct.FIELDS.get(name)
    if isinstance(kind, StructMeta):
        return StructPointer(kind)
    if get_origin(kind) is Annotated:
        return types.CPointer(types.int64)
    return {int: types.int64, bool: types.int64, float: types.float64}.get(kind)


@templates.infer_getattr
class _FieldTyping(templates.AttributeTemplate):  # type: ignore[misc]
    key = StructPointer

    def generic_resolve(self, pointer: StructPointer, name: str) -> Any:
        return _type_of_field(pointer, name)


@templates.infer_getattr
class _ClassTyping(templates.AttributeTemplate):  # type: ignore[misc]
    key = StructClass

    def resolve_BYTES(self, _: StructClass) -> Any:
        return types.int64

    @templates.bound_function("Struct.at")  # type: ignore[untyped-decorator]
    def resolve_at(self, struct_class: StructClass, args: Any, named: Any) -> Any:
        if len(args) in (1, 2) and all(isinstance(arg, types.Integer) for arg in args):
            return StructPointer(struct_class.struct)(*[types.int64] * len(args))
        return None


def _is_number(kind: Any) -> bool:
    return isinstance(kind, types.Number)


def _field(context: Any, builder: Any, pointer: StructPointer, value: Any, name: str) -> Any:
    """Return a pointer to a field, which for a struct or an array is its value too."""
    place = builder.gep(value, [_WORD(getattr(pointer.struct, name).offset)], inbounds=True)
    kind = _type_of_field(pointer, name)
    value_type = context.get_value_type(kind)
    return builder.bitcast(place, value_type.as_pointer() if _is_number(kind) else value_type)


@lower_getattr_generic(StructPointer)  # type: ignore[untyped-decorator]
def _load_field(context: Any, builder: Any, pointer: StructPointer, value: Any, name: str) -> Any:
    if name == "address":
        return builder.ptrtoint(value, _WORD)
    place = _field(context, builder, pointer, value, name)
    return builder.load(place) if _is_number(_type_of_field(pointer, name)) else place


@lower_setattr_generic(StructPointer)  # type: ignore[untyped-decorator]
def _store_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    (pointer, given_type), (struct, given) = signature.args, args
    value = context.cast(builder, given, given_type, _type_of_field(pointer, name))
    builder.store(value, _field(context, builder, pointer, struct, name))


@lower_getattr_generic(StructClass)  # type: ignore[untyped-decorator]
def _size_in_bytes(context: Any, builder: Any, struct_class: StructClass, *_: Any) -> Any:
    return _WORD(struct_class.struct.BYTES)


@lower_builtin("Struct.at", StructClass, types.VarArg(types.Integer))  # type: ignore[untyped-decorator]
def _struct_at(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    _, address, index = [*args, _WORD(0)][:3]
    offset = builder.mul(index, _WORD(signature.args[0].struct.BYTES))
    return builder.gep(builder.inttoptr(address, _POINTER), [offset])
