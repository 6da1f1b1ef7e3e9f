"""Declaring native functions, and calling them from Python.

Numba learns what a function is through its `_numba_type_`, which it reads only while it compiles a
caller. That is why declaring one does not import Numba.
"""

import hashlib
import importlib
import inspect
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar, cast

from turbine.forking import cached_property
from turbine.native import cache, sources, targets
from turbine.native.linker import MachineCode
from turbine.native.targets import Target

if TYPE_CHECKING:
    from turbine.native.compiler import Compiled
    from turbine.native.emitter import Emitter

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])


class Routine(Generic[P, R]):
    """A function that is compiled with the package, or else on first use and then cached."""

    def __init__(self, function: Callable[P, R], name: str | None = None) -> None:
        assert name or "<locals>" not in function.__qualname__, "give the name that it is bound to"
        self.function = self.__wrapped__ = function
        self.name = f"{function.__module__}:{name or function.__name__}"
        self.__doc__ = function.__doc__

    def __call__(self, *args: P.args, **named: P.kwargs) -> R:
        """Run the machine code, with the GIL released."""
        if named:
            return self.releasing_gil(*args, *[named[name] for name in self._names[len(args) :]])
        return self.releasing_gil(*args)

    @cached_property
    def releasing_gil(self) -> Callable[..., R]:
        """The ctypes function that a call goes through."""
        return self.code.as_function(self._parameters)

    @cached_property
    def code(self) -> MachineCode:
        return cache.load(self.key, self.compile, linked_routine)

    @property
    def is_ready(self) -> bool:
        """Whether a call would not wait for the compiler, or the cache is being warmed."""
        return cache.is_ready(self.key)

    @property
    def key(self) -> str:
        """The name of its machine code in the cache. It changes with any source that it imports."""
        return f"{self.name} {sources.digest_of_module(self.function.__module__)}"

    def compile(self, target: Target | None = None) -> "Compiled":
        from turbine.native import compiler

        return compiler.compile_routine(self.function, target or targets.host())

    @cached_property
    def _parameters(self) -> list[Any]:
        annotations = inspect.get_annotations(self.function, eval_str=True)
        return [annotations[name] for name in self._names]

    @cached_property
    def _names(self) -> list[str]:
        return list(inspect.signature(self.function).parameters)

    @cached_property
    def _numba_type_(self) -> Any:
        from turbine.native import compiler

        return compiler.type_of_linked_call(self.name, self.function)

    def __reduce__(self) -> tuple[Any, ...]:
        return routine_named, (self.name,)


def routine(function: Callable[P, R], name: str | None = None) -> Routine[P, R]:
    """Declare a native function that is compiled once, and that its callers link to.

    Its annotations are its signature. A parameter is an `int`, a `bool`, a `float`, a struct or a
    pointer such as `Words`, and has no default. It returns a number or None, or to a native caller
    also a tuple of integers. A native caller that should inline it calls `inline(it.function)`.

    A routine is found by its module and name, so one that a factory makes needs the `name` that the
    module gives it.
    """
    if (name or function.__name__) in vars(sys.modules[function.__module__]):
        sources.forget()  # the module is being reloaded, perhaps after an edit
    return Routine(function, name)


class GeneratedRoutine(Routine[..., Any]):
    """A routine that is made from source text, which may use the names of a `library` module.

    The source defines the function `name`. It must hold no text of the user's. Its machine code is
    freed with this object.
    """

    def __init__(self, source: str, name: str, library: str) -> None:
        namespace = dict(vars(importlib.import_module(library)))
        exec(compile(source, f"<{name}>", "exec"), namespace)
        super().__init__(namespace[name], f"{name} {hashlib.sha256(source.encode()).hexdigest()}")
        self.source, self._arguments = source, (source, name, library)

    def __reduce__(self) -> tuple[Any, ...]:
        return GeneratedRoutine, self._arguments


def routine_named(name: str) -> Routine[..., Any]:
    """Return the routine whose `Routine.name` this is, importing its module if necessary."""
    module, _, attribute = name.partition(":")
    return cast(Routine[..., Any], getattr(importlib.import_module(module), attribute))


def linked_routine(name: str) -> MachineCode:
    """Load a fixed routine that some machine code calls."""
    return routine_named(name).code


class _NativeOnly:
    """A function that only native code can call. `define` makes its type, given the compiler."""

    def __init__(self, function: Callable[..., Any], define: Callable[[Any], Any]) -> None:
        self.__wrapped__, self._define = function, define
        self.__name__, self.__doc__ = function.__name__, function.__doc__

    def __call__(self, *args: object) -> None:
        raise TypeError(f"only native code can call {self.__name__}")

    @cached_property
    def _numba_type_(self) -> Any:
        from turbine.native import compiler

        return self._define(compiler)

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave Numba's type out of a pickle, as it means nothing in another process."""
        return _NativeOnly, (self.__wrapped__, self._define)


def inline(function: F, *, reassociates: bool = False) -> F:
    """Declare a function that is compiled into each routine or kernel that calls it.

    Numba infers its types at each call, so it may take and return anything that native code can.
    If it `reassociates`, LLVM may reorder its arithmetic on floats.
    """
    return cast(F, _NativeOnly(function, lambda jit: jit.type_of_inlined(function, reassociates)))


def intrinsic(
    emit: Callable[Concatenate["Emitter", P], Any], returns: Any = int
) -> Callable[P, Any]:
    """Declare a function of 64-bit integers by the LLVM instructions that `emit` writes for it."""
    return _NativeOnly(emit, lambda jit: jit.type_of_intrinsic(emit, returns))  # type: ignore[return-value]
