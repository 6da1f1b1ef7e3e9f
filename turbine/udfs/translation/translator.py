"""Executes a function's statements symbolically, on ops instead of values.

The statements are those of Numba's IR. Anything that is not known to be pure and exact ends the
translation, and the function then runs in Python.
"""

import enum
import functools
import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType, MethodType, ModuleType
from typing import Any

from turbine.dtypes import BOOL, NULL, STR
from turbine.ir import ops
from turbine.ir.ops import FALSE, TRUE, Op
from turbine.ir.values import Value
from turbine.udfs.translation import text
from turbine.udfs.translation.assumptions import MISSING, Assumptions
from turbine.udfs.translation.code import ParsedFunction, parse_function, without_wrapping
from turbine.udfs.translation.containers import (
    ContainerReader,
    Fields,
    SetLiteral,
    describe,
    is_dict,
)
from turbine.udfs.translation.dicts import ConstantDict
from turbine.udfs.translation.dynamic import (
    PATH_DEPENDENT,
    Dynamic,
    NotCompilableError,
    as_constant,
    each_case,
    has_text,
    lift,
)
from turbine.udfs.translation.flow import RETURN, Exits, Flow, Path, Scope
from turbine.udfs.translation.library import IN_PYTHON, RULES, Rule

MAX_STATEMENTS = 50_000  # a helper's statements count again at each call

_NOT_FINITE = ("inf", "+inf", "-inf", "nan", "+nan", "-nan")


class _Range:
    def __init__(self, start: Dynamic, stop: Dynamic, step: Dynamic) -> None:
        self.start, self.stop, self.step = start, stop, step


class _Iterator:
    """The iterator of a `for` loop. The scope holds its position, with the iterator as the key."""

    def __init__(self, positions: _Range, source: Any = None) -> None:
        self.positions, self.source = positions, source


class _Method:
    """A method of text or of a dict, with the function that translates a call of it."""

    def __init__(self, translate: Callable[..., text.Outcome]) -> None:
        self.translate = translate


_WITHOUT_ATTRIBUTES = (
    Dynamic,
    _Range,
    SetLiteral,
    _Method,
    ConstantDict,
    text.Parts,
    dict,
    list,
    set,
)


