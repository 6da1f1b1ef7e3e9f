"""As much of the fuzzer as there is time for on every level."""

import pytest

from tests.fuzz import search
from tests.fuzz.aggregates import Aggregates
from tests.fuzz.expressions import Expressions


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", [Expressions, Aggregates])
def test_no_difference(kind, seed):
    search.run(kind, seed)
