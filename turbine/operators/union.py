"""The operator that passes on the rows of several inputs."""

from collections.abc import Iterable

from turbine.operators.base import Operator
from turbine.operators.pieces import Piece


class UnionOperator(Operator):
    """Concatenates inputs that have the same schema."""

    title = "concatenate"

    def __init__(self, inputs: int) -> None:
        self.ports = range(inputs)

    def push(self, piece: Piece, port: int = 0) -> Iterable[Piece]:
        return [piece]
