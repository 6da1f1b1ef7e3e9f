"""The accumulators of one user aggregate, by group number."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from turbine.codegen.row_source import ABSENT, IN_PYTHON, PACKED
from turbine.errors import ComputeError
from turbine.functions.support import arrays
from turbine.udfs.aggregate import Hosted
from turbine.udfs.methods import EMPTY, RowFailedError
from turbine.udfs.native import accumulate
from turbine.udfs.native.accumulate import Kinds, Packing, Step
from turbine.udfs.native.dynamic import NotCompilableError
from turbine.udfs.results import Problem


class Accumulators:
    """They are Python's objects, except while compiled code can keep them packed."""

    def __init__(self, hosted: Hosted) -> None:
        self._hosted, self._methods = hosted, hosted.methods
        self.name = hosted.function.name
        self._objects: dict[int, Any] = {}
        self._packing: Packing | None = None
        self._packed = np.zeros((0, 1), np.int64)
        self._kinds: Kinds = ()
        self._to_pack: set[int] = set()

    def get(self, groups: Iterable[int]) -> list[Any]:
        """To be read or copied, not changed."""
        return list(map(self._get, groups))

    def _get(self, group: int) -> Any:
        if group in self._objects or group >= len(self._packed) or not self._packing:
            return self._objects.get(group, EMPTY)
        status, *packed = self._packed[group].tolist()
        return EMPTY if status == ABSENT else self._packing.unpack(packed)

    def _set(self, group: int, accumulator: Any) -> None:
        self._objects[group] = accumulator
        self._to_pack.add(group)

    def merge(self, groups: Iterable[int], others: Iterable[Any]) -> None:
        """Each of the others is read just before its turn, so it may be one of these."""
        for group, other in zip(groups, others, strict=True):
            if other is not EMPTY:
                own, other = self._get(group), self._methods.copy(other)
                self._set(group, self._merged(own, other))

    def _merged(self, own: Any, other: Any) -> Any:
        try:
            return other if own is EMPTY else self._methods.merge(own, other)
        except Exception as error:
            raise ComputeError(
                f"{self.name} {Problem.raised(error).text}\n  in merge()", 0
            ) from error

    def each(self, groups: Iterable[int]) -> Iterable[Any]:
        return map(self._get, groups)

    def clear(self, groups: Any) -> None:
        for group in groups.tolist() if self._objects else ():
            self._objects.pop(group, None)
            self._to_pack.discard(group)
        if self._packing:
            self._packed[groups[groups < len(self._packed)]] = [ABSENT, *self._packing.new]

    def add(
        self, groups: Any, args: Sequence[pa.Array], undo: contextlib.ExitStack
    ) -> Callable[[], None]:
        """Fold in rows. Returns what completes that; until then, `undo` can take it back."""
        rows = None
        if step := self._step(args):
            self._make_room(int(groups.max()) + 1, step.kinds)
            touched = groups if len(groups) < len(self._packed) else slice(len(self._packed))
            undo.callback(self._put_back, touched, self._packed[touched].copy())
            rows = step(self._packed, groups, args)
            if not len(rows):
                return lambda: None
            groups, args = groups[rows], [arrays.take(a, arrays.from_numbers(rows)) for a in args]
        try:
            return self._add_in_python(groups, args, "accumulate", is_guarded=True)
        except RowFailedError as error:
            raise error.among(rows) from error.__cause__

    def retract(self, groups: Any, args: Sequence[pa.Array], undo: object) -> Callable[[], None]:
        """Like `add`, but it cannot be taken back."""
        return self._add_in_python(groups, args, "retract", is_guarded=False)

    def _put_back(self, touched: Any, packed: Any) -> None:
        self._packed[touched] = packed

    def _add_in_python(
        self, groups: Any, args: Sequence[pa.Array], method: str, *, is_guarded: bool
    ) -> Callable[[], None]:
        """When guarded, it works on new accumulators if it can merge them, and else on copies."""
        methods, touched = self._methods, np.unique(groups).tolist()
        starts_anew = is_guarded and methods.can_merge and not self._packing
        before = [EMPTY] * len(touched) if starts_anew else self.get(touched)
        before = list(map(methods.copy, before)) if is_guarded else before
        states = {
            g: methods.create() if a is EMPTY else a for g, a in zip(touched, before, strict=True)
        }
        methods.add(states, groups, args, method)

        def complete() -> None:
            for group, accumulator in states.items():
                own = self._get(group) if starts_anew else EMPTY
                self._set(group, self._merged(own, accumulator))

        return complete

    def _step(self, args: Sequence[pa.Array]) -> Step | None:
        """Compiled code for these arguments, with every accumulator packed that can be."""
        call = self._hosted.function, self._hosted.keywords
        try:
            given = tuple(accumulate.kinds_of(values.type, values.null_count) for values in args)
            packing = accumulate.packing_of(self._hosted.function)
            accumulate.step_of(*call, packing, (), given)  # so that nothing is packed in vain
            if packing != self._packing:
                self._unpack_all()
                self._packing, self._kinds = packing, accumulate.kinds_in(packing.new)
                self._packed = np.zeros((0, 1 + len(packing.new)), np.int64)
            self._pack(packing)
            return accumulate.step_of(*call, packing, self._kinds, given)
        except NotCompilableError:
            return None

    def _unpack_all(self) -> None:
        for group in self._packed[:, 0].nonzero()[0].tolist():
            self._objects[group] = self._get(group)
        self._to_pack = set(self._objects)

    def _pack(self, packing: Packing) -> None:
        self._make_room(max(self._to_pack, default=-1) + 1, self._kinds)
        while self._to_pack:
            group = self._to_pack.pop()
            if (packed := packing.pack(self._objects[group])) is None:
                self._packed[group, 0] = IN_PYTHON
            else:
                self._kinds = accumulate.union(self._kinds, accumulate.kinds_in(packed))
                self._packed[group] = [PACKED, *packed]
                del self._objects[group]

    def _make_room(self, groups: int, kinds: Kinds) -> None:
        self._kinds, missing = kinds, groups - len(self._packed)
        if missing > 0 and self._packing:
            blank = np.tile([ABSENT, *self._packing.new], (max(missing, len(self._packed)), 1))
            self._packed = np.concatenate([self._packed, blank])
