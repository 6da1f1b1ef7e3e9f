"""Writes random SQL queries whose results do not depend on any order that SQL leaves open.

Every relation has a number `k`, an integer `x` and a text `s`, so any can stand in for any other.
That and the few scalar expressions mean that most kernels have been compiled for an earlier query.
"""

import itertools

COLUMNS = ("k", "x", "s")
AGGREGATES = ("count(*)", "sum({0}.x)", "max({0}.x)", "count({0}.x)", "count(DISTINCT {0}.x)")
OVER_FRAMES = (
    *AGGREGATES,
    "min({0}.x)",
    "sum(DISTINCT {0}.x)",
    "sum({0}.x) FILTER (WHERE {0}.x > 1)",
)
OVER_FRAMES += ("quantile_disc({0}.x, 0.5)",)
# These may be rounded, or are not integers, so nothing is computed from them.
LAST_OVER_FRAMES = ("avg({0}.x)", "median({0}.x)", "sum({0}.k)", "max({0}.s)", "var_pop({0}.x)")


class Writer:
    """Makes each decision from the next of some numbers. Zero is always the simplest choice."""

    def __init__(self, choices):
        self._choices, self._aliases = iter(choices), itertools.count()
        self.used = 0

    def pick(self, *options):
        self.used += 1
        return options[next(self._choices, 0) % len(options)]

    def sometimes(self, write, one_in=2):
        return write() if self.pick(*[False] * (one_in - 1), True) else ""

    def alias(self):
        return f"t{next(self._aliases)}"

    def query(self):
        """Return a whole query, and whether its rows are in a set order."""
        rows = self.relation(self.pick(1, 1, 2, 2, 3), None, is_last=True)
        order = self.sometimes(self.order_by, 4)
        return (f"SELECT * FROM ({rows}) {order}" if order else rows), bool(order)

    def relation(self, depth, outer, is_last=False):
        """Return a SELECT. Its conditions may read the table `outer` of an enclosing query."""
        if is_last and self.pick(False, False, False, True):
            return self.window(depth - 1, outer, is_last=True)
        kinds = [self.filter, self.join, self.join, self.join, self.group, self.window]
        kinds += (
            self.subquery,
            self.subquery,
            self.set_operation,
            self.first_rows,
            self.special_join,
        )
        return self.pick(*kinds)(depth - 1, outer)

    def table(self, depth, outer):
        """Return an item of FROM, and its alias."""
        alias = self.alias()
        if depth > 0 and self.pick(False, True):
            return f"({self.relation(depth, outer)}) {alias}", alias
        return f"{self.pick('a', 'b', 'a', 'b', 'c')} {alias}", alias

    def condition(self, t):
        return self.pick(f"{t}.x > 1", f"{t}.x > 0", f"{t}.x IS NULL", f"{t}.s = 'p'")

    def link(self, a, b):
        """Return a condition on two tables, which is usually an equality."""
        keys = f"{a}.k = {b}.k", f"{a}.x = {b}.x", f"{a}.s = {b}.s", f"{a}.x = {b}.k"
        return self.pick(*keys, *keys, f"{a}.x < {b}.x", f"{a}.x IS NOT DISTINCT FROM {b}.x")

    def links(self, a, b):
        first = self.link(a, b)
        match self.pick(None, None, None, None, "link", "side", "side", "or"):
            case "link":
                return f"{first} AND {self.link(a, b)}"
            case "side":
                return f"{first} AND {self.condition(self.pick(a, b))}"
            case "or":
                return f"({first} AND {a}.x > 1 OR {first} AND {b}.x > 1)"
        return first

    def where(self, tables, outer, terms=()):
        terms = [*terms, self.sometimes(lambda: self.condition(self.pick(*tables)), 3)]
        if outer and self.pick(True, True, False):
            terms.append(self.link(self.pick(*tables), outer))
        return f" WHERE {' AND '.join(filter(None, terms))}" if any(terms) else ""

    def outputs(self, *tables):
        return ", ".join(f"{self.pick(*tables)}.{name}" for name in COLUMNS)

    def direction(self):
        return self.pick("", "", " DESC", " NULLS FIRST", " DESC NULLS FIRST")

    def order_by(self, t="", names=None):
        names = names or self.pick(*itertools.permutations(COLUMNS))
        return "ORDER BY " + ", ".join(f"{t}{name}{self.direction()}" for name in names)

    def filter(self, depth, outer):
        rows, t = self.table(depth, outer)
        distinct = self.pick("", "", "DISTINCT ")
        return f"SELECT {distinct}{self.outputs(t)} FROM {rows}{self.where([t], outer)}"

    def join(self, depth, outer):
        (rows, first), terms = self.table(depth, outer), []
        tables = [first]
        for _ in range(self.pick(1, 1, 1, 2, 2, 3 - depth)):
            how = self.pick("", "", "LEFT", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI", "CROSS")
            other, t = self.table(depth - 1, outer if how in ("", "CROSS") else None)
            on = self.links(self.pick(*tables), t)
            if how == "CROSS":
                rows, terms = f"{rows} CROSS JOIN {other}", [*terms, on]
            else:
                rows = f"{rows} {how} JOIN {other} ON {on}"
            tables += [t] * (how not in ("SEMI", "ANTI"))
        return f"SELECT {self.outputs(*tables)} FROM {rows}{self.where(tables, outer, terms)}"

    def special_join(self, depth, outer):
        rows, t = self.table(depth, None)
        match self.pick("using", "lateral", "as of", "self"):
            case "using":
                how, (other, u) = self.pick("", "LEFT", "RIGHT", "FULL"), self.table(depth, None)
                return f"SELECT k, {t}.x, {u}.s FROM {rows} {how} JOIN {other} USING (k)"
            case "lateral":
                u, how = self.alias(), self.pick("", "LEFT")
                rows += f" {how} JOIN LATERAL ({self.relation(depth, t)}) {u} ON TRUE"
            case "as of":
                u, how, sign = self.alias(), self.pick("", "LEFT"), self.pick(">=", ">", "<=", "<")
                other = f"(SELECT max(k) AS k, x, s FROM {self.pick('a', 'b')} GROUP BY x, s) {u}"
                rows += f" ASOF {how} JOIN {other} ON {t}.s = {u}.s AND {t}.x {sign} {u}.x"
            case _:
                name, u, shared = self.alias(), self.alias(), self.relation(depth, None)
                rows = f"{name} {t} {self.pick('', 'LEFT')} JOIN {name} {u} ON {self.links(t, u)}"
                return f"WITH {name} AS ({shared}) SELECT {self.outputs(t, u)} FROM {rows}"
        return f"SELECT {self.outputs(t, u)} FROM {rows}{self.where([t, u], outer)}"

    def group(self, depth, outer):
        rows, t = self.table(depth, outer)
        keys = self.pick(["k"], ["s"], ["k", "s"], [])
        k, s = (f"{t}.{name}" if name in keys else f"min({t}.{name})" for name in ("k", "s"))
        x = self.pick(*AGGREGATES).format(t)
        clauses = f" GROUP BY {', '.join(f'{t}.{name}' for name in keys)}" if keys else ""
        clauses += self.sometimes(lambda: f" HAVING {x} > 1", 4)
        if self.pick(False, False, False, True):
            x = self.pick(f"rank() OVER (ORDER BY {x})", f"sum({x}) OVER ()")
        return f"SELECT {k} AS k, {x} AS x, {s} AS s FROM {rows}{self.where([t], outer)}{clauses}"

    def subquery(self, depth, outer):
        rows, t = self.table(depth, outer)
        correlated = self.pick(t, t, None)
        other, u = self.table(depth, correlated)
        source, name = f"FROM {other}{self.where([u], correlated)}", self.pick("x", *COLUMNS)
        value = self.pick(
            *(f"(SELECT {each.format(u)} {source})" for each in AGGREGATES[:3]),
            f"(SELECT {u}.x {source} ORDER BY {u}.x LIMIT 1 OFFSET 1)",
        )
        negation, quantifier = (
            self.pick("", "NOT "),
            self.pick("> ANY", "<= ALL", "<> ANY", "= ALL"),
        )
        test = self.pick(
            f"{negation}EXISTS (SELECT * {source})",
            f"{t}.{name} {negation}IN (SELECT {u}.{name} {source})",
            f"{t}.x {quantifier} (SELECT {u}.x {source})",
            f"{t}.x < {value}",
        )
        x, terms = self.pick(
            (f"{t}.x", [test]),
            (f"{t}.x", [test]),
            (f"{t}.x", [f"({t}.x > 1 OR {test})"]),
            (f"({test})::BIGINT", []),
            (value, []),
        )
        return f"SELECT {t}.k, {x} AS x, {t}.s FROM {rows}{self.where([t], outer, terms)}"

    def set_operation(self, depth, outer):
        left, right = ((self.relation if depth > 0 else self.filter)(depth, outer) for _ in "lr")
        how = self.pick("UNION", "INTERSECT", "EXCEPT") + self.pick(" ALL", "")
        return f"({left}) {how} ({right})"

    def first_rows(self, depth, outer):
        rows, t = self.table(depth, outer)
        on = self.sometimes(lambda: f"DISTINCT ON ({t}.{self.pick(*COLUMNS)}) ")
        limit = self.pick(" LIMIT 3", " LIMIT 1", " LIMIT 2 OFFSET 2", " OFFSET 3", " LIMIT 0", "")
        clauses = f"{self.where([t], outer)} {self.order_by(f'{t}.')}{limit}"
        return f"SELECT {on}{self.outputs(t)} FROM {rows}{clauses}"

    def window(self, depth, outer, is_last=False):
        """Return a SELECT with windows. Only one may tell equal rows apart, by their positions."""
        rows, t = self.table(depth, outer)
        x, qualify = f"{t}.x", ""
        if has_value := self.pick(True, True, False):
            write = self.pick(self.by_keys, self.by_position)
            x = write(t, OVER_FRAMES + LAST_OVER_FRAMES * is_last, is_last)
        if not has_value or self.pick(False, False, True):
            name = "rank" if has_value else self.pick("row_number", "rank", "dense_rank")
            keys = None if name == "row_number" else [self.pick(*COLUMNS)]
            window = f"{self.partition_by(t)} {self.order_by(f'{t}.', keys)}"
            qualify = f" QUALIFY {name}() OVER ({window}) {self.pick('<= 2', '= 1', '< 2', '> 1')}"
        return f"SELECT {t}.k, {x} AS x, {t}.s FROM {rows}{self.where([t], outer)}{qualify}"

    def partition_by(self, t):
        keys = self.pick([], ["s"], ["k"], ["s"], ["k", "s"])
        return f"PARTITION BY {', '.join(f'{t}.{name}' for name in keys)}" if keys else ""

    def aggregate(self, t, aggregates):
        return self.pick(*aggregates).format(t)

    def by_keys(self, t, aggregates, is_last):
        """Return a call whose value is the same for rows that tie."""
        keys = self.pick(["x"], ["k"], ["s"], ["s", "x"], [])
        window = f"{self.partition_by(t)} {self.order_by(f'{t}.', keys) if keys else ''}"
        if self.pick(False, False, True):
            name = self.pick("rank", "dense_rank", *["percent_rank", "cume_dist"] * is_last)
            return f"{name}() OVER ({window})"
        units = ["GROUPS"] * bool(keys) + ["RANGE"] * 2 * (keys in (["x"], ["k"]))
        frame = self.frame(self.pick(*units)) if units and self.pick(False, True, True) else ""
        return f"{self.aggregate(t, aggregates)} OVER ({window}{frame})"

    def by_position(self, t, aggregates, is_last):
        window = f"{self.partition_by(t)} {self.order_by(f'{t}.')}"
        nulls, name = self.pick("", " IGNORE NULLS"), self.pick("x", *["s"] * is_last)
        match self.pick("rank", "offset", "value", "aggregate", "aggregate"):
            case "rank":
                return f"{self.pick('row_number()', 'ntile(3)', 'ntile(5)')} OVER ({window})"
            case "offset":
                options = self.pick("", ", 2", ", -1", ", 0", *[", 1, 7"] * (name == "x"))
                return f"{self.pick('lag', 'lead')}({t}.{name}{options}{nulls}) OVER ({window})"
            case "value":
                call = self.pick("first_value({}{})", "last_value({}{})", "nth_value({}, 2{})")
                call = call.format(f"{t}.{name}", nulls)
            case _:
                call = self.aggregate(t, (*aggregates, *["string_agg({0}.s, '')"] * is_last))
        return f"{call} OVER ({window}{self.frame('ROWS')})"

    def frame(self, unit):
        sides = sorted(self.pick(1, 0, 1, 2, 3, 3, 4) for _ in "se")
        ends = [
            self.end(side, is_unbounded=side in (0, 4) and (side == 0) == is_start)
            for side, is_start in zip(sides, (True, False), strict=True)
        ]
        return f" {unit} BETWEEN {ends[0]} AND {ends[1]}"

    def end(self, side, is_unbounded):
        if side == 2:
            return "CURRENT ROW"
        offset = "UNBOUNDED" if is_unbounded else self.pick(1, 2, 0, 4)
        return f"{offset} {'PRECEDING' if side < 2 else 'FOLLOWING'}"
