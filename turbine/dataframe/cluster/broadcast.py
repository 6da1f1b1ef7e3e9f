"""A join whose right input has been sent whole to every worker."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from turbine.operators.base import Operator
from turbine.operators.join import LEFT, RIGHT
from turbine.operators.pieces import Piece
from turbine.operators.spilling.sizes import deserialize


class BroadcastJoin(Operator):
    """Has only the left input. A thread builds the table once, and probes it in all its tasks."""

    right: Sequence[pa.Buffer]  # the serialized rows, which a worker fills in

    def __init__(self, planned: Operator) -> None:
        self._planned, self.title, self.functions = planned, planned.title, planned.functions
        self._built: list[Operator] = []  # shared with the copies that `open` makes

    def push(self, piece: Piece, port: int = LEFT) -> Iterable[Piece]:
        if not self._built:
            join = self._planned.open()
            for rows in self.right:
                list(join.push(deserialize(rows), RIGHT))
            list(join.finish(RIGHT))
            self._built.append(join)
        (join,) = self._built
        join._earlier_rows = self._earlier_rows  # so that its errors count from this task's start
        self._earlier_rows += len(piece)
        return join.push(piece, LEFT)

    def close(self) -> None:
        if self.functions and self._built:  # each task opens and closes its own
            self._built.pop().close()
