"""Translates sqlglot's syntax trees into expressions."""

import decimal
import functools
import operator
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import pyarrow as pa
from sqlglot import exp

from turbine import dtypes
from turbine import functions as fn
from turbine.aggregates import Aggregate
from turbine.arrow import lists
from turbine.errors import ExpressionError
from turbine.expr import Expr
from turbine.expr.node import column
from turbine.functions.times import parsing
from turbine.sql import aggregates, calls, constants, in_lists, nested, precedence, syntax, typed
from turbine.sql.constants import EXACT, Term, expression, is_exact
from turbine.sql.intervals import Interval
from turbine.sql.syntax import require_only

_RESOLVED = "turbine"  # the key in a node's `meta` under which `resolve` stores its term


def parse(text: str) -> Expr:
    with syntax.raised_recursion_limit():
        tree = syntax.read(text)
        body = tree.this if isinstance(tree, exp.Alias) else tree
        result = _expr(body)
    return result.alias(tree.alias) if isinstance(tree, exp.Alias) else result


def aggregate(
    node: exp.Expression,
    user_aggregate: Callable[[exp.Anonymous], Aggregate | None] = lambda _: None,
) -> Aggregate | None:
    """Translate a call of an aggregate, or return None if the node is something else.

    `user_aggregate` does the same for the aggregates that users have defined.
    """
    if isinstance(node, exp.Filter):
        inner = aggregate(node.this, user_aggregate)
        return inner and inner.filtered(_expr(node.expression.this).node)
    if isinstance(node, exp.Anonymous) and (own := user_aggregate(node)):
        return own
    call = node.this if isinstance(node, exp.WithinGroup) else node
    if not isinstance(call, exp.Anonymous) or call.name.lower() not in aggregates.NAMES:
        return None
    name, args, order_by = call.name.lower(), list(call.expressions), []
    if call is not node:
        return aggregates.call_within_group(
            name, list(map(translate, args)), _sort_keys(node.expression)
        )
    if args and isinstance(args[-1], exp.Order):
        order_by, args[-1] = _sort_keys(args[-1]), args[-1].this
    distinct = len(args) == 1 and isinstance(args[0], exp.Distinct)
    if distinct:
        args = require_only(args[0], ["expressions"]).expressions
    elif name == "count" and len(args) == 1 and isinstance(args[0], exp.Star):
        require_only(args[0], ())
        args = []
    return aggregates.call(name, list(map(translate, args)), distinct=distinct, order_by=order_by)


def _sort_keys(order: exp.Expression) -> list[Expr]:
    """Translate the ORDER BY of an aggregate to keys whose nulls come last."""
    keys = []
    for ordered in require_only(order, ("this", "expressions")).expressions:
        term = translate(require_only(ordered, ("this", "desc", "nulls_first")).this)
        if not isinstance(term, Expr):
            raise ExpressionError(f"ORDER BY {syntax.text_of(ordered)} sorts by a constant")
        if ordered.args.get("nulls_first"):
            keys.append(fn.is_not_null(term))
        keys.append(term.desc() if ordered.args.get("desc") else term)
    return keys


def _aggregate(node: exp.Expression) -> Term:
    if (value := aggregate(node)) is None:
        raise syntax.unsupported(node)
    return value


def resolve(node: exp.Expression, term: Term) -> None:
    """Record what a column or a call means, which only the enclosing query can know."""
    node.meta[_RESOLVED] = term


def translate(node: exp.Expression) -> Term:
    # A long chain such as a + b + c + ... is a left-deep tree, so walk it without recursion.
    """Translate a syntax tree to an expression, or to a constant if it can be folded."""
    chain = []
    while type(node) in _OPERATORS and _RESOLVED not in node.meta:
        chain.append(require_only(node, ("this", "expression", "safe")))
        node = node.this
    handler, *parts = _HANDLERS.get(type(node), (None,))
    if handler is None and _RESOLVED not in node.meta:
        raise syntax.unsupported(node)
    term: Term = (
        node.meta[_RESOLVED] if _RESOLVED in node.meta else handler(require_only(node, parts))
    )
    for link in reversed(chain):
        if type(link) in _COMPARISONS and (quantifier := nested.quantifier(link.expression)):
            test = functools.partial(_OPERATORS[type(link)], term)
            term = nested.quantified(test, translate(quantifier[0]), is_all=quantifier[1])
        else:
            term = _OPERATORS[type(link)](term, translate(link.expression))
    return term


def _expr(node: exp.Expression) -> Expr:
    return expression(translate(node))


def _of_expressions(combine: Callable[[Expr, Expr], Term]) -> Callable[[Term, Term], Term]:
    """Return an operator that converts its two terms to expressions, and then combines them."""
    return lambda a, b: combine(expression(a), expression(b))


