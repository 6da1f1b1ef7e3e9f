"""Extends the fuzzer's entries for numbers, conditions and casts to decimals."""

import operator
from decimal import Decimal

from tests.functions import decimal_oracle as exact
from tests.functions import oracle
from tests.functions.oracle import FAILED, FLOATS, INTEGERS, strict
from tests.fuzz import decimals, trees, values
from tests.fuzz.entries import arithmetic, conditions, elementary, typed_sql  # noqa: F401
from tests.fuzz.entries.registry import ENTRIES
from turbine import functions as fn

EXTENDED = []  # the names of the functions that take or give decimals


def extend(names, *kinds):
    """Add a way to make some functions' calls: always for a decimal, and at times for `kinds`."""

    def extended(entry, make):
        def either(g, name, kind):
            is_exact = kind == "decimal" or (kind in kinds and g.draw.random() < g.decimal_share)
            return (make if is_exact else entry.make)(g, name, kind)

        added = tuple(kind for kind in kinds if kind not in entry.kinds)
        return entry._replace(make=either, kinds=entry.kinds + added)

    def register(make):
        for name in names.split() if isinstance(names, str) else names:
            ENTRIES[name] = extended(ENTRIES[name], make)
            EXTENDED.append(name)

    return register


def _pair(g):
    """Return a decimal and another, an integer or a literal, in either order."""
    a, draw = g.arg("decimal"), g.draw
    if draw.random() < 0.7:
        b = g.arg("decimal") if draw.random() < 0.75 else g.column("integer")
    else:
        usual = [value for value in a.values if isinstance(value, Decimal)] or [Decimal("0.5")]
        others = decimals.maker(draw, draw.choice(decimals.TYPES))(), values.number(draw, "i64")
        value = draw.choice([draw.choice(usual), *others])
        b = trees.Tree(value, exact.literal_type(value), [value] * g.rows)
    return draw.sample([a, b], 2)


def _if_exact(sql, a, b):
    """Return SQL only if DuckDB has a common type that rounds nothing."""
    (p, s), (q, t) = exact.digits(a.dtype), exact.digits(b.dtype)
    return sql if max(p - s, q - t) + max(s, t) <= 38 else None


ARITHMETIC = {
    "add": (operator.add, "{0} + {1}"),
    "subtract": (operator.sub, "{0} - {1}"),
    "remainder": (lambda a, b: a % b if b else FAILED, "{0} % {1}"),
    "modulo": (lambda a, b: a - b * exact.floor_divide(a, b) if b else FAILED, None),
    "floor_divide": (exact.floor_divide, None),
    "min2": (min, "least({0}, {1})"),
    "max2": (max, "greatest({0}, {1})"),
}


@extend(ARITHMETIC, "decimal")
def _(g, name, kind):
    (function, sql), (a, b) = ARITHMETIC[name], _pair(g)
    dtype = common = exact.common(a.dtype, b.dtype, extra=name in ("add", "subtract"))
    if name == "floor_divide":
        dtype = exact.named(exact.digits(common)[0], 0)
    function = exact.promoted(function, common, dtype)
    return g.apply(name, dtype, function, [a, b], sql=_if_exact(sql, a, b))


@extend("multiply", "decimal")
def _(g, name, kind):
    a, b = _pair(g)
    if exact.digits(a.dtype)[1] + exact.digits(b.dtype)[1] > 38:
        a, b = g.arg("decimal"), g.column("integer")
    dtype = exact.product_type(a.dtype, b.dtype)
    product = strict(lambda x, y: exact.fit(exact.EXACT.multiply(x, y), dtype))
    return g.apply(name, dtype, product, [a, b], sql="{0} * {1}")


@extend("divide divide_or_null divide_or_zero", "number")
def _(g, name, kind):
    at_zero = {"divide": FAILED, "divide_or_null": None, "divide_or_zero": 0.0}[name]
    quotient = strict(lambda x, y: float(x) / float(y) if y else at_zero)
    return g.apply(name, "f64", quotient, _pair(g))


@extend("negate abs", "decimal")
def _(g, name, kind):
    (function, sql), a = arithmetic.UNARY[name], g.arg(kind)
    return g.apply(name, a.dtype, exact.promoted(function, a.dtype), [a], sql=sql.removeprefix("0"))


@extend("sign", "number")
def _(g, name, kind):
    sign = strict(lambda x: (x > 0) - (x < 0))
    return g.apply(name, "i8", sign, [g.arg("decimal")], sql="sign({0})")


