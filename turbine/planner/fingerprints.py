"""Fingerprints of expressions, which are equal when the expressions are written alike."""

import contextlib
import datetime as dt
import hashlib
import re
import weakref
from collections.abc import Iterable, Sequence

import pyarrow as pa

from turbine import dtypes
from turbine.arrow import arrays
from turbine.expr.node import CALL, CATALOG, LOOKUP, Node, WrittenNumber
from turbine.functions.types.conversion import literal_value
from turbine.functions.value_list import ValueList
from turbine.graph import postorder
from turbine.ir.ops import TRUE

_SPELLING = ("bare", "any_case")  # options that only say how a name was written


class _Verbatim(str):
    """Text that is its own `repr`."""

    __repr__ = str.__str__


_spelled_lists = weakref.WeakKeyDictionary[ValueList, _Verbatim]()


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def fingerprints_of(nodes: Iterable[Node], *, for_storage: bool = False) -> dict[Node | None, str]:
    """Return a digest of each node that is equal for nodes that are written alike.

    Arguments must come before the nodes that use them. Digests `for_storage` are the same in every
    process and release. They leave out adjustments (see `is_adjustment`), so that a program that
    gains one can still open its stored state.
    """
    fingerprints: dict[Node | None, str] = {None: ""}
    namesakes: dict[str, dict[object, int]] = {}

    def add(node: Node) -> None:
        if for_storage and (stored := _stored_form(node)):
            for each in postorder([stored], lambda n: () if n in fingerprints else n.args):
                if each not in fingerprints:
                    add(each)
            fingerprints[node] = fingerprints[stored]
            return
        options = {
            name: _of_list(value, for_storage) if isinstance(value, ValueList) else _exact(value)
            for name, value in node.options.items()
            if name not in _SPELLING
        }
        if not for_storage and (written := _written_numbers(node)):
            options["digits"] = [(str(each.digits), each.is_decimal) for each in written]
        if node.function == CALL:  # functions that share a name are told apart by a number
            function = node.options["function"]
            others = namesakes.setdefault(function.name, {})
            # Each nondeterministic call is distinct. Pickling may duplicate its node, but the
            # copies still share their options.
            identity = function if function.deterministic else id(node.options)
            number = others.setdefault(identity, len(others))
            options["function"] = function.name, number, _exact(function.dtype)
        if node.function == LOOKUP:  # stored state knows a lookup by its key, and not by its rows
            table = node.options["table"]
            others = namesakes.setdefault(name := repr(table), {})
            number = others.setdefault(table, len(others))
            options["table"] = (name, number) if for_storage else table.identity
        fingerprints[node] = digest(
            node.function, [fingerprints[arg] for arg in node.args], options
        )

    for node in nodes:
        add(node)
    return fingerprints


def differs_in_storage(node: Node) -> bool:
    """Return whether `for_storage` may change how a node is digested."""
    is_list = isinstance(node.options.get("values"), ValueList)
    return is_list or node.function == LOOKUP or bool(_stored_form(node) or _written_numbers(node))


def _written_numbers(node: Node) -> Sequence[WrittenNumber]:
    """Return the constants of a node that have exact digits. Stored state has only their floats."""
    given = node.options.get("values", node.options.get("value"))
    if isinstance(given, ValueList):
        return given.written
    listed = given if isinstance(given, tuple) else [given]
    return [each for each in listed if isinstance(each, WrittenNumber)]


def _stored_form(node: Node) -> Node | None:
    """Return the node that stands for this one in stored state, if that is another."""
    if (function := CATALOG.get(node.function)) is None:
        return None
    return (
        node.args[0] if function.is_adjustment else function.stored_as and function.stored_as(node)
    )


def _exact(option: object) -> object:
    """Return an option in a form whose `repr` loses nothing."""
    if isinstance(option, tuple):
        return list(map(_exact, option))
    if isinstance(option, pa.Scalar) and dtypes.is_decimal(option.type):
        return str(option.type), False, option.is_valid, option.as_py()
    if isinstance(option, pa.Scalar | dt.date):
        value = literal_value(option)
        return str(value.type), value.weak, value.valid is TRUE, _held(option, value.data.detail)
    return _type_name(option) if isinstance(option, pa.DataType) else option


def _held(option: pa.Scalar | dt.date, stored: object) -> object:
    """Return a constant's value. Stored state has Python's own for a duration or a time of day."""
    if isinstance(option, pa.Scalar) and dtypes.is_dateless(option.type):
        with contextlib.suppress(ValueError, OverflowError):
            if pa.scalar(value := option.as_py(), option.type).equals(option):
                return value
    return stored


def _type_name(dtype: pa.DataType) -> str:
    """Return a type's name as stored state has it, which is Arrow's for the newer aliases."""
    newer = r"(?<![^[,])((dur|time)_[mun]?s|interval|decimal\(\d+,\d+\))(?![^\],])"
    return re.sub(newer, lambda alias: str(dtypes.resolve(alias[0])), dtypes.name(dtype))


def _of_list(values: ValueList, for_storage: bool) -> object:
    """Return a list in a form for `digest`. Its bytes are far quicker to hash than its spelling."""
    if not for_storage and values.checksum:
        return values.checksum
    if values not in _spelled_lists:
        _spelled_lists[values] = _Verbatim(_spell_list(values))
    return _spelled_lists[values]


def _spell_list(values: ValueList) -> str:
    """Return the `repr` of what `_exact` gives for a tuple of the same members, but in bulk.

    Stored state has fingerprints that were made from such tuples.
    """
    members, times = values.members, [c for c in values.columns if dtypes.is_time(c.type)]
    if isinstance(members, pa.Array):
        texts = _spell_typed(
            members, null=repr(_exact(arrays.scalar(None, members.type))), is_weak=False
        )
    elif not (times or values.others):
        if not values.has_random_order:
            return repr(list(values))
        texts = list(map(repr, values))
    elif len(values.columns) == 1 and not values.others:
        present = iter(_spell_typed(times[0], null="None", is_weak=True))
        texts = ["None" if member is None else next(present) for member in members]
    else:
        texts = [repr(_exact(member)) for member in values]
    return f"[{', '.join(sorted(texts) if values.has_random_order else texts)}]"


def _spell_typed(array: pa.Array, null: str, is_weak: bool) -> list[str]:
    """Return the `repr` of what `_exact` gives for each scalar or time in a plain array."""
    dtype = dtypes.logical(array.type)
    is_viewed = dtypes.is_native(dtype) and not (
        dtypes.is_dateless(dtype) or dtypes.is_decimal(dtype)
    )
    stored = array.view(dtypes.storage(dtype)) if is_viewed else array
    prefix = f"({str(dtype)!r}, {is_weak}, True, "
    return [null if value is None else f"{prefix}{value!r})" for value in stored.to_pylist()]