class Translator:
    """Translates calls into ops, inlining the Python functions that they reach."""

    def __init__(self, wanted: Op, assumptions: Assumptions) -> None:
        """`wanted` is the mask of the rows whose results are needed."""
        self.flow, self._assume = Flow(wanted), assumptions
        self._containers = ContainerReader(self, assumptions)
        self._stack: list[FunctionType] = []
        self._statements = 0
        self.has_lists = False  # lists are treated as tuples
        self._path = Path(TRUE, {})

    @property
    def scope(self) -> Scope:
        return self._path.scope

    def bail_out(self, rows: Op) -> None:
        """Make the rows that are in a mask, and on the current path, bail out to Python."""
        self.flow.bails_out |= self._path.rows & rows

    def checked(self, outcome: text.Outcome) -> Any:
        """Return the value of an outcome, after making its other rows bail out."""
        value, bails_out = outcome
        self.bail_out(bails_out)
        return value

    def text_of(self, value: Dynamic) -> Value:
        """Return the text of a value. The rows in which it has another type bail out."""
        self.bail_out(~value.rows_of(STR))
        return value.text

    def call_with(self, callee: Any, args: Sequence[Any], keywords: Sequence[str | None]) -> Any:
        """Translate a call whose arguments each come with a keyword, or None if positional."""
        named = {keyword: arg for keyword, arg in zip(keywords, args, strict=True) if keyword}
        return self.call(callee, *args[: len(args) - len(named)], **named)

    def call(self, callee: Any, /, *args: Any, **named: Any) -> Any:
        if type(callee) is functools.partial:
            fixed = {name: lift(v) for name, v in self._assume.items_of(callee.keywords).items()}
            return self.call(callee.func, *map(lift, callee.args), *args, **fixed | named)
        if isinstance(callee, _Method):
            # `startswith` raises an error for a list, which looks like a tuple here.
            if self.has_lists and any(type(arg) is tuple for arg in args):
                raise NotCompilableError("may pass a list to a method")
            return self.checked(callee.translate(*args, **named))
        if isinstance(callee, MethodType):
            return self.call(callee.__func__, callee.__self__, *args, **named)
        if isinstance(callee, FunctionType):
            return self._inline(callee, args, named)
        if inspect.isbuiltin(callee) or isinstance(callee, type):
            if not named and (result := self._built_in(callee, args)) is not NotImplemented:
                return result
        elif callable(callee):
            return self.call(self.attribute(callee, "__call__"), *args, **named)
        raise NotCompilableError(f"calls {getattr(callee, '__name__', 'something')}()")

    def _inline(self, function: FunctionType, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
        """Translate the body of a Python function in place of its call, and return its result."""
        if function in self._stack:
            raise NotCompilableError("calls itself")
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            self._assume(functools.partial(getattr, function, name))
        if function.__kwdefaults__:
            self._assume.items_of(function.__kwdefaults__)
        try:
            signature = inspect.signature(without_wrapping(function))
            given = signature.bind(*args, **named).arguments
        except TypeError:
            raise NotCompilableError(f"calls {function.__name__}() wrongly") from None
        values = {
            name: given[name]
            if name in given
            else ()
            if p.kind is p.VAR_POSITIONAL
            else lift(p.default)
            for name, p in signature.parameters.items()
        }
        rows, scope = self._path
        shared = {key: value for key, value in scope.items() if not isinstance(key, str)}
        code = parse_function(function, function.__code__)
        self._stack.append(function)
        end = self.flow.run(code, Path(rows, shared), functools.partial(self._block, code, values))
        self._stack.pop()
        scope.update(end.scope if end else {RETURN: lift(None)})
        self._path = Path(rows, scope)
        return scope.pop(RETURN)

    def _block(
        self, code: ParsedFunction, args: Mapping[str, Any], label: int, path: Path
    ) -> Exits:
        """Translate one basic block, and return the paths that leave it, by their targets."""
        self._path = path
        *statements, last = code.blocks[label].body
        ending = type(last).__name__
        if ending.endswith("Raise"):
            self.bail_out(TRUE)
            return {}
        for statement in statements:
            self._execute(statement, args)
        rows, scope = self._path
        if ending == "Return":
            return {RETURN: [Path(rows, scope | {RETURN: self._read(last.value)})]}
        if ending == "Jump":
            return {last.target: [self._path]}
        taken = self.truth(self._read(last.cond))
        if last.truebr == last.falsebr:
            return {last.truebr: [self._path]}
        return {
            last.truebr: [Path(rows & taken, scope)],
            last.falsebr: [Path(rows & ~taken, scope)],
        }

    def _execute(self, statement: Any, args: Mapping[str, Any]) -> None:
        self._statements += 1
        if self._statements > MAX_STATEMENTS:
            raise NotCompilableError("is too long")
        match type(statement).__name__:
            case "Assign":
                self.scope[statement.target.name] = self._evaluate(statement.value, args)
            case "SetItem":
                target, index = self._read(statement.target), self._read(statement.index)
                self.scope[self._containers.field(target, "item", index)] = self._read(
                    statement.value
                )
            case "SetAttr":
                field = self._containers.field(
                    self._read(statement.target), "attribute", statement.attr
                )
                self.scope[field] = self._read(statement.value)
            case "Del" | "PopBlock":
                pass
            case _:
                raise NotCompilableError("has a statement that only Python can run")

    def _read(self, variable: Any) -> Any:
        if self.scope.get(variable.name, PATH_DEPENDENT) is PATH_DEPENDENT:
            name = "a value" if variable.is_temp else variable.name.partition(".")[0]
            raise NotCompilableError(f"may leave {name} unset, or choose between objects for it")
        return self.scope[variable.name]

    def _evaluate(self, node: Any, args: Mapping[str, Any]) -> Any:
        match getattr(node, "op", None) or type(node).__name__:
            case "Arg":
                return args[node.name]
            case "Const":
                return lift(node.value)
            case "Global":
                return lift(self._assume.global_of(self._stack[-1], node.name, node.value))
            case "FreeVar":
                return lift(self._assume.cell_of(self._stack[-1], node.name))
            case "Var":
                return self._read(node)
            case "cast":
                return self._read(node.value)
            case "binop" | "inplace_binop":
                function = node.fn if node.op == "binop" else node.immutable_fn
                return self.apply(function, self._read(node.lhs), self._read(node.rhs))
            case "unary":
                return self.apply(node.fn, self._read(node.value))
            case "call" if not node.varkwarg:
                rest = self._containers.items(self._read(node.vararg)) if node.vararg else ()
                named = {name: self._read(value) for name, value in dict(node.kws).items()}
                return self.call(self._read(node.func), *map(self._read, node.args), *rest, **named)
            case "getattr":
                return self.attribute(self._read(node.value), node.attr)
            case "getitem":
                return self._containers.item(self._read(node.value), self._read(node.index))
            case "static_getitem":
                return self._containers.item(self._read(node.value), lift(node.index))
            case "build_tuple" | "build_list":  # a list that is changed does not compile
                self.has_lists |= node.op == "build_list"
                return tuple(map(self._read, node.items))
            case "build_set":
                return SetLiteral(tuple(map(self._read, node.items)))
            case "build_map":
                return ConstantDict([(self._read(k), self._read(v)) for k, v in node.items])
            case "exhaust_iter":
                return self._containers.unpack(self._read(node.value), node.count)
            case "getiter":
                return self._iterate(self._read(node.value))
            case "iternext":
                return self._next(self._read(node.value))
            case "pair_first" | "pair_second":
                return self._read(node.value)[node.op == "pair_second"]
            case "null" | "undef":
                return PATH_DEPENDENT
        raise NotCompilableError("makes or uses something other than numbers and text")

    def apply(self, function: Callable[..., Any], *args: Any) -> Any:
        """Translate an operator, or a function that has a rule in `library` or `text`."""
        if function is operator.not_:
            return Dynamic.of(~self.truth(*args))
        if function is operator.contains:
            return Dynamic.of(self._containers.contains(*args))
        if function in (operator.is_, operator.is_not):
            return Dynamic.of(_is(*args) if function is operator.is_ else ~_is(*args))
        constants = list(map(as_constant, args))
        if function in (operator.eq, operator.ne) and all(map(_is_plain_symbol, constants)):
            return lift(function(*constants))
        for arg in args:
            if not isinstance(arg, Dynamic):
                raise NotCompilableError(f"works with {describe(arg)}")
        rule = _rule_for(function, args)
        if function in (operator.eq, operator.ne) and any(NULL in arg.cases for arg in args):
            return self._equal_or_none(function, *args)
        if all(arg.is_constant for arg in args) and function not in (
            operator.pow,
            pow,
            operator.lshift,
        ):
            try:
                return lift(function(*constants))
            except (ArithmeticError, TypeError, ValueError):
                pass  # any rows that get here bail out through the rule
        return self.checked(each_case(rule, *args))

    def _equal_or_none(self, function: Callable[..., Any], a: Dynamic, b: Dynamic) -> Dynamic:
        of_values, has_none = each_case(_rule_for(operator.eq, (a, b)), a, b)
        equal = ops.select(has_none, a.rows_of(NULL) & b.rows_of(NULL), of_values.truth())
        return Dynamic.of(equal if function is operator.eq else ~equal)

    def _built_in(self, callee: Any, args: Sequence[Any]) -> Any:
        """Translate a call of a built-in function or type, or return `NotImplemented`."""
        if callee is bool and len(args) == 1:
            return Dynamic.of(self.truth(*args))
        if callee is float and len(args) == 1 and has_text(args[0]):
            spelling = as_constant(args[0])
            return lift(float(spelling)) if spelling in _NOT_FINITE else self.apply(float, *args)
        if callee is str and len(args) == 1 and isinstance(args[0], Dynamic):
            return text.to_text(*args)
        if callee is slice:
            bounds = list(map(as_constant, args))
            if not bounds or any(type(bound) not in (int, type(None)) for bound in bounds):
                raise NotCompilableError("has a slice with a bound other than a constant int")
            return slice(*bounds)
        if callee is len and len(args) == 1:
            if isinstance(args[0], text.Parts):
                return args[0].length()
            return (
                self.apply(len, *args)
                if has_text(*args)
                else lift(len(self._containers.items(*args)))
            )
        if callee is divmod and len(args) == 2:
            return self.apply(operator.floordiv, *args), self.apply(operator.mod, *args)
        if callee is range and 1 <= len(args) <= 3:
            # The `| 0` refuses floats, as `range` does.
            bounds = [self.apply(operator.or_, arg, lift(0)) for arg in args]
            start, stop, step = ([lift(0)] * (len(args) == 1) + bounds + [lift(1)])[:3]
            self.bail_out(~step.truth())
            return _Range(start, stop, step)
        if callee in IN_PYTHON:
            items = (
                self._containers.items(*args) if len(args) == 1 and callee in (min, max) else args
            )
            if len(items) >= 2:
                return functools.reduce(functools.partial(self.call, IN_PYTHON[callee]), items)
        return self.apply(callee, *args) if (callee, len(args)) in RULES else NotImplemented

    def truth(self, value: Any) -> Op:
        if type(value) in (str, bytes, tuple):
            return TRUE if value else FALSE
        if not isinstance(value, Dynamic):
            raise NotCompilableError(f"tests {describe(value)}")
        return value.truth()

    def attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Fields):
            return self.scope[self._containers.field(owner, "attribute", name)]
        if has_text(owner):
            return _Method(text.method_of(self.text_of(owner), name))
        if is_dict(owner) and name == "get":
            return _Method(functools.partial(self._containers.get, owner))
        if isinstance(owner, _WITHOUT_ATTRIBUTES) or type(owner) is tuple:
            raise NotCompilableError(f"uses the method or attribute {name}")
        found = self._assume.attribute_of(owner, name)
        if isinstance(found, staticmethod):
            return found.__func__
        if isinstance(found, FunctionType):
            is_unbound = isinstance(owner, ModuleType | type) or name in getattr(
                owner, "__dict__", ()
            )
            return found if is_unbound else MethodType(found, owner)
        if found is MISSING or hasattr(found, "__get__"):
            raise NotCompilableError(f"reads {name}, which is not a plain attribute")
        return lift(found)

    def _iterate(self, source: Any) -> _Iterator:
        if isinstance(source, _Range):
            iterator = _Iterator(source)
        else:
            iterator = _Iterator(
                _Range(lift(0), lift(len(self._containers.items(source))), lift(1)), source
            )
        self.scope[iterator] = iterator.positions.start
        return iterator

    def _next(self, iterator: _Iterator) -> tuple[Any, Dynamic]:
        """Return an iterator's next item, and whether there was one."""
        position, (rows, scope), positions = self.scope[iterator], self._path, iterator.positions
        is_ascending = self.apply(operator.gt, positions.step, lift(0)).truth()
        below, above = (
            self.apply(test, position, positions.stop) for test in (operator.lt, operator.gt)
        )
        has_more = ops.select(is_ascending, below.truth(), above.truth())
        self._path = Path(rows & has_more, scope)
        scope[iterator] = self.apply(operator.add, position, positions.step)
        # The items are read in each iteration, as the loop may change those of an accumulator.
        item = (
            position
            if iterator.source is None
            else self._containers.item(self._containers.items(iterator.source), position)
        )
        self._path = Path(rows, scope)
        return item, Dynamic.of(has_more)


