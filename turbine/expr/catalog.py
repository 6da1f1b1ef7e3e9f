"""The `@function` decorator, which turns a signature and a rule into a catalog entry."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeAlias, TypeVar, cast, get_args, get_origin

from turbine import dtypes
from turbine.errors import ExpressionError
from turbine.expr.lambdas import LambdaReader
from turbine.expr.methods import Methods
from turbine.expr.node import CATALOG, LITERAL, Function, Node, WrittenNumber, plain
from turbine.expr.wrapper import Expr, Nested, Plain, as_operand, as_subject, not_none

F = TypeVar("F", bound=Callable[..., Expr])


def constant(value: object) -> Any:
    """Return the plain value of a constant argument, which may be wrapped in `lit`."""
    if not isinstance(value, Expr):
        return plain(value)
    if value.node.function != LITERAL:
        raise ExpressionError(f"{value!r} is not a constant")
    return value.node.options["value"]


def _dtype(dtype: Any) -> dtypes.DType:
    return dtypes.resolve(constant(dtype) if isinstance(dtype, Expr) else dtype)


def _option_or_node(kind: Any) -> Callable[[object], Any]:
    """Return the reader of an argument that is an option if it is a constant of some type."""

    def read(given: object) -> Any:
        kinds = get_args(kind) or (kind,)
        if isinstance(given, Expr):
            is_option = given.node.function == LITERAL and type(constant(given)) in kinds
        else:
            is_option = str in kinds or not isinstance(given, str)
        return _reader(kind)(given) if is_option else as_subject(given)

    return read


# A parameter's annotation says how its argument is read. A string is a column name as a `Subject`,
# and text as an `Operand`. A `Comparand` is an `Operand` that may not be None.
Subject: TypeAlias = Annotated[Expr | Plain | Nested, as_subject]
Operand: TypeAlias = Annotated[Expr | Plain | Nested, as_operand]
Comparand: TypeAlias = Annotated[Expr | Plain | Nested, lambda value: as_operand(not_none(value))]
DTypeLike: TypeAlias = Annotated[dtypes.DTypeName, _dtype]
# The rule gets each of these as a Python value if it is a constant, and otherwise as a typed value.
# A string is text as a `Text`, and a column name as an `Integer`.
Text: TypeAlias = Annotated[Expr | str, _option_or_node(str)]
OptionalText: TypeAlias = Annotated[Expr | str | None, _option_or_node(str | None)]
Integer: TypeAlias = Annotated[Expr | int | str, _option_or_node(int)]
OptionalInteger: TypeAlias = Annotated[Expr | int | str | None, _option_or_node(int | None)]


def bind_arguments(
    name: str, signature: inspect.Signature, /, *args: object, **named: object
) -> inspect.BoundArguments:
    """Match a call's arguments to its parameters, or raise an error that names the function."""
    try:
        return signature.bind(*args, **named)
    except TypeError as error:
        raise ExpressionError(f"{name}(): {error}") from None


def function(rule: Callable[..., Any], **properties: Any) -> Callable[[F], F]:
    """Add a function to the catalog.

    The decorated function supplies the name, signature and docstring, and needs no body. Calling
    it builds a node. `rule` runs when that node is bound to input types. The `properties` are those
    of `Function`. If the first parameter takes an expression, the function is also its method.
    """

    def register(declaration: F) -> F:
        name = declaration.__name__
        signature = inspect.signature(declaration, eval_str=True)
        readers = {key: _reader(p.annotation) for key, p in signature.parameters.items()}
        operands = tuple(p.name for p in signature.parameters.values() if _is_operand(p))

        @functools.wraps(declaration)
        def build(*args: Any, **named: Any) -> Expr:
            given = bind_arguments(name, signature, *args, **named)
            given.apply_defaults()
            nodes: list[Node] = []
            options = {}
            for key, value in given.arguments.items():
                try:
                    if signature.parameters[key].kind is inspect.Parameter.VAR_POSITIONAL:
                        nodes += _read_many(value, readers[key])
                    elif signature.parameters[key].kind is inspect.Parameter.VAR_KEYWORD:
                        nodes += map(readers[key], value.values())
                        options[key] = tuple(value)
                    elif isinstance(reader := readers[key], LambdaReader):
                        nodes.append(reader(value, nodes[0]))
                    elif isinstance(read := readers[key](value), Node) and key in operands:
                        nodes.append(read)
                    else:
                        options[key] = read
                except ExpressionError as error:
                    raise ExpressionError(f"{name}(), argument {key}: {error}") from None
            return Expr(Node(name, tuple(nodes), options))

        CATALOG[name] = Function(
            name, build, rule, tuple(signature.parameters.values()), **properties
        )
        if operands and operands[0] == next(iter(readers)) and not name.startswith("sql_"):
            setattr(Methods, name, build)
        return cast(F, build)

    return register


def _is_operand(parameter: inspect.Parameter) -> bool:
    """Return whether a parameter takes an expression, rather than a constant option."""
    annotation = parameter.annotation
    if parameter.kind is parameter.VAR_KEYWORD:
        return False
    return get_origin(annotation) is Annotated and Expr in get_args(get_args(annotation)[0])


def _read_many(values: tuple[object, ...], read: Callable[[object], Node]) -> list[Node]:
    """Read the arguments of a `*args` parameter, of which the first is the subject."""
    if not values:
        raise ExpressionError("give at least one")
    return [as_subject(values[0]), *map(read, values[1:])]


def _reader(annotation: Any) -> Callable[..., Any]:
    """Return the function that checks and converts an argument with this annotation."""
    if get_origin(annotation) is Annotated:
        return cast(Callable[[object], Any], get_args(annotation)[1])

    def read(given: object) -> Any:
        value = constant(given)
        value = float(value) if isinstance(value, WrittenNumber) else value
        if get_origin(annotation) is Literal:
            if value not in get_args(annotation):
                choices = ", ".join(map(repr, get_args(annotation)))
                raise ExpressionError(f"expected one of {choices}, not {value!r}")
        elif type(value) not in (get_args(annotation) or (annotation,)):
            raise ExpressionError(f"expected {inspect.formatannotation(annotation)}, not {value!r}")
        return value

    return read
