import pytest

from tests.formats.random_columns import route
from tests.streaming.kafka.registry import Registry


@pytest.fixture
def registry():
    with Registry() as started:
        yield started


@pytest.fixture(autouse=True)
def native_codecs():
    """Use the generated codecs however few the rows are. What they decline tests the rest."""
    with route(is_native=True):
        yield
