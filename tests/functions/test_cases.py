import pickle
from decimal import Decimal

import pyarrow as pa
import pytest

import turbine
from tests.arrow.layouts import LAYOUTS, exactly
from tests.functions.case import Fails
from tests.functions.cases import CASES
from turbine import functions as fn
from turbine.expr.node import COLUMN, Node, literal, walk

every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: repr(case.expr)[:70])


def good_rows(case):
    return [row for row, value in enumerate(case.expected) if not isinstance(value, Fails)]


def check(program, case, rows, layout):
    result = program(LAYOUTS[layout](case.batch.take(pa.array(rows, pa.int64()))))
    assert result.type == case.dtype, layout
    assert exactly(result) == exactly([case.expected[row] for row in rows]), layout


@every_case
def test_in_every_layout_and_length(case):
    program, good = turbine.compile(case.expr), good_rows(case)
    for layout in LAYOUTS:
        for length in (len(good), 0, 1, 7, 8, 9, 63, 64, 65, 300):
            check(program, case, (good * length)[:length], layout)
        for row in set(range(len(case.expected))) - set(good):
            before = (good * 70)[:70]
            with pytest.raises(turbine.ComputeError, match=case.expected[row].words) as failure:
                check(program, case, [*before, row, *good, row], layout)
            assert failure.value.row == len(before), layout


@every_case
def test_with_constants_for_columns(case):
    for row, expected in enumerate(case.expected):
        rebuilt = {}
        for node in walk([case.expr.node]):
            if node.function == COLUMN:
                rebuilt[node] = literal(case.batch[node.options["name"]][row])
            else:
                rebuilt[node] = Node(
                    node.function, tuple(map(rebuilt.get, node.args)), node.options
                )
        program = turbine.compile(fn.Expr(rebuilt[case.expr.node]))
        if isinstance(expected, Fails):
            with pytest.raises(turbine.ComputeError, match=expected.words):
                program({"row": [1, 2]})
        else:
            assert exactly(program({"row": [1, 2]})) == exactly([expected] * 2)


@pytest.mark.parametrize("case", CASES[::3], ids=lambda case: repr(case.expr)[:70])
def test_rows_that_where_drops_cannot_fail(case):
    good = good_rows(case)
    keep = [True if row in good else (False, None)[row % 2] for row in range(len(case.expected))]
    batch = case.batch.append_column("keep", pa.array(keep, pa.bool_()))
    program = turbine.compile(case.expr, where="keep")
    for layout, arrange in LAYOUTS.items():
        result = program(arrange(pa.concat_batches([batch] * 40)))
        assert exactly(result) == exactly([case.expected[row] for row in good] * 40), layout


@every_case
def test_prints_as_python_that_builds_it_and_pickles(case):
    import datetime

    rebuilt = eval(
        repr(case.expr), {**vars(fn), "datetime": datetime, "pa": pa, "Decimal": Decimal}
    )
    check(pickle.loads(pickle.dumps(turbine.compile(rebuilt))), case, good_rows(case), "plain")
