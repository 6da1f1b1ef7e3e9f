"""Holds the accumulators of a user-defined aggregate, and updates them all or not at all."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from turbine.arrow import arrays, encodings
from turbine.codegen.row_source import ABSENT, IN_PYTHON, PACKED
from turbine.errors import ComputeError
from turbine.lazy import LazyModule
from turbine.udfs.aggregate import Hosted
from turbine.udfs.methods import EMPTY, RowFailedError
from turbine.udfs.results import Problem
from turbine.udfs.translation.dynamic import NotCompilableError

if TYPE_CHECKING:
    from turbine.udfs.translation import accumulate
    from turbine.udfs.translation.accumulate import CompiledAccumulate, Kinds, Packing
else:
    accumulate = LazyModule("turbine.udfs.translation.accumulate")


class Accumulators:
    """The accumulators of one user-defined aggregate, by group number.

    Each is a Python object, or, while compiled code is updating it, a row of `packed`.
    """

    def __init__(self, hosted: Hosted) -> None:
        self.hosted, self.methods = hosted, hosted.methods
        self.packing: Packing | None = None
        self.packed = np.zeros((0, 1), np.int64)
        self._kinds: Kinds = ()  # the types that the packed fields have held so far
        self._objects: dict[int, Any] = {}  # these take precedence over the rows of `packed`
        self._to_pack: set[int] = set()  # the groups whose objects are newer than their rows

    def get(self, groups: Sequence[int]) -> list[Any]:
        """Return the accumulators of some groups.

        The caller may read or copy them, but not change them.
        """
        found = dict[int, Any]()
        if self.packing:
            numbers = np.array([g for g in groups if g not in self._objects], np.int64)
            numbers = numbers[numbers < len(self.packed)]
            numbers = numbers[self.packed[numbers, 0] != ABSENT]
            unpacked = self.packing.unpack(self.packed[numbers, 1:])
            found = dict(zip(numbers.tolist(), unpacked, strict=True))
        return [found[g] if g in found else self._objects.get(g, EMPTY) for g in groups]

    def put(self, accumulators: dict[int, Any]) -> None:
        """Replace the accumulators of some groups."""
        self._objects |= accumulators
        self._to_pack |= accumulators.keys()

    def merge(self, groups: Sequence[int], others: Iterable[Any], *, copies: bool = True) -> None:
        """Merge one accumulator into each group. Unless `copies`, the groups may take them over."""
        self._unpack(groups)
        for group, other in zip(groups, others, strict=True):
            if other is not EMPTY:
                other = self.methods.copy(other) if copies else other
                self.put({group: self._merge_pair(self._objects.get(group, EMPTY), other)})

    def merge_from(self, into: Sequence[int], source: Accumulators, of: Sequence[int]) -> None:
        """Merge the source's group `of[n]` into group `into[n]`. The source may be `self`."""
        source._unpack(of)
        self.merge(into, (source._objects.get(group, EMPTY) for group in of))

    def _merge_pair(self, own: Any, other: Any) -> Any:
        try:
            return other if own is EMPTY else self.methods.merge(own, other)
        except Exception as error:
            problem = f"{self.hosted.function.name} {Problem.raised(error).text}\n  in merge()"
            raise ComputeError(problem, 0) from error

    def clear(self, groups: Any) -> None:
        if self._objects:
            for group in groups.tolist():
                self._objects.pop(group, None)
                self._to_pack.discard(group)
        if self.packing:
            self.packed[groups[groups < len(self.packed)]] = [ABSENT, *self.packing.new]

    def compile_for(self, args: Kinds) -> CompiledAccumulate:
        """Return compiled code for arguments of these types, and pack the accumulators for it."""
        call = self.hosted.function, self.hosted.keywords
        packing = accumulate.packing_of(self.hosted.function)
        accumulate.step_of(*call, packing, (), args)  # raises before anything is packed
        if packing != self.packing:
            self._unpack(range(len(self.packed)))
            self.packing, self._kinds = packing, accumulate.kinds_in(packing.new)
            self.packed = np.zeros((0, 1 + len(packing.new)), np.int64)
            self._to_pack = set(self._objects)
        self._pack(packing)
        step = accumulate.step_of(*call, packing, self._kinds, args)
        self._kinds = step.kinds
        return step

    def _unpack(self, groups: Sequence[int]) -> None:
        """Turn the packed accumulators of some groups back into Python objects."""
        if self.packing:
            pairs = zip(groups, self.get(groups), strict=True)
            self.put({group: each for group, each in pairs if each is not EMPTY})

    def _pack(self, packing: Packing) -> None:
        """Pack the objects that have changed, and mark those that do not fit as `IN_PYTHON`."""
        self.make_room(max(self._to_pack, default=-1) + 1)
        while self._to_pack:
            group = self._to_pack.pop()
            if (packed := packing.pack(self._objects[group])) is None:
                self.packed[group, 0] = IN_PYTHON
            else:
                self._kinds = accumulate.union(self._kinds, accumulate.kinds_in(packed))
                self.packed[group] = [PACKED, *packed]
                del self._objects[group]

    def make_room(self, groups: int) -> None:
        """Grow `packed`, if it is in use, to hold at least this many groups."""
        if groups > len(self.packed) and self.packing:
            count = max(groups - len(self.packed), len(self.packed))
            blank = np.tile([ABSENT, *self.packing.new], (count, 1))
            self.packed = np.concatenate([self.packed, blank])


