"""The `turbine-compile` command."""

import importlib
import sys
from collections.abc import Callable, Sequence

from turbine.cli import process

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status.

    Without `argv` it takes the process's own arguments, and tunes the process for one short job.
    """
    if argv is not None:
        return _import_command()(argv)
    arguments = sys.argv[1:]
    with process.tuned_for(arguments):
        with process.importing():
            command = _import_command()
            if process.has_only_sql(arguments):
                importlib.import_module("turbine.sql.expressions")  # and with it, sqlglot
        return command(arguments)


def _import_command() -> Callable[[Sequence[str]], int]:
    from turbine.cli.command import main  # not at the top, as the tuning must come first

    return main