@extend("round trunc floor ceil", "decimal")
def _(g, name, kind):
    a, rounding = g.arg(kind), g.draw.choice(["even", "away"]) if name == "round" else name
    precision, scale = exact.digits(a.dtype)
    options = [g.draw.choice([0, 1, 2, -1, scale - 1, scale - precision, -40, 40])]
    options = options if name in ("round", "trunc") else []
    places, named = sum(options), {"ties": rounding} if name == "round" else {}
    dtype = exact.named(precision, max(0, min(scale, places)))
    function = strict(lambda x: exact.fit(exact.rounded(x, places, rounding), dtype))
    sql = f"{'round_even' if rounding == 'even' else name}({{0}}{f', {places}' * len(options)})"
    return g.apply(name, dtype, function, [a], *options, sql=sql, **named)


@extend("clip", "decimal")
def _(g, name, kind):
    a = g.arg(kind)
    clip = strict(lambda x, low, high: min(max(x, low), high))
    return g.apply(name, a.dtype, clip, [a, g.column(a.dtype), g.column(a.dtype)])


@extend(conditions.COMPARISONS, "bool")
def _(g, name, kind):
    test, symbol = conditions.COMPARISONS[name]
    if g.draw.random() < 0.15:
        both = [g.arg("decimal"), g.column("f64")]
        return g.apply(name, kind, strict(lambda x, y: test(float(x), y)), both)
    a, b = _pair(g)
    return g.apply(name, kind, strict(test), [a, b], sql=_if_exact(f"{{0}} {symbol} {{1}}", a, b))


@extend("between", "bool")
def _(g, name, kind):
    test = strict(lambda x, low, high: low <= x <= high)
    return g.apply(name, kind, test, [g.arg("decimal"), g.column("decimal"), g.column("integer")])


@extend("is_in", "bool")
def _(g, name, kind):
    a = g.arg("decimal")
    known = [value for value in a.values if isinstance(value, Decimal)]
    members = g.draw.sample(known, min(len(known), g.draw.choice([1, 3, 40])))
    members += [0, Decimal("2.5"), Decimal("1e-50"), 10**39] + [None] * (g.draw.random() < 0.2)
    test = strict(lambda x: x in members or (None if None in members else False))
    return g.apply(name, kind, test, [a], members)


@extend("when coalesce if_null", "decimal")
def _(g, name, kind):
    a, b = _pair(g)
    dtype = exact.common(a.dtype, b.dtype)
    held = strict(lambda x: exact.fit(x, dtype))
    if name != "when":
        sql = _if_exact("coalesce({0}, {1})", a, b)
        return g.apply(name, dtype, lambda x, y: held(oracle.coalesce(x, y)), [a, b], sql=sql)

    def build(condition, x, y):
        return fn.when(condition).then(x).otherwise(y)

    args = [g.arg("bool"), a, b]
    return g.apply(name, dtype, lambda *row: held(oracle.when(*row)), args, build=build)


@extend("null_if", "decimal")
def _(g, name, kind):
    a = g.arg(kind)
    return g.apply(name, a.dtype, oracle.null_if, [a, g.column(kind)])


@extend("try_", "decimal")
def _(g, name, kind):
    a = g.arg(kind)
    return g.apply(name, a.dtype, lambda x: None if x is FAILED else x, [a])


@extend("cast cast_or_null cast_or_default", "decimal", "number", "str", "bool")
def _(g, name, kind):
    draw = g.draw
    targets = {"decimal": decimals.TYPES, "number": INTEGERS + FLOATS * 4}.get(kind, [kind])
    dtype = draw.choice(targets)
    if kind == "decimal" and draw.random() < 0.3:
        numeral = draw.choice([values.numeral, decimals.numeral])
        a = g.given(numeral.__module__, "str", lambda: numeral(draw))
    elif kind == "decimal" and draw.random() < 0.2:  # these are often ties
        short = draw.choice(FLOATS)
        a = g.given(short, short, lambda: oracle.fit(draw.randint(-9999, 9999) / 200, short))
    else:
        a = g.arg("decimal", "decimal", "number", "bool") if kind == "decimal" else g.arg("decimal")

    def convert(value):
        return exact.cast(value, dtype, a.dtype)

    is_alike = kind == "decimal" and a.dtype not in (*FLOATS, "str")
    sql = f"{{0}}::{dtype}" if is_alike else None
    return conditions.apply_cast(g, name, a, dtype, convert, sql)


@extend("sql_cast", "number")
def _(g, name, kind):
    convert = strict(lambda x: oracle.fit(int(exact.rounded(x, 0, "away")), "i64"))
    return g.apply(name, "i64", convert, [g.arg("decimal")], "i64", False, sql="{0}::BIGINT")
