"""Writes functions.md from the definitions. Run it with `make docs`."""

import inspect
import sys
from collections import defaultdict
from pathlib import Path

from turbine import functions as fn
from turbine.expr.node import CATALOG

PAGE = Path(__file__).with_name("functions.md")
INTRODUCTION = """\
# Functions

<!-- Generated from the definitions by `make docs`. -->

[Expressions](expressions.md) has the rules for types, nulls and failures. The examples assume:

```python
>>> from datetime import date, datetime
>>> from turbine import evaluate, functions as fn

```
"""


def entry(name: str, definition: object) -> str:
    signature = inspect.signature(definition)
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    call = name + str(inspect.Signature(parameters))
    symbol = CATALOG[name].symbol if name in CATALOG else None
    text, _, examples = inspect.getdoc(definition).partition(">>>")
    heading = f"### `{call}`" + (f" or `{symbol}`" if symbol else "")
    return f"{heading}\n\n{text}```python\n>>>{examples}\n\n```\n"


def render() -> str:
    families = defaultdict(list)
    for name in fn.__all__:
        if inspect.isfunction(definition := getattr(fn, name)):
            families[sys.modules[definition.__module__]].append(name)
    index, sections = ["| Family | Functions |", "|---|---|"], []
    for module in sorted(families, key=lambda module: "core" not in module.__name__):
        names = sorted(families[module], key=list(vars(module)).index)
        title = module.__name__.rpartition(".")[2].capitalize()
        index.append(f"| [{title}](#{title.lower()}) | {' '.join(f'`{n}`' for n in names)} |")
        sections.append(f"## {title}\n\n{module.__doc__}\n")
        sections += [entry(name, getattr(fn, name)) for name in names]
    return "\n".join([INTRODUCTION, *index, "", *sections])


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
