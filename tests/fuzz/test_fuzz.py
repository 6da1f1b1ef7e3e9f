import pytest

from tests.fuzz import aggregates, entries, search
from tests.fuzz.aggregates import Aggregates
from tests.fuzz.expressions import Expressions
from tests.fuzz.windows import Windows
from turbine import aggregates as agg
from turbine.expr.node import CATALOG

SEEDS = {Expressions: 30, Aggregates: 15, Windows: 100}


@pytest.mark.parametrize(
    ("kind", "seed"), [(kind, seed) for kind, count in SEEDS.items() for seed in range(count)]
)
def test_no_difference(kind, seed):
    search.run(kind, seed)


def test_every_function_and_aggregate_has_an_entry():
    assert set(entries.ENTRIES) == set(CATALOG)
    assert set(aggregates.ENTRIES) == set(agg.__all__) - {"Aggregate", "Multi"}
