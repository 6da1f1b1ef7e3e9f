"""Planning a small program as a large one is planned."""

import contextlib
from unittest import mock

from turbine.codegen import fold_source
from turbine.planner import schedule


@contextlib.contextmanager
def cutting_up():
    with (
        mock.patch.object(schedule, "MOST_STEPS", 2),
        mock.patch.object(fold_source, "MOST_FOLDS", 1),
    ):
        yield
