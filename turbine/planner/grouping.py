"""What an aggregator computes, and the layout of its state for given types."""

import datetime as dt
import hashlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pyarrow as pa

from turbine import dtypes
from turbine.aggregates import Aggregate, words
from turbine.aggregates.definitions import Need
from turbine.dtypes import NULL, DType
from turbine.errors import ExpressionError
from turbine.expr.node import Node
from turbine.expr.printer import to_python
from turbine.functions.support.conversion import literal_value
from turbine.functions.support.promotion import promote
from turbine.ir.folds import Slot
from turbine.ir.ops import TRUE
from turbine.planner.columns import References

MOST_KEYS = 63  # their escapes share a word
_SPELLING = ("bare", "any_case")  # options that only say how a name was written


class StateTypes(NamedTuple):
    keys: tuple[DType, ...]
    args: tuple[tuple[DType, ...], ...]  # of each need

    def flat(self) -> list[DType]:
        return [*self.keys, *(dtype for args in self.args for dtype in args)]


class Grouping:
    def __init__(
        self, keys: Mapping[str, Node], values: Mapping[str, Aggregate], where: Node | None
    ) -> None:
        for name in keys.keys() & values.keys():
            raise ExpressionError(f"a key and an aggregate are both named {name!r}; rename one")
        if len(keys) > MOST_KEYS:
            raise ExpressionError(f"there are {len(keys)} keys, and the limit is {MOST_KEYS}")
        self.keys, self.values, self.where = keys, values, where
        inputs = (node for value in values.values() for node in (*value.args, value.where))
        self.roots = [node for node in (where, *keys.values(), *inputs) if node is not None]
        self.references = References(self.roots)

        # Aggregates share a partial when they need it of expressions that are written alike.
        shapes = _shapes(self.references.nodes)
        unique: dict[object, tuple[int, Need]] = {}
        self.uses: dict[str, list[int]] = {name: [] for name in values}
        for name, value in sorted(values.items()):
            for need in value.needs():
                shape = (repr(need.partial), *(shapes[node] for node in (*need.args, need.where)))
                self.uses[name].append(unique.setdefault(shape, (len(unique), need))[0])
        self.needs = [need for _, need in unique.values()]
        named = [(name, shapes[node]) for name, node in keys.items()]
        self.fingerprint = _digest(named, shapes[where], list(unique))
        self._identity = (self.fingerprint, self.references.columns, repr(values))
        self.no_types = self.unflatten([NULL] * len(list(self._typed_nodes())))

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Grouping) and self._identity == other._identity

    def _typed_nodes(self) -> Iterator[Node]:
        yield from self.keys.values()
        yield from (node for need in self.needs for node in need.args)

    def unflatten(self, types: list[DType]) -> StateTypes:
        rest = iter(types)
        keys = tuple(next(rest) for _ in self.keys)
        return StateTypes(keys, tuple(tuple(next(rest) for _ in need.args) for need in self.needs))

    def widest(self, old: StateTypes, new: StateTypes) -> StateTypes:
        """The types that hold both."""
        widened = []
        for node, a, b in zip(self._typed_nodes(), old.flat(), new.flat(), strict=True):
            widened.append(promote(a, b))
            if widened[-1] is None:
                raise ExpressionError(
                    f"{to_python(node, longest=200)} was {dtypes.name(a)} and is now "
                    f"{dtypes.name(b)}; cast it to one type"
                )
        return self.unflatten(widened)

    def slots(self, types: StateTypes) -> dict[str, Slot]:
        return {
            column_name(number, name): slot
            for number, (need, args) in enumerate(zip(self.needs, types.args, strict=True))
            for name, slot in need.partial.slots(args).items()
        }


def column_name(need: int, name: str) -> str:
    return f"{name}_{need}"


def has_escapes(types: StateTypes) -> bool:
    return any(map(words.may_equal_null_key, types.keys))


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _exact(option: object) -> object:
    """An option in a form whose `repr` loses nothing."""
    if isinstance(option, tuple):
        return list(map(_exact, option))
    if isinstance(option, pa.Scalar | dt.date):
        value = literal_value(option)
        return str(value.type), value.weak, value.valid is TRUE, value.data.detail
    return dtypes.name(option) if isinstance(option, pa.DataType) else option


def _shapes(nodes: list[Node]) -> dict[Node | None, str]:
    """A digest of how each node is written, the same in every process."""
    shapes: dict[Node | None, str] = {None: ""}
    for node in nodes:
        options = {name: _exact(v) for name, v in node.options.items() if name not in _SPELLING}
        shapes[node] = _digest(node.function, [shapes[arg] for arg in node.args], options)
    return shapes