def _rule_for(function: Callable[..., Any], args: Sequence[Dynamic]) -> Rule:
    if any(map(has_text, args)):
        return text.rule_for(function, len(args))
    if (function, len(args)) not in RULES:
        raise NotCompilableError(f"uses {function.__name__}")
    return RULES[function, len(args)]


def _is_plain_symbol(value: Any) -> bool:
    """Return whether a value is a string, bytes or an enum, whose equality runs no user code."""
    overrides_equality = any(
        isinstance(getattr(type(value), test), FunctionType) for test in ("__eq__", "__ne__")
    )
    return isinstance(value, str | bytes | enum.Enum) and not overrides_equality


def _is_singleton(value: Any) -> bool:
    return isinstance(value, Dynamic) and value.is_constant and value.kind in (NULL, BOOL)


def _is(a: Any, b: Any) -> Op:
    if _is_singleton(a):
        a, b = b, a
    if _is_singleton(b):
        if not isinstance(a, Dynamic):
            return FALSE
        if b.constant is None:
            return a.rows_of(NULL)
        return a.rows_of(BOOL) & (a.truth() if b.constant else ~a.truth())
    if isinstance(a, enum.Enum) and isinstance(b, enum.Enum):
        return TRUE if a is b else FALSE
    raise NotCompilableError("tests identity other than with None")
