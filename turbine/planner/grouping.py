"""The definition of an aggregation, apart from any schema, and the types that its state holds."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from turbine import dtypes
from turbine.aggregates import Aggregate, words
from turbine.aggregates.definitions import PartialCall
from turbine.arrow import arrays, lists
from turbine.dtypes import NULL, DType
from turbine.errors import ExpressionError
from turbine.expr.node import Node
from turbine.expr.printer import to_python
from turbine.forking import cached_property
from turbine.functions.types.categories import ADVICE, Categories
from turbine.functions.types.promotion import promote
from turbine.ir.folds import Slot
from turbine.planner.columns import References
from turbine.planner.fingerprints import differs_in_storage, digest, fingerprints_of
from turbine.udfs.aggregate import Hosted

MAX_KEYS = 63  # each key has a bit in one extra word; see `has_escapes`


class InputId(NamedTuple):
    """Identifies a key, or an argument of a partial call."""

    call: int | None  # the number of the call, or None for a key
    position: int


class StateTypes(NamedTuple):
    """The types of the keys and of each partial call's arguments, over all the batches so far."""

    keys: tuple[DType, ...]
    args: tuple[tuple[DType, ...], ...]
    # The inputs that have ordered categories. If a partial orders by one, state holds its rank.
    categories: tuple[tuple[InputId, Categories], ...] = ()
    # The inputs that have `json` in them, with types that say where. State holds it as text.
    json: tuple[tuple[InputId, DType], ...] = ()

    def of(self, input_id: InputId) -> DType:
        types = self.keys if input_id.call is None else self.args[input_id.call]
        return types[input_id.position]

    def with_json(self, input_id: InputId) -> DType:
        return dict(self.json).get(input_id, self.of(input_id))

    def flat(self) -> list[DType]:
        return [*self.keys, *(dtype for args in self.args for dtype in args)]


