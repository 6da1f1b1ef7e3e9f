"""The catalog of built-in functions, in one module for each family.

A function is a declaration, which gives its signature and docstring, and a *rule*, which builds its
typed result from typed arguments when an expression is bound to a schema. Each family lists its
functions in `__all__`. The packages `numbers`, `text` and `times` also hold the helpers of their
families, and `types` holds the type rules that all of them share.

An array function may also have a *kernel form*, which the planner uses to run it inside a kernel.
The helpers that are named `_fuse_...` build those forms.
"""

# ruff: noqa: F403, F405

from typing import TYPE_CHECKING, NoReturn

from turbine.expr import Expr as Expr
from turbine.expr.advice import unknown_name
from turbine.expr.node import CATALOG
from turbine.functions.comparison import *
from turbine.functions.conditional import *
from turbine.functions.core import *
from turbine.functions.encodings import *
from turbine.functions.hashes import *
from turbine.functions.json.casts import *
from turbine.functions.json.extraction import *
from turbine.functions.logic import *
from turbine.functions.nested.constructors import *
from turbine.functions.nested.elements import *
from turbine.functions.nested.lambdas import *
from turbine.functions.nested.reshaping import *
from turbine.functions.nested.searches import *
from turbine.functions.nested.summaries import *
from turbine.functions.numbers.arithmetic import *
from turbine.functions.numbers.bits import *
from turbine.functions.numbers.factors import *
from turbine.functions.numbers.hyperbolic import *
from turbine.functions.numbers.numeric import *
from turbine.functions.numbers.powers import *
from turbine.functions.numbers.trigonometry import *
from turbine.functions.text.characters import *
from turbine.functions.text.graphemes import *
from turbine.functions.text.padding import *
from turbine.functions.text.printing import *
from turbine.functions.text.regex import *
from turbine.functions.text.similarity import *
from turbine.functions.text.slicing import *
from turbine.functions.text.strings import *
from turbine.functions.times.buckets import *
from turbine.functions.times.construction import *
from turbine.functions.times.durations import *
from turbine.functions.times.fields import *
from turbine.functions.times.local_time import *
from turbine.functions.times.now import *
from turbine.functions.times.temporal import *
from turbine.functions.types.casts import *
from turbine.functions.web import *
from turbine.functions.windows import *

if not TYPE_CHECKING:
    __all__ = ["Expr", "col", "lit", *CATALOG]
    if _unlisted := CATALOG.keys() - globals().keys():
        raise ImportError(f"add {sorted(_unlisted)} to __all__ in the module that declares it")

    def __getattr__(name: str) -> NoReturn:
        raise (
            AttributeError(name) if name.startswith("_") else unknown_name(__name__, name, __all__)
        )
