"""Compiles the `accumulate` method of an aggregate whose accumulator holds only numbers.

Such an accumulator is *packed* in a row of 64-bit words: a status, and then a type tag and the bits
of the value for each field.
"""

import array
import functools
import inspect
import struct
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from turbine import dtypes
from turbine.aggregates import words
from turbine.arrow import arrays, encodings
from turbine.codegen.kernels import load_kernel
from turbine.codegen.row_source import render_rows
from turbine.dtypes import BOOL, F64, I64, NULL, STR, DType
from turbine.forking import cached_property
from turbine.ir import ops
from turbine.ir.ops import FALSE, TRUE, Op
from turbine.ir.values import Value
from turbine.udfs.declaration import Declaration
from turbine.udfs.methods import attribute_names
from turbine.udfs.translation.containers import Fields
from turbine.udfs.translation.dynamic import (
    KINDS,
    Case,
    Dynamic,
    NotCompilableError,
    array_calls,
    choose,
    has_text,
)
from turbine.udfs.translation.translator import Translator

Kinds = tuple[frozenset[DType], ...]  # the types that each field, or each argument, may have

_PACKED = {kind: dtype for kind, dtype in KINDS.items() if dtype != STR}
_TAGS = list(_PACKED.values())  # a type's tag is its position in this list


class Packing:
    """Converts accumulators to words and back, if they have the same fields as a new one."""

    def __init__(self, new: Any) -> None:
        self._kind, attributes = type(new), attribute_names(new)
        # An immutable accumulator is replaced by the return value, and not changed in place.
        self.is_returned = self._kind in _PACKED or self._kind is tuple
        if self._kind in _PACKED:
            self.fields = Fields([None], "itself")
        elif self._kind in (list, tuple, dict):
            self.fields = Fields(list(new) if self._kind is dict else range(len(new)), "item")
        elif attributes is not None and _is_plain(self._kind, attributes):
            self.fields = Fields(attributes, "attribute")
        else:
            raise NotCompilableError(f"has a {self._kind.__name__} as its accumulator")
        if (packed := self.pack(new)) is None:
            raise NotCompilableError("has more than numbers in its accumulator")
        self.new = packed  # the words of a new accumulator
        self._identity = (self._kind, *self.fields.names, *packed)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Packing) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def pack(self, accumulator: Any) -> list[int] | None:
        """Return an accumulator as words, or None if it has other fields or a non-number."""
        by, names = self.fields.by, self.fields.names
        if by == "itself":
            values = [accumulator]
        elif type(accumulator) is not self._kind or not self._has_fields(accumulator):
            return None
        elif by == "attribute":
            values = [getattr(accumulator, str(name)) for name in names]
        else:
            values = [accumulator[name] for name in names]
        packed: list[int] = []
        for value in values:
            if type(value) not in _PACKED or (type(value) is int and not -(2**63) <= value < 2**63):
                return None
            bits = struct.unpack("q", struct.pack("d", value))[0] if type(value) is float else value
            packed += _TAGS.index(_PACKED[type(value)]), int(bits or 0)
        return packed

    def _has_fields(self, accumulator: Any) -> bool:
        names = self.fields.names
        if self.fields.by == "attribute":
            return attribute_names(accumulator) == names
        return list(accumulator) == names if self._kind is dict else len(accumulator) == len(names)

    def unpack(self, packed: Any) -> list[Any]:
        """Rebuild the accumulators that some rows of words hold."""
        columns = map(_unpack_field, packed.T[::2], packed.T[1::2])
        rows = zip(*columns, strict=True) if packed.shape[1] else [()] * len(packed)
        if self.fields.by == "item" and self._kind is not dict:
            return list(map(self._kind, rows))
        return list(map(self._assemble, rows))

    def _assemble(self, values: tuple[Any, ...]) -> Any:
        if self.fields.by == "itself":
            return values[0]
        fields = dict(zip(self.fields.names, values, strict=True))
        if self._kind is dict:
            return fields
        accumulator = object.__new__(self._kind)
        for name, value in fields.items():
            setattr(accumulator, str(name), value)
        return accumulator


def _unpack_field(tags: Any, bits: Any) -> list[Any]:
    values = np.full(len(tags), None, object)
    for kind, typed in ((BOOL, bits != 0), (I64, bits), (F64, bits.view(np.float64))):
        rows = tags == _TAGS.index(kind)
        values[rows] = typed[rows]
    return list(values)


