"""The `turbine-compile` command."""

from turbine.cli.command import main

__all__ = ["main"]