def _folding(combine: Callable[[Any, Any], Any]) -> Callable[[Term, Term], Term]:
    """Return an operator that folds exact constants, and otherwise builds an expression."""

    def apply(a: Term, b: Term) -> Term:
        if not (is_exact(a) and is_exact(b)):
            return _of_expressions(combine)(a, b)
        with decimal.localcontext(EXACT):
            exact: Term = combine(a, b)
        return exact

    return apply


def _add(a: Term, b: Term) -> Term:
    if isinstance(a, Interval):
        a, b = b, a
    if isinstance(b, Interval):
        return calls.time_arithmetic.add_interval(a, b)
    return _folding(operator.add)(a, b)


def _subtract(a: Term, b: Term) -> Term:
    return _add(a, -b) if isinstance(b, Interval) else _folding(operator.sub)(a, b)


def _remainder(a: Any, b: Any) -> Term:
    if is_exact(a) and is_exact(b) and Decimal in (type(a), type(b)) and b:
        return EXACT.remainder(a, b)
    return fn.remainder(expression(a), expression(b))


def _not_distinct(a: Expr, b: Expr) -> Expr:
    """Translate IS NOT DISTINCT FROM."""
    return fn.if_null(a == b, fn.is_null(a) & fn.is_null(b))


_OPERATORS: dict[type[exp.Expression], Callable[[Term, Term], Term]] = {
    exp.Add: _add,
    exp.Sub: _subtract,
    exp.Mul: _folding(operator.mul),
    exp.Div: _of_expressions(operator.truediv),
    exp.IntDiv: calls.numbers.divide,
    exp.Mod: _remainder,
    exp.Pow: calls.numbers.pow_,
    exp.EQ: _of_expressions(operator.eq),
    exp.NEQ: _of_expressions(operator.ne),
    exp.LT: _of_expressions(operator.lt),
    exp.LTE: _of_expressions(operator.le),
    exp.GT: _of_expressions(operator.gt),
    exp.GTE: _of_expressions(operator.ge),
    exp.NullSafeEQ: _of_expressions(_not_distinct),
    exp.NullSafeNEQ: _of_expressions(lambda a, b: ~_not_distinct(a, b)),
    exp.And: calls.bits.logical(operator.and_),
    exp.Or: calls.bits.logical(operator.or_),
    exp.BitwiseAnd: calls.bits.and_,
    exp.BitwiseOr: calls.bits.or_,
    exp.BitwiseLeftShift: calls.bits.shift_left,
    exp.BitwiseRightShift: calls.bits.shift_right,
    **nested.OPERATORS,
    exp.DPipe: calls.text.concat_operator,
    exp.StartsWith: lambda a, b: calls.call("starts_with", [a, b], {}),
    exp.RegexpLike: lambda a, b: calls.call("regex_match", [a, b], {}),
    exp.JSONExtract: lambda a, b: calls.call("json_extract", [a, b], {}),
    exp.JSONExtractScalar: lambda a, b: calls.call("json_extract_string", [a, b], {}),
    exp.RegexpFullMatch: calls.patterns.regexp_full_match,
    exp.Glob: calls.patterns.glob,
}


_COMPARISONS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE)


def _literal(node: exp.Literal) -> Term:
    return node.name if node.is_string else constants.number(node.name)


def _column(node: exp.Column) -> Term:
    if not isinstance(node.this, exp.Identifier):
        raise syntax.unsupported(node)
    name, *fields = (part.name for part in node.parts)
    return functools.reduce(fn.field, fields, Expr(column(name, any_case=True)))


def _dot(node: exp.Dot) -> Term:
    if not isinstance(node.expression, exp.Identifier):
        raise syntax.unsupported(node)
    return fn.field(_expr(node.this), node.expression.name)


def _negate(node: exp.Neg) -> Term:
    term = translate(node.this)
    if isinstance(term, Decimal):
        return EXACT.minus(term)
    if isinstance(term, Interval | int | float) and not isinstance(term, bool):
        return -term
    return -expression(term)


def _negated(node: exp.Expression, test: Expr) -> Expr:
    """Negate a test if its node has NOT, as in IS NOT or NOT LIKE."""
    return ~test if node.args.get("negate") else test


def _is(node: exp.Is) -> Term:
    subject, other = _expr(node.this), translate(node.expression)
    if other is None:
        return _negated(node, fn.is_null(subject))
    if not isinstance(other, bool):
        raise syntax.unsupported(node)
    return _negated(node, fn.if_null(subject == other, False))


