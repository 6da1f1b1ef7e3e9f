"""The checks of a new step of a plan that need no data."""

from typing import TypeVar

from turbine.errors import ExpressionError, NamingError
from turbine.operators.pieces import OP, ROW
from turbine.planner.columns import References
from turbine.relational.plan import (
    AsOfJoin,
    Join,
    KeepFirst,
    KeepLast,
    LateralJoin,
    Limit,
    Project,
    Relation,
    Sort,
    Union,
    Window,
)

R = TypeVar("R", bound=Relation)

# A subquery reads the columns of an enclosing query under names that start with this.
OUTER = "$outer:"


def checked(step: R) -> R:
    """Return a step, or raise an error if it does not suit its inputs."""
    if step.is_stream:
        _check_stream(step)
    references = References(step.nodes)
    names = [name for each in step.inputs for name in each.names.known]
    if all(each.names.is_complete for each in step.inputs):
        outer = {each.name for each in references.columns if each.name.startswith(OUTER)}
        references.locate([*names, *outer.difference(names)])
    else:
        references.refuse_bare(names)
    if isinstance(step, LateralJoin):
        refuse_clashes(step)
    for function in references.functions:
        if function.concurrency and not step.is_stream:
            raise ExpressionError(
                f"{function.name} sets concurrency, but in batch mode the engine chooses it; "
                "leave it out, or read the input with from_stream()"
            )
    return step


def refuse_clashes(join: LateralJoin) -> None:
    """Raise if a column of the table function has the name of one of the input's."""
    for name in join.columns:
        if join.keeps_others and name in join.input.names.known:
            raise NamingError(
                f"both the frame and {join.function.name} have a column {name!r}; use alias()"
            )


def _check_stream(step: Relation) -> None:
    match step:
        case Sort():
            raise ExpressionError(
                "a stream has no end to sort by; collect() it first, or use from_arrow()"
            )
        case Window():
            raise ExpressionError(
                "a window function waits for the end of its input, which a stream lacks; collect() "
                "it first, or use unique() to keep the first row of each key"
            )
        case KeepLast():
            raise ExpressionError(
                'a stream has no last row; collect() it first, or use keep="first"'
            )
        case LateralJoin() if step.order_by:
            raise ExpressionError(
                "a stream cannot be ordered, as an earlier row may yet come; leave out order_by, "
                "and each partition sees its rows as they arrive"
            )
        case Join() | AsOfJoin() if step.inputs[1].is_stream:
            raise ExpressionError(
                "the right side of a join is read to its end first, so it cannot be a stream; put "
                "the stream on the left, or collect() it"
            )
    refuse_on_changes(step)


def refuse_on_changes(step: Relation) -> None:
    """Raise an error if a step's input has updates and deletes, and the step cannot take them."""
    if not any(each.has_changes for each in step.inputs):
        return
    match step:
        case Limit() | KeepFirst():
            raise ExpressionError("a limit would drop some of the changes; limit the input instead")
        case Join() | AsOfJoin() | Union():
            raise ExpressionError(
                "input that has updates and deletes cannot be joined or concatenated; do that "
                "before the aggregation"
            )
        case LateralJoin():
            raise ExpressionError(
                f"{step.function.name} cannot run on input that has updates and deletes; "
                "call it before the aggregation"
            )
        case Project(columns=columns) if OP in columns and columns[OP].options.get("name") != OP:
            raise ExpressionError(f"{OP!r} says how each row changes, and cannot be replaced")
        case Project(columns=columns) if ROW in columns:
            raise ExpressionError(f"the name {ROW!r} is reserved in a stream; rename yours")
    references = References(step.nodes)
    if references.locks:  # a row would be retracted with another value than it was added with
        raise ExpressionError(
            "a lookup can change, so it cannot be read on input that has updates and deletes; "
            "read it before the aggregation"
        )
    for function in references.functions:
        if function.concurrency or not function.deterministic:
            what = "sets concurrency" if function.concurrency else "is not deterministic"
            raise ExpressionError(
                f"{function.name} {what}, so it cannot run on input that has updates and deletes; "
                "call it before the aggregation, or declare it without that option"
            )
