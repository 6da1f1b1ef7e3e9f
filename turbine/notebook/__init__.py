"""How things look in a notebook. The looks are attached here, as they draw on every layer."""

from turbine.dataframe import DataFrame
from turbine.expr import Expr
from turbine.notebook import frames, plans
from turbine.runtime.aggregator import Aggregator
from turbine.runtime.program import Program

for _kind, _show in (
    (Expr, plans.of_expression),
    (Program, plans.of_job),
    (Aggregator, plans.of_job),
    (DataFrame, frames.of_frame),
):
    _kind._repr_html_ = _show  # type: ignore[union-attr]
