"""Generates functions.md from the built-in functions' docstrings. Run it with `make docs`."""

import inspect
import re
import sys
from collections import defaultdict
from pathlib import Path

import turbine.sql.aggregates  # noqa: F401 (it adds to SQL_AGGREGATES)
from turbine import aggregates as agg
from turbine import functions as fn
from turbine.aggregates.definitions import AGGREGATES, SQL_AGGREGATES
from turbine.expr.node import CATALOG

PAGE = Path(__file__).with_name("functions.md")
INTRODUCTION = """\
# Functions

<!-- `make docs` generates this page from the functions' docstrings. Edit those instead. -->

This page lists the built-in functions in `turbine.functions`, each with an example. A function
takes expressions or column names, and returns an expression. The examples use `evaluate`, which
runs an expression on lists of values, and they assume these imports:

```python
>>> from datetime import date, datetime, timedelta
>>> from turbine import evaluate, functions as fn
>>> evaluate(fn.upper(fn.trim("name")), name=[" tea ", None])
['TEA', None]

```

[Expressions](expressions.md) explains the rules for types, nulls and errors. If the function that
you need is not here, you can [write your own](udfs.md).
"""


def render_call(name: str, definition: object) -> str:
    """Return a name followed by its parameters, without their annotations."""
    signature = inspect.signature(definition)
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return name + str(inspect.Signature(parameters))


def render_aggregates() -> str:
    """Return the section on aggregates: a table of their signatures, meanings and SQL names."""
    sql_names = defaultdict(list)
    for sql_name, build in SQL_AGGREGATES.items():
        parameters = inspect.signature(build).parameters.values()
        required = {each.name: 1 for each in parameters if each.default is each.empty}
        example = build(**required)
        if not isinstance(example, agg.Aggregate) or example.where:  # SQL builds it from others
            continue
        options = re.findall(r"(\w+)=(\w+)(?=[,)])", repr(example))  # that SQL's meaning sets
        options = ["=".join(option) for option in options if option[0] not in required]
        spelling = sql_name.replace(" distinct", "(DISTINCT x)")
        sql_names[example.kind].append(f"`{spelling}`" + "".join(f" (`{o}`)" for o in options))
    lines = [
        "## Aggregates\n",
        "These are in `turbine.aggregates`. [Aggregates](aggregates.md) shows how to use them.\n",
        "| Aggregate | Result | In SQL |\n|---|---|---|",
    ]
    for name, definition in sorted(AGGREGATES.items()):
        if name in agg.__all__:
            meaning, in_sql = " ".join(definition.__doc__.split()), ", ".join(sql_names[name])
            lines.append(f"| `{render_call(name, definition)}` | {meaning} | {in_sql} |")
    return "\n".join([*lines, ""])


def render_function(name: str, definition: object) -> str:
    """Return one function's section: its signature, its description and its examples."""
    call = render_call(name, definition)
    symbol = CATALOG[name].symbol if name in CATALOG else None
    text, _, examples = inspect.getdoc(definition).partition(">>>")
    heading = f"### `{call}`" + (f" or `{symbol}`" if symbol else "")
    return f"{heading}\n\n{text}```python\n>>>{examples}\n\n```\n"


def render() -> str:
    """Return the whole page, with an index and then a section for each module of functions."""
    families = defaultdict(list)
    for name in fn.__all__:
        if inspect.isfunction(definition := getattr(fn, name)):
            families[sys.modules[definition.__module__]].append(name)
    index, sections = ["| Family | Functions |", "|---|---|"], []
    for module in sorted(families, key=lambda module: "core" not in module.__name__):
        names = sorted(families[module], key=list(vars(module)).index)
        title = module.__name__.rpartition(".")[2].replace("_", " ").capitalize()
        anchor = title.lower().replace(" ", "-")
        index.append(f"| [{title}](#{anchor}) | {' '.join(f'`{n}`' for n in names)} |")
        sections.append(f"## {title}\n\n{module.__doc__}\n")
        sections += [render_function(name, getattr(fn, name)) for name in names]
    return "\n".join([INTRODUCTION, *index, "", *sections, render_aggregates()])


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