class AccumulatorUpdate:
    """A transaction that adds rows to accumulators, and is then committed or rolled back.

    Compiled code changes packed accumulators in place, so their old rows are saved. Python code
    works on new accumulators if they can be merged in afterwards, and otherwise on copies.
    """

    def __init__(self, accumulators: Accumulators, *, retracts: bool = False) -> None:
        self._target, self._retracts = accumulators, retracts
        self._may_compile = not retracts
        self._step: tuple[Kinds, CompiledAccumulate] | None = None
        self._overwritten: list[tuple[Any, Any]] = []
        self._staged: dict[int, Any] = {}

    @property
    def _stages_new_accumulators(self) -> bool:
        return self._target.methods.can_merge and not (self._target.packing or self._retracts)

    def add(self, groups: Any, args: Sequence[pa.Array], group_count: int) -> None:
        """Accumulate some rows, or retract them. `groups` has the group number of each row."""
        target, left = self._target, None
        if step := self._compiled_step(args):
            target.make_room(group_count)
            touched = groups if len(groups) < len(target.packed) else slice(len(target.packed))
            self._overwritten.append((touched, target.packed[touched].copy()))
            if not len(left := step(target.packed, groups, args)):
                return
            groups, args = (
                groups[left],
                [encodings.take(a, arrays.from_numbers(left)) for a in args],
            )
        try:
            self._stage(groups)
            target.methods.add(
                self._staged, groups, args, "retract" if self._retracts else "accumulate"
            )
        except RowFailedError as error:
            raise error.among(left) from error.__cause__

    def _compiled_step(self, args: Sequence[pa.Array]) -> CompiledAccumulate | None:
        """Return the compiled `accumulate` for these arguments, or None if Python must run it."""
        try:
            kinds = tuple(accumulate.kinds_of(values.type, values.null_count) for values in args)
            if self._may_compile and (self._step is None or self._step[0] != kinds):
                self._step = kinds, self._target.compile_for(kinds)
        except NotCompilableError:
            # Do not compile again in this transaction: a kernel would not know which groups Python
            # has staged.
            self._may_compile = False
        return self._step[1] if self._step and self._may_compile else None

    def _stage(self, row_groups: Any) -> None:
        """Give each of the rows' groups an accumulator that Python may change before the commit."""
        methods = self._target.methods
        groups = [group for group in np.unique(row_groups).tolist() if group not in self._staged]
        before = (
            [EMPTY] * len(groups) if self._stages_new_accumulators else self._target.get(groups)
        )
        for group, own in zip(groups, before, strict=True):
            # A failed retraction ends its stream, so it needs no copy to roll back to.
            own = own if self._retracts else methods.copy(own)
            try:
                self._staged[group] = methods.create() if own is EMPTY else own
            except Exception as error:
                raise RowFailedError(int(np.argmax(row_groups == group))) from error

    def commit(self) -> None:
        if self._stages_new_accumulators:
            self._target.merge(list(self._staged), self._staged.values(), copies=False)
        else:
            self._target.put(self._staged)

    def roll_back(self) -> None:
        for touched, packed in reversed(self._overwritten):
            self._target.packed[touched] = packed
