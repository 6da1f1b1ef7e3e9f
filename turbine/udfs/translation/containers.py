"""Translates reading from containers: indexing, unpacking, `in` and look-ups in a dict.

A container's size is known while translating, so each item becomes ops of its own.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Collection, Hashable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from turbine.dtypes import F64
from turbine.ir.ops import FALSE, TRUE, Op
from turbine.udfs.translation import text
from turbine.udfs.translation.assumptions import Assumptions
from turbine.udfs.translation.dicts import ConstantDict
from turbine.udfs.translation.dynamic import (
    Dynamic,
    NotCompilableError,
    as_constant,
    choose,
    has_text,
    lift,
)

if TYPE_CHECKING:
    from turbine.udfs.translation.translator import Translator

MAX_ITEMS = 512  # in a container, as each item may need its own code

_Container = TypeVar("_Container", bound=Collection[Any])


class Fields:
    """A mutable accumulator. The scope holds each of its fields under the key `(self, name)`."""

    def __init__(self, names: Sequence[Hashable], by: str) -> None:
        self.names = names
        # How code reaches a field: by "item", by "attribute", or "itself" for a bare number.
        self.by = by


class SetLiteral:
    """A set literal. It supports only `in`, as its order and its size are not known."""

    def __init__(self, items: tuple[Any, ...]) -> None:
        self.items = items


class ContainerReader:
    """Reads containers for a translator, which supplies the operators and the current path."""

    def __init__(self, translator: Translator, assumptions: Assumptions) -> None:
        self._translator, self._assume = translator, assumptions

    def items(self, value: Any) -> tuple[Any, ...]:
        """Return the items of a tuple, a frozenset, or an accumulator that is a list."""
        if isinstance(value, Fields) and value.names == range(len(value.names)):
            return tuple(self._translator.scope[value, name] for name in value.names)
        if type(value) not in (tuple, frozenset):
            raise NotCompilableError(f"reads the items of {describe(value)}")
        _within_limit(value)
        return value if type(value) is tuple else tuple(map(lift, value))

    def unpack(self, value: Any, count: int) -> Any:
        """Return the `count` items that an assignment such as `a, b = value` takes."""
        if isinstance(value, text.Parts):
            return self._translator.checked(value.unpack(count))
        if len(items := self.items(value)) != count:
            raise NotCompilableError("unpacks the wrong number of values")
        return items

    def item(self, container: Any, index: Any) -> Any:
        """Translate `container[index]`."""
        if isinstance(container, Fields):
            return self._translator.scope[self.field(container, "item", index)]
        if has_text(container):
            return self._translator.checked(text.item(self._translator.text_of(container), index))
        if isinstance(container, text.Parts):
            return self._translator.checked(container.item(index))
        if is_dict(container):
            return self._one_of(self._look_up(container, index))
        if type(container) is frozenset:
            raise NotCompilableError("indexes a set")
        # The `| 0` refuses floats, as indexing does.
        items, index = self.items(container), self._translator.apply(operator.or_, index, lift(0))
        if index.is_constant and index.constant in range(-len(items), len(items)):
            return items[index.constant]
        tests = [
            self._translator.apply(
                operator.contains, (lift(n), lift(n - len(items))), index
            ).truth()
            for n in range(len(items))
        ]
        return self._one_of(list(zip(tests, items, strict=True)))

    def field(self, owner: Any, by: str, name: Any) -> Hashable:
        """Return the scope's key for a field of an accumulator. `by` is as in `Fields`."""
        if not isinstance(owner, Fields):
            raise NotCompilableError("changes an object")
        name = as_constant(name)
        if owner.by != by or name not in owner.names:
            raise NotCompilableError("uses its accumulator other than by fixed fields")
        return owner, name

    def get(self, mapping: Any, /, *args: Any, **named: Any) -> text.Outcome:
        """Translate `mapping.get(...)`."""
        if named or len(args) not in (1, 2):
            raise NotCompilableError("calls get() wrongly")
        key, default, *_ = *args, lift(None)
        return choose([*self._look_up(mapping, key), (TRUE, default)]), FALSE

    def contains(self, container: Any, value: Any) -> Op:
        """Translate `value in container`."""
        if has_text(container):
            return text.contains(self._translator.text_of(container), value)
        if is_dict(container):
            items = tuple(key for key, _ in self._dict(container).items)
        elif type(container) in (list, set):
            items = lift(tuple(self._assume.members_of(_within_limit(container))))
        else:
            items = self.items(container.items if isinstance(container, SetLiteral) else container)
        tests = []
        if isinstance(value, Dynamic):  # one search covers all the constant texts
            texts = [item.constant for item in items if _is_constant_text(item)]
            tests.append(text.is_in(value, texts))
            items = tuple(item for item in items if not _is_constant_text(item))
        if type(container) in (dict, list, set):  # hashing keeps a growing one from recompiling
            matches = self._look_up(ConstantDict([(item, lift(True)) for item in items]), value)
            tests += [rows for rows, _ in matches]
        else:
            tests += [self._matches(value, item) for item in items]
        return functools.reduce(operator.or_, tests, FALSE)

    def _matches(self, a: Any, b: Any) -> Op:
        """Compare as `in` does. Two NaNs bail out, since they match if they are the same object."""
        if all(isinstance(each, Dynamic) and F64 in each.cases for each in (a, b)):
            a_is_nan, b_is_nan = (
                self._translator.apply(operator.ne, each, each).truth() for each in (a, b)
            )
            self._translator.bail_out(a_is_nan & b_is_nan)
        return self._translator.truth(self._translator.apply(operator.eq, a, b))

    def _dict(self, value: Any) -> ConstantDict:
        if isinstance(value, ConstantDict):
            return value
        return ConstantDict(lift(tuple(self._assume.items_of(_within_limit(value)).items())))

    def _look_up(self, mapping: Any, key: Any) -> list[tuple[Op, Any]]:
        if not isinstance(key, Dynamic):
            raise NotCompilableError(f"looks up {describe(key)}")
        return self._dict(mapping).matches(key, self._matches)

    def _one_of(self, options: list[tuple[Op, Any]]) -> Any:
        """Select the value whose mask holds. The rows in which none does bail out."""
        self._translator.bail_out(
            ~functools.reduce(operator.or_, (rows for rows, _ in options), FALSE)
        )
        return choose(options) if options else lift(None)


def is_dict(value: Any) -> bool:
    return type(value) in (dict, ConstantDict)


def describe(value: Any) -> str:
    """Return what to call a value of the translator in a message."""
    if isinstance(value, Dynamic):
        return "text" if has_text(value) else "a number"
    names = {ConstantDict: "a dict", SetLiteral: "a set", text.Parts: "the list from split()"}
    return names.get(type(value), f"a {type(value).__name__}")


def _is_constant_text(value: Any) -> bool:
    return has_text(value) and bool(value.is_constant)


def _within_limit(container: _Container) -> _Container:
    if len(container) > MAX_ITEMS:
        raise NotCompilableError(f"reads more than {MAX_ITEMS} items")
    return container