def _in(node: exp.In) -> Term:
    if node.args.get("field"):
        return nested.is_in_list(node, translate, _is_among)
    if (in_bulk := in_lists.constants_of(node.expressions)) is not None:
        return fn.is_in(_expr(node.this), in_bulk)
    return _is_among(_expr(node.this), [translate(member) for member in node.expressions])


def _is_among(subject: Expr, members: list[Term]) -> Expr:
    members = [expression(each) if isinstance(each, Interval | list) else each for each in members]
    tests = [subject == member for member in members if isinstance(member, Expr)]
    listed: list[Any] = [expression(member) for member in members if not isinstance(member, Expr)]
    if listed or not tests:
        tests.append(fn.is_in(subject, listed))
    return functools.reduce(operator.or_, tests)


def _between(node: exp.Between) -> Term:
    subject = _expr(node.this)
    return (subject >= _expr(node.args["low"])) & (subject <= _expr(node.args["high"]))


def _like(node: exp.Expression, escape: Term = "") -> Term:
    if not isinstance(node, exp.Like | exp.ILike):
        raise syntax.unsupported(node)
    subject, pattern = translate(node.this), translate(node.expression)
    return _negated(
        node, calls.patterns.like(subject, pattern, escape, any_case=isinstance(node, exp.ILike))
    )


def _branches(branches: list[exp.If], default: exp.Expression | None, subject: Expr | None) -> Term:
    """Translate the branches of CASE or IF. `subject` is the `x` of `CASE x WHEN ...`."""
    result: Any = fn
    for branch in branches:
        test = _expr(branch.this) if subject is None else subject == _expr(branch.this)
        result = result.when(test).then(_expr(branch.args["true"]))
    whole: Expr = result if default is None else result.otherwise(_expr(default))
    return whole


def _case(node: exp.Case) -> Term:
    if not node.args.get("ifs"):
        raise ExpressionError("CASE needs a WHEN")
    return _branches(node.args["ifs"], node.args.get("default"), node.this and _expr(node.this))


_TYPES = {
    **dict(zip(("TINYINT", "SMALLINT", "INT", "BIGINT"), dtypes.SIGNED.values(), strict=True)),
    **dict(
        zip(("UTINYINT", "USMALLINT", "UINT", "UBIGINT"), dtypes.UNSIGNED.values(), strict=True)
    ),
    "FLOAT": dtypes.F32,
    "DOUBLE": dtypes.F64,
    "BOOLEAN": dtypes.BOOL,
    "DATE": dtypes.DATE,
    "JSON": dtypes.JSON,
    "UUID": dtypes.UUID,
    **dict.fromkeys(("TEXT", "VARCHAR", "CHAR"), dtypes.STR),
    **dict.fromkeys(("VARBINARY", "BINARY", "BLOB"), dtypes.BINARY),
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMPNTZ", "DATETIME"), pa.timestamp("us")),
    **{f"TIMESTAMP_{unit.upper()}": pa.timestamp(unit) for unit in ("s", "ms", "ns")},
    "TIME": dtypes.TIME_US,
    "TIME_NS": pa.time64("ns"),
    "INTERVAL": dtypes.INTERVAL,
    "TIMESTAMPTZ": pa.timestamp("us", "UTC"),
}


def _type_of(target: exp.DataType) -> dtypes.DType:
    if target.this.name == "USERDEFINED":
        dtype = dtypes.resolve(str(target.args["kind"]))
    elif target.this.name == "DECIMAL":
        digits = ",".join(part.name for part in target.expressions) or "18,3"  # DuckDB's default
        dtype = dtypes.resolve(f"decimal({digits})")
    elif target.this.name in _TYPES and not target.expressions:
        dtype = _TYPES[target.this.name]
    elif (dtype := nested.container_type(target, _type_of)) is None:
        raise ExpressionError(f"cannot cast to {target.sql('duckdb')}")
    return dtype


def _cast(node: exp.Cast) -> Term:
    return _cast_term(translate(node.this), _type_of(node.to), isinstance(node, exp.TryCast))


def _cast_term(term: Term, dtype: dtypes.DType, forgiving: bool) -> Term:
    if isinstance(term, list) and lists.is_list(dtype) and not dtypes.is_float(dtype.value_type):
        # A list of numbers such as 1.005 would hold floats, which have lost their digits.
        term = [_cast_term(item, dtype.value_type, forgiving) for item in term]
    elif isinstance(term, Decimal) and dtypes.is_integer(dtype):
        term = int(EXACT.to_integral_value(term))
    elif isinstance(term, Decimal) and dtype == dtypes.STR:
        term = f"{term:f}"
    elif isinstance(term, str) and dtype in (dtypes.DATE, pa.timestamp("us")):
        # Keep it a constant, so that an interval can be folded into it.
        time = parsing.read_iso(term)
        if time is not None:
            return time.date() if dtype == dtypes.DATE else time
    return typed.sql_cast(expression(term), dtype, forgiving)


