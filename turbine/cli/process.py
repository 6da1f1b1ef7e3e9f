"""Settings for the command's own process, which shorten its start and its exit.

They affect other libraries, so nothing but the command may use them. This module must be imported
before NumPy and pyarrow are.
"""

import contextlib
import gc
import os
import re
import sys
from collections.abc import Iterator, Sequence

PYTHON_OBJECT = re.compile(r"(.+\.py|[\w.]+):(\w+)")  # an argument file.py:name or module:name


class _PandasBlocker:
    """An import hook that hides pandas, which pyarrow would import just to check a value's type."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("turbine-compile does not load pandas for SQL", name=name)


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """Keep the garbage collector from searching the objects that a block's imports create."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextlib.contextmanager
def tuned_for(arguments: Sequence[str]) -> Iterator[None]:
    """Tune the process for a command with these arguments, which is the last thing that it runs."""
    if not has_only_sql(arguments):  # a user's code must find Python as it usually is
        yield
        return
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or NumPy starts a thread for each core
    sys.meta_path.insert(0, _PandasBlocker())
    try:
        yield
    finally:
        gc.freeze()  # so that Python does not search every object for cycles as it exits


def has_only_sql(arguments: Sequence[str]) -> bool:
    """Return whether the arguments have SQL to compile, and name no Python object or script."""
    options = {word.partition("=")[0] for word in arguments if word.startswith("--")}
    values = (word.partition("=")[2] if word.startswith("--") else word for word in arguments)
    return not options.isdisjoint(("--input", "--schema")) and not any(
        PYTHON_OBJECT.fullmatch(value.strip()) or value.endswith(".py") for value in values
    )
