"""An operator that is restored from a snapshot goes on as if it had not been stopped."""

import pyarrow as pa
import pytest

from tests.dataframe.test_relational import A, B
from turbine import aggregates as agg
from turbine import dataframe as tdf
from turbine.operators.base import drive
from turbine.operators.pieces import concat_pieces, slices
from turbine.relational.execution import Execution
from turbine.relational.stages import Apply, Run, stages_of

STREAM = tdf.from_stream(A.to_batches(7))
COUNTS = STREAM.group_by("k").agg(n=agg.Count())
FRAMES = {
    "aggregate": tdf.from_arrow(A).group_by("s").agg(agg.Sum("x")).sort("s").limit(2, 1),
    "keep": tdf.from_arrow(A).unique("k", keep="last").unique("s"),
    "join": tdf.from_arrow(A).join(B, on="k", how="full"),
    "window": tdf.from_arrow(A).select(n=agg.Sum("x").over("s", "id")),
    "as of": tdf.from_arrow(A).join_asof(B, on="id", by="k"),
    "changes": COUNTS.group_by("n").agg(agg.Max("k")),
    "retractions": tdf.from_stream(COUNTS.collect().to_batches(3)).agg(agg.Sum("n")),
}


def through_ipc(table):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return pa.ipc.open_stream(sink.getvalue()).read_all()


def restarting(planned, inputs):
    """Run an operator, replacing it with a restored copy before every call."""

    def restarted(operator):
        state = {name: through_ipc(table) for name, table in operator.snapshot().items()}
        operator.close()
        fresh = planned.open()
        fresh.restore(state)
        return fresh

    operator = planned.open()
    for port in planned.ports:
        for piece in inputs[port]:
            yield from (operator := restarted(operator)).push(piece, port)
        yield from (operator := restarted(operator)).finish(port)


@pytest.mark.parametrize("frame", FRAMES.values(), ids=list(FRAMES))
def test_every_operator_of_a_plan(frame):
    stages = [each for each in stages_of(Execution(frame.relation).root) if isinstance(each, Apply)]
    assert stages
    for stage in stages:
        inputs = [
            [part for piece in Run().pieces(each) for part in slices(piece, 5)]
            for each in stage.inputs
        ]
        whole = drive(stage.operator, *(each.__iter__ for each in inputs))
        expected = concat_pieces(list(whole)).to_pylist()
        assert expected
        assert concat_pieces(list(restarting(stage.operator, inputs))).to_pylist() == expected
