"""Functions that fill a template. The result is null if any argument is.

A decimal is written through an f64, unless its field has the letter `s`.
"""

import builtins
import math
from typing import TYPE_CHECKING

import pyarrow as pa
from pyarrow import types as pat

from turbine import dtypes
from turbine.arrow import arrays
from turbine.dtypes import BOOL, F64, I64, NULL, STR, U64
from turbine.errors import ExpressionError
from turbine.expr import Expr, Subject, function
from turbine.expr.node import CATALOG
from turbine.functions.text import padding, slicing
from turbine.functions.text.joining import join_text
from turbine.functions.text.routine_functions import RoutineFunction
from turbine.functions.types.conversion import convert
from turbine.ir.ops import ArrayFunction
from turbine.ir.text import Prepared
from turbine.ir.values import Value, constant, strict, vector
from turbine.lazy import LazyModule
from turbine.native.text import printing
from turbine.native.text.characters import BOTH, LEFT, RIGHT
from turbine.native.text.printing import NumberStyle

if TYPE_CHECKING:
    from turbine.functions.text import templates
    from turbine.functions.text.templates import Field
else:
    templates = LazyModule("turbine.functions.text.templates")

__all__ = ["format", "printf"]

_DIGIT_BITS = {"d": 0, "x": 4, "o": 3, "b": 1}
_NOTATIONS = {"f": printing.FIXED, "e": printing.SCIENTIFIC, "g": printing.SHORTER}
_PADDED_ENDS = {">": LEFT, "<": RIGHT, "^": BOTH}
_FLOAT_PRECISION = 6  # if a field gives none


def _number_style(field: "Field") -> NumberStyle:
    kind, flags = field.kind.lower(), field.flags
    return NumberStyle(
        plus=ord("+") if "+" in flags else ord(" ") * (" " in flags),
        is_upper=field.kind.isupper(),
        has_commas="," in flags,
        zero_width=field.width * ("0" in flags),
        precision=field.precision or 0,
        notation=_NOTATIONS.get(kind, 0),
        digit_bits=_DIGIT_BITS.get(kind, 0),
        is_signed=not field.is_unsigned,
        prefix=int.from_bytes(f"0{field.kind}".encode(), "little") * ("#" in flags),
        prefixes_zero=field.written.startswith("{"),
    )


def _print_floats_in_python(values: pa.Array, style: Prepared) -> pa.Array:
    field: Field = style.args[0]  # type: ignore[assignment]
    sign = "+" if "+" in field.flags else " " * (" " in field.flags)
    zeros, commas = f"0{field.width}" * ("0" in field.flags), "," * ("," in field.flags)

    def write(value: float) -> str:
        layout = (zeros + commas) * math.isfinite(value)
        return builtins.format(value, f"{sign}{layout}.{field.precision}{field.kind}")

    return arrays.per_value(write, values, STR)


_print_integers = RoutineFunction(printing.print_integers, STR, cost=8)
_print_floats = RoutineFunction(printing.print_floats, STR, 15, general=_print_floats_in_python)
_print_long_floats = ArrayFunction(_print_floats_in_python, cost=500, keeps_nulls=True)


def _refuse_if(is_wrong: object, field: "Field", problem: str) -> None:
    if is_wrong:
        raise ExpressionError(f"the field {field.written!r} {problem}")


def _integer_field(field: "Field", value: Value) -> Value:
    is_integer = dtypes.is_integer(value.type) or value.type in (BOOL, NULL)
    _refuse_if(not is_integer, field, f"takes an integer, not {value}")
    if field.kind == "c":
        character: Value = CATALOG["chr"].rule(convert(value, I64))
        return character
    has_commas = "," in field.flags
    _refuse_if(has_commas and (field.kind != "d" or field.precision), field, "cannot have commas")
    if value.type == U64:
        field = field._replace(is_unsigned=True)
    else:
        value = convert(value, I64)
    if field.kind == "d" and not (field.flags or field.precision or field.is_unsigned):
        return convert(value, STR)
    return _print_integers(value, options=(Prepared(_number_style, (field,)),))