def _is_plain(kind: Any, names: list[str]) -> bool:
    """Return whether these attributes are an instance's whole state, with no hooks on access."""
    hooks = ("__new__", "__getattribute__", "__setattr__")
    return all(getattr(kind, hook) is getattr(object, hook) for hook in hooks) and all(
        name in names
        if inspect.ismemberdescriptor(member)
        else not (name in names and inspect.isdatadescriptor(member))
        for base in kind.__mro__
        for name, member in vars(base).items()
    )


def kinds_in(packed: Sequence[int]) -> Kinds:
    """Return the type of each field of one packed accumulator."""
    return tuple(frozenset([_TAGS[tag]]) for tag in packed[::2])


def union(a: Kinds, b: Kinds) -> Kinds:
    return tuple(x | y for x, y in zip(a, b, strict=True))


def kind_of(dtype: DType) -> DType:
    """Return the type in which the kernel takes an argument."""
    if (dtype := dtypes.logical(dtype)) not in (NULL, *dtypes.MACHINE_TYPES) or dtype == dtypes.U64:
        raise NotCompilableError(f"takes {dtypes.name(dtype)}, and only numbers and bools compile")
    return dtype if dtype in (NULL, BOOL) else F64 if dtypes.is_float(dtype) else I64


def kinds_of(dtype: DType, has_nulls: bool) -> frozenset[DType]:
    """Return the types that an argument's values may have in the kernel, with NULL for None."""
    return frozenset([kind_of(dtype), NULL] if has_nulls else [kind_of(dtype)])


class CompiledAccumulate:
    """The `accumulate` method, translated for fields and arguments of certain types.

    A call may give a field a new type, so `self.kinds` may hold more types than were passed in.
    """

    def __init__(
        self,
        function: Declaration,
        keywords: Sequence[str | None],
        packing: Packing,
        kinds: Kinds,
        args: Kinds,
    ) -> None:
        while True:
            self._reads: dict[Op, str] = {}
            fields = [
                self._read(k, f"state[at + {2 * n + 1}]", f"state[at + {2 * n + 2}]")
                for n, k in enumerate(kinds)
            ]
            values = [self._read(k, f"tags{n}[row]", f"values{n}[row]") for n, k in enumerate(args)]
            translator = Translator(TRUE, function.assumptions)
            after = _accumulate(
                translator, function.instance_to_translate(), packing, fields, values, keywords
            )
            if (wider := union(kinds, tuple(frozenset(each.cases) for each in after))) == kinds:
                break
            kinds = wider
        self.kinds, self._args, self._bails_out = kinds, args, translator.flow.bails_out
        self._writes: dict[int, Op] = {}
        for number, (before, value) in enumerate(zip(fields, after, strict=True)):
            if value is not before:
                cases = value.cases.items()
                if len(kinds[number]) > 1:
                    self._writes[2 * number + 1] = _pick(
                        [(c.rows, ops.literal(_TAGS.index(k), I64)) for k, c in cases]
                    )
                self._writes[2 * number + 2] = _pick(
                    [(c.rows, words.word(Value(c.data.type, c.data))) for _, c in cases]
                )
        if array_calls([self._bails_out, *self._writes.values()]):
            raise NotCompilableError("works with text or a long dict")

    def _read(self, kinds: frozenset[DType], tag_at: str, bits_at: str) -> Dynamic:
        """Return a value of these types, given the source that reads its tag and its bits."""

        def word(dtype: DType, text: str) -> Op:
            self._reads[variable := ops.variable(dtype)] = text
            return variable

        tag = word(I64, tag_at)
        return Dynamic(
            {
                kind: Case(
                    ops.EQUAL(tag, ops.literal(_TAGS.index(kind), I64)),
                    FALSE if kind == NULL else word(kind, bits_at),
                )
                for kind in kinds
            }
        )

    @cached_property
    def _kernel(self) -> tuple[Any, list[int]]:
        columns = [f"{part}{n}" for n in range(len(self._args)) for part in ("tags", "values")]
        source, constants = render_rows(columns, self._reads, self._writes, self._bails_out)
        return load_kernel(source).as_function(), constants

    def __call__(self, state: Any, groups: Any, args: Sequence[pa.Array]) -> Any:
        """Fold rows into packed accumulators, and return the rows that bail out to Python."""
        kernel, constants = self._kernel
        bailed_out = np.empty(len(groups) + 1, np.int64)
        bailed_out[0] = 0  # the count, which the row numbers follow
        buffers = [state, groups, bailed_out]
        for values, kinds in zip(args, self._args, strict=True):
            kind = kind_of(values.type)
            tags = arrays.is_valid(values) * _TAGS.index(kind) if len(kinds) > 1 else bailed_out
            wide = encodings.plain(values).cast(F64 if kind == F64 else I64)
            buffers += tags, arrays.numbers(wide, np.int64)
        addresses = array.array("q", [*(buffer.ctypes.data for buffer in buffers), *constants])
        kernel(addresses.buffer_info()[0], len(groups), state.shape[1])
        return bailed_out[1 : 1 + bailed_out[0]]


