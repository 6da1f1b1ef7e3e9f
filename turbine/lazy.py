"""Modules that are imported when they are first used, to keep a short script's start quick."""

from typing import Any

from turbine import forking


class LazyModule:
    """A stand-in for a module, which imports it when one of its attributes is first read.

    For type checkers, import the real module under `if TYPE_CHECKING`, and this under `else`.
    """

    __slots__ = ("__dict__", "_module_name")

    def __init__(self, name: str) -> None:
        self._module_name = name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # a probe, such as `inspect` makes of every global
            raise AttributeError(name)
        module = forking.import_module(self._module_name)
        self.__dict__ = vars(module)  # later reads then cost no more than the module's own
        return getattr(module, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return LazyModule, (self._module_name,)  # cloudpickle takes a lambda's globals along


# This takes longer to import than the rest of pyarrow, and a plan of kernels never calls it.
pc = LazyModule("pyarrow.compute")