def _float_field(field: "Field", value: Value) -> Value:
    is_number = dtypes.is_number(value.type) or pat.is_decimal(value.type) or value.type == NULL
    _refuse_if(not is_number, field, f"takes a number, not {value}")
    precision = _FLOAT_PRECISION if field.precision is None else field.precision
    options = (Prepared(_number_style, (field._replace(precision=precision),)),)
    if precision > printing.MAX_DIGITS:
        return vector(_print_long_floats, STR, convert(value, F64), options=options)
    return _print_floats(convert(value, F64), options=options)


def _text_field(field: "Field", value: Value) -> Value:
    advice = "needs a letter for its kind of number, such as d or f"
    _refuse_if(set(field.flags) - {"0"}, field, advice)
    _refuse_if(field.precision is not None and value.type != STR and not field.kind, field, advice)
    _refuse_if("0" in field.flags and not field.align, field, advice)
    value = convert(value, STR)
    return value if field.precision is None else slicing.cut_code_points(value, 0, field.precision)


def _fill_field(field: "Field", value: Value) -> Value:
    """Return the text of one field."""
    if not field.kind and (dtypes.is_float(value.type) or pat.is_decimal(value.type)):
        value, field = (
            convert(value, F64),
            field._replace(align=field.align or ">" * ("0" not in field.flags)),
        )
    elif not field.kind and dtypes.is_integer(value.type):
        field = field._replace(kind="d")
    kind, flags = field.kind.lower(), field.flags
    is_number = kind in _DIGIT_BITS or kind in _NOTATIONS
    _refuse_if("#" in flags and kind not in ("x", "b"), field, "can have # only with x, X or b")
    has_zeros = is_number and "0" in flags
    _refuse_if(has_zeros and (field.align or "," in flags), field, "cannot be padded with zeros")
    write = (
        _float_field
        if kind in _NOTATIONS
        else _integer_field
        if is_number or kind == "c"
        else _text_field
    )
    written = write(field, value)
    if not field.width or (has_zeros and kind in _DIGIT_BITS):
        return written
    ends = _PADDED_ENDS[field.align or (">" if is_number else "<")]
    return padding.pad(
        written, constant(field.width, I64), constant(field.fill, STR), options=(ends, False)
    )


def _fill(pieces: "list[str | Field]", args: tuple[Value, ...]) -> Value:
    parts = [constant("", STR)] * (not pieces)
    for piece in pieces:
        if isinstance(piece, str):
            parts.append(constant(piece, STR))
            continue
        _refuse_if(piece.argument >= len(args), piece, f"needs more than {len(args)} arguments")
        parts.append(_fill_field(piece, args[piece.argument]))
    result = vector(join_text, STR, *parts)
    used = {piece.argument for piece in pieces if not isinstance(piece, str)}
    unused = [arg for number, arg in enumerate(args) if number not in used]
    return strict(STR, result.data, result, *unused) if unused else result


@function(lambda template, *args: _fill(templates.parse_printf(template), args))
def printf(template: str, *args: Subject) -> Expr:
    """Fill a template whose fields are written as in C: `%[n$][flags][width][.precision]letter`.

    The letters are `s` for any value, `d u x X o b c` for integers, and `f e g F E G` for numbers.
    The flags are `-`, `+`, a space, `0`, `#`, and `,` for thousands.

    >>> evaluate(fn.printf("%-4s %03d %,.2f", "a", "n", "x"), a=["tea"], n=[7], x=[1234.5])
    ['tea  007 1,234.50']
    """


@function(lambda template, *args: _fill(templates.parse_braces(template), args))
def format(template: str, *args: Subject) -> Expr:
    """Fill a template whose fields are written as in Python, with the letters of `printf`.

    A field is `{[n][:[[fill]align][sign][#][0][width][,][.precision][letter]]}`.

    >>> evaluate(fn.format("{} costs {:*>8.2f}", "a", "x"), a=["tea"], x=[3.5])
    ['tea costs ****3.50']
    """