class Grouping:
    """The keys, the aggregates and the filter of an aggregator, and the partial calls they make.

    A *partial call* applies a mergeable piece of state, such as a count or a total, to some
    arguments. `partial_calls` has each distinct call once, and `uses` maps each aggregate's name to
    the positions of its calls in that list.

    The `fingerprint` is the same in every process, and tells whether stored state belongs here.
    """

    def __init__(
        self, keys: Mapping[str, Node], values: Mapping[str, Aggregate], where: Node | None
    ) -> None:
        if clashes := keys.keys() & values.keys():
            name = min(clashes)
            raise ExpressionError(f"a key and an aggregate are both named {name!r}; rename one")
        if len(keys) > MAX_KEYS:
            raise ExpressionError(f"there are {len(keys)} keys, and the limit is {MAX_KEYS}")
        self.keys, self.values, self.where = keys, values, where
        calls_by_name = {name: value.partial_calls() for name, value in sorted(values.items())}
        roots = [where, *keys.values()]
        roots += (node for value in values.values() for node in value.nodes)
        # A partial may also read derived expressions, such as the logarithm of an argument.
        for calls in calls_by_name.values():
            roots += (node for call in calls for node in (*call.args, call.where))
        self.references = References([node for node in dict.fromkeys(roots) if node is not None])

        # Aggregates share a call when they apply one partial to expressions that are written alike.
        fingerprints = fingerprints_of(self.references.nodes)
        unique: dict[tuple[object, object], tuple[int, PartialCall]] = {}
        self.uses: dict[str, list[int]] = {name: [] for name in values}
        for name, calls in calls_by_name.items():
            for call in calls:
                identity = _fingerprint_of(call, fingerprints), call.partial
                number, _ = unique.setdefault(identity, (len(unique), call))
                self.uses[name].append(number)
        self.partial_calls = [call for _, call in unique.values()]

        self._exact = self._digest(fingerprints)
        partials = enumerate(call.partial for call in self.partial_calls)
        self.udafs = {number: each for number, each in partials if isinstance(each, Hosted)}
        self.functions = [*self.references.functions, *(u.function for u in self.udafs.values())]
        self._identity = (self._exact, self.references.columns, repr(values), self.functions)
        self.null_types = self.unflatten([NULL] * len(list(self._input_nodes())))

    @cached_property
    def fingerprint(self) -> str:
        """The digest that stored state has, which ignores calls that change only edge cases."""
        if not any(map(differs_in_storage, self.references.nodes)):
            return self._exact
        return self._digest(fingerprints_of(self.references.nodes, for_storage=True))

    def _digest(self, fingerprints: Mapping[Node | None, str]) -> str:
        keys = [(name, fingerprints[node]) for name, node in self.keys.items()]
        calls = [_fingerprint_of(call, fingerprints) for call in self.partial_calls]
        return digest(keys, fingerprints[self.where], calls)

    def __hash__(self) -> int:
        return hash(self._exact)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Grouping) and self._identity == other._identity

    def require(self, method: str, use: str) -> None:
        """Raise if a user's aggregate lacks a method that some use of it needs."""
        for udaf in self.udafs.values():
            udaf.function.require(method, use)

    def _input_nodes(self) -> Iterator[Node]:
        yield from self.keys.values()
        yield from (node for call in self.partial_calls for node in call.args)

    def unflatten(self, types: list[DType]) -> StateTypes:
        """Return the `StateTypes` whose `flat()` is this list."""
        rest = iter(types)
        keys = tuple(next(rest) for _ in self.keys)
        return StateTypes(
            keys, tuple(tuple(next(rest) for _ in call.args) for call in self.partial_calls)
        )

    def widest(self, old: StateTypes, new: StateTypes) -> StateTypes:
        """Return the types that can hold the values of both, or raise if there are none."""
        categories, widened = self._common_categories(old, new), []
        for node, a, b in zip(self._input_nodes(), old.flat(), new.flat(), strict=True):
            widened.append(promote(a, b))
            if widened[-1] is None:
                raise ExpressionError(
                    f"{to_python(node, longest=200)} was {dtypes.name(a)} and is now "
                    f"{dtypes.name(b)}; cast it to one type"
                )
        # As floats, two decimals could become one key, and a set could not find them again.
        compared = [*zip(self.keys.values(), old.keys, new.keys, strict=True)]
        for call, before, now in zip(self.partial_calls, old.args, new.args, strict=True):
            if call.partial.keeps_values_apart:
                compared += zip(call.args, before, now, strict=True)
        for node, a, b in compared:
            if any(map(dtypes.is_decimal, (a, b))) and any(map(dtypes.is_float, (a, b))):
                raise ExpressionError(
                    f"{to_python(node, longest=200)} has been both a decimal and a float; "
                    "cast it to one type"
                )
        widest = self.unflatten(widened)
        return widest._replace(categories=categories, json=tuple(_common_json(widest, old, new)))

    def holds_ranks(self, input_id: InputId) -> bool:
        """Return whether the state holds an input as ranks, if it has ordered categories."""
        call = None if input_id.call is None else self.partial_calls[input_id.call]
        return call is not None and input_id.position in call.partial.ordering_args

    def _common_categories(
        self, old: StateTypes, new: StateTypes
    ) -> tuple[tuple[InputId, Categories], ...]:
        """Merge the categories. A key or a result that has also had plain values loses them."""
        before, now = dict(old.categories), dict(new.categories)
        common = before | now
        for each in list(common):
            has_ranks, other = self.holds_ranks(each), new if each in before else old
            if each in before and each in now:
                common[each] = before[each].merged(now[each], may_grow=not has_ranks)
            elif other.of(each) != NULL and not has_ranks:
                del common[each]
            elif other.of(each) != NULL:
                node = self.partial_calls[each.call or 0].args[each.position]
                raise ExpressionError(
                    f"{to_python(node, longest=200)} has had both ordered categories and plain "
                    f"values, which have no common order; {ADVICE}"
                )
        return tuple(common.items())

    def slots(self, types: StateTypes) -> dict[str, Slot]:
        """Return all the slots of a group, by their `column_name`."""
        return {
            column_name(number, name): slot
            for number, (call, args) in enumerate(zip(self.partial_calls, types.args, strict=True))
            for name, slot in call.partial.slots(args).items()
        }


def _common_json(widest: StateTypes, *both: StateTypes) -> Iterator[tuple[InputId, DType]]:
    """Yield the inputs that still have `json`. A part that has also been plain text is text."""
    for input_id in dict(each for types in both for each in types.json):
        dtype = lists.with_json(widest.of(input_id), [types.with_json(input_id) for types in both])
        if arrays.has_json(dtype):
            yield input_id, dtype


def _fingerprint_of(call: PartialCall, fingerprints: Mapping[Node | None, str]) -> tuple[str, ...]:
    return repr(call.partial), *(fingerprints[node] for node in (*call.args, call.where))


def column_name(call: int, name: str) -> str:
    """Return the name of a slot or a column, made unique by the number of its partial call."""
    return f"{name}_{call}"


def has_escapes(types: StateTypes) -> bool:
    """Return whether keys need the extra word that tells a null from the value `NULL_KEY`."""
    return any(map(words.may_equal_null_key, types.keys))