def _pick(options: list[tuple[Op, Op]]) -> Op:
    """Select in each row the word of the first option whose mask holds, or else the last."""
    picked: Dynamic = choose([(rows, Dynamic.of(word)) for rows, word in options])
    return picked.cases[I64].data


def _is_packable(value: Any) -> bool:
    return isinstance(value, Dynamic) and not has_text(value)


def _accumulate(
    translator: Translator,
    instance: Any,
    packing: Packing,
    fields: list[Dynamic],
    values: list[Dynamic],
    keywords: Sequence[str | None],
) -> list[Dynamic]:
    """Translate one call of `accumulate`, and return the fields as they are after it."""
    keys: list[Hashable] = [(packing.fields, name) for name in packing.fields.names]
    translator.scope.update(zip(keys, fields, strict=True))
    is_bare = packing.fields.by == "itself"
    given = (fields[0] if is_bare else tuple(fields)) if packing.is_returned else packing.fields
    returned = translator.call_with(
        translator.attribute(instance, "accumulate"), [given, *values], [None, *keywords]
    )
    if not packing.is_returned:
        if returned is not given and not isinstance(returned, Dynamic):
            raise NotCompilableError("may return another accumulator")
        after = [translator.scope[key] for key in keys]
    elif is_bare and isinstance(returned, Dynamic):  # returning None leaves it unchanged
        after = [choose([(returned.rows_of(NULL), given), (TRUE, returned.without_none())])]
    elif type(returned) is tuple and not is_bare and not translator.has_lists:
        after = list(returned)
    else:
        raise NotCompilableError("may return an accumulator of another kind")
    if len(after) != len(fields) or not all(map(_is_packable, after)):
        raise NotCompilableError("puts more than numbers in its accumulator")
    return after


@functools.lru_cache(maxsize=256)
def _translate(version: int, *args: Any) -> CompiledAccumulate | str:
    """Return the translation, or the reason why there is none, so that either is cached."""
    try:
        return CompiledAccumulate(*args)
    except NotCompilableError as obstacle:
        return str(obstacle)


def packing_of(function: Declaration) -> Packing:
    """Return the packing of an aggregate's accumulators, or raise `NotCompilableError`."""
    if obstacle := function.obstacle():
        raise NotCompilableError(obstacle)
    try:
        first, second = (function.instance_to_translate().create_accumulator() for _ in range(2))
    # The method may need `open` to run first. Any other error is reported when the aggregate runs.
    except Exception as error:
        raise NotCompilableError(f"raises {type(error).__name__} making an accumulator") from None
    if (packing := Packing(first)) != Packing(second):
        raise NotCompilableError("makes new accumulators that differ")
    return packing


def step_of(
    function: Declaration,
    keywords: Sequence[str | None],
    packing: Packing,
    kinds: Kinds,
    args: Kinds,
) -> CompiledAccumulate:
    """Return the translated `accumulate` for some types, or raise `NotCompilableError`."""
    kinds = union(kinds, kinds_in(packing.new)) if kinds else kinds_in(packing.new)
    step = _translate(function.assumptions.version(), function, keywords, packing, kinds, args)
    if isinstance(step, str):
        raise NotCompilableError(step)
    return step


def obstacle_of(
    function: Declaration, keywords: Sequence[str | None], types: Sequence[DType]
) -> str | None:
    """Return why `accumulate` cannot be compiled for arguments of these types, or else None."""
    try:
        packing = packing_of(function)
        step_of(function, keywords, packing, (), tuple(kinds_of(t, False) for t in types))
    except NotCompilableError as obstacle:
        return str(obstacle)
    return None