def _call(node: exp.Anonymous) -> Term:
    if node.name.lower() in aggregates.NAMES:
        return _aggregate(node)
    if node.name.lower() in calls.nested.WITH_FIELDS:
        return nested.call_with_fields(node, translate)
    return calls.call(node.name.lower(), *arguments(node))


def arguments(node: exp.Anonymous) -> tuple[list[Term], dict[str, Term]]:
    """Translate a call's arguments, and return the positional ones and the named ones."""
    args, named = [], {}
    for arg in node.expressions:
        if isinstance(arg, exp.PropertyEQ | exp.Kwarg):
            named[arg.this.name.lower()] = translate(arg.expression)
        else:
            args.append(translate(arg))
    return args, named


def _with_keywords(name: str, *keys: str) -> tuple[Any, ...]:
    """Return the handler of a call that has its own syntax, whose arguments are these parts."""

    def handle(node: exp.Expression) -> Term:
        return calls.call(name, [translate(part) for part in map(node.args.get, keys) if part], {})

    return handle, *keys


def _trim(node: exp.Trim) -> Term:
    name = {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(node.args.get("position") or "", "trim")
    return calls.call(name, [translate(part) for part in (node.this, node.expression) if part], {})


def _interval(node: exp.Interval) -> Term:
    unit = node.args.get("unit")
    if isinstance(unit, exp.IntervalSpan):
        raise syntax.unsupported(unit)
    # In DAY (3), which parses as a call, the number only bounds the digits.
    name = unit.name if unit else ""
    keeps_fraction = bool(node.args.get("fraction_in_string"))
    return calls.time_arithmetic.interval(translate(node.this), name, keeps_fraction=keeps_fraction)


# For each kind of node: its translator, and then the parts of the node that it handles.
_HANDLERS: dict[type[exp.Expression], tuple[Any, ...]] = {
    exp.Literal: (_literal, "this", "is_string"),
    exp.ByteString: (lambda node: node.name, "this"),  # E'...'
    exp.Boolean: (lambda node: node.this, "this"),
    exp.Null: (lambda node: None,),
    exp.Interval: (_interval, "this", "unit", "fraction_in_string"),
    exp.AtTimeZone: (
        lambda node: calls.time_parts.timezone(translate(node.args["zone"]), translate(node.this)),
        "this",
        "zone",
    ),
    exp.CurrentTimestamp: (lambda node: fn.now(),),
    exp.CurrentDate: (lambda node: calls.times.today(),),
    exp.Localtimestamp: (lambda node: calls.times.localtimestamp(),),
    exp.Column: (_column, "this", "table", "db", "catalog"),
    exp.Dot: (_dot, "this", "expression"),
    **nested.handlers(translate),
    exp.Paren: (lambda node: translate(node.this), "this"),
    exp.Neg: (_negate, "this"),
    exp.Not: (lambda node: calls.bits.logical(operator.invert)(translate(node.this)), "this"),
    exp.BitwiseNot: (lambda node: calls.bits.not_(translate(node.this)), "this"),
    exp.Abs: (lambda node: calls.call("abs", [translate(precedence.of_abs(node))], {}), "this"),
    exp.Is: (_is, "this", "expression", "negate"),
    exp.In: (_in, "this", "expressions", "field"),
    exp.Between: (_between, "this", "low", "high"),
    exp.Like: (_like, "this", "expression", "negate"),
    exp.ILike: (_like, "this", "expression", "negate"),
    exp.Escape: (lambda node: _like(node.this, translate(node.expression)), "this", "expression"),
    exp.Case: (_case, "this", "ifs", "default"),
    exp.If: (lambda node: _branches([node], node.args.get("false"), None), "this", "true", "false"),
    exp.Cast: (_cast, "this", "to"),
    exp.TryCast: (_cast, "this", "to", "safe", "requires_string"),
    exp.Filter: (_aggregate, "this", "expression"),
    exp.WithinGroup: (_aggregate, "this", "expression"),
    exp.Anonymous: (_call, "this", "expressions"),
    exp.DayOfWeek: (
        lambda node: calls.call("weekday", [translate(node.this)], {}),
        "this",
        "zero_based",
    ),
    exp.Substring: _with_keywords("substring", "this", "start", "length"),
    exp.StrPosition: _with_keywords("strpos", "this", "substr"),
    exp.Overlay: _with_keywords("overlay", "this", "expression", "from_", "for_"),
    exp.Trim: (_trim, "this", "expression", "position"),
    exp.Extract: (
        lambda node: calls.time_parts.date_part(node.name, _expr(node.expression)),
        "this",
        "expression",
    ),
}
