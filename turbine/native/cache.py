"""Finding machine code: in memory, in the package or on disk, or else by compiling it.

A process that finds all its code never imports Numba.
"""

import os
import weakref
from collections import Counter, OrderedDict
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING

from turbine.forking import compiler_lock
from turbine.native import stores, targets
from turbine.native.linker import MachineCode, ObjectCode
from turbine.native.targets import Target
from turbine.profiling import COMPILING, timing

if TYPE_CHECKING:
    from turbine.native.compiler import Compiled

# `turbine-compile --warm` sets this variable to the CPU levels that it fills the cache for.
WARMING = "TURBINE_WARMING"
MAX_RECENT = 256  # functions that stay loaded though no program uses them

counts: Counter[str] = Counter()  # this process's cache statistics, such as hits and compilations
# This is called before each function is compiled, so that a thread which compiles many of them can
# attend to other things in between. It may raise, to abandon the work.
before_compiling: ContextVar[Callable[[], None]] = ContextVar("compiling", default=lambda: None)

_disk = stores.DiskCache()
_loaded: weakref.WeakValueDictionary[str, MachineCode] = weakref.WeakValueDictionary()
_recent: OrderedDict[str, MachineCode] = OrderedDict()


@timing(COMPILING)
def load(
    key: str,
    build: Callable[[Target], "Compiled"],
    load_routine: Callable[[str], MachineCode],
    counter: str = "routine",
) -> MachineCode:
    """Return the machine code with a key, which `build` compiles for a CPU if it is not stored.

    `load_routine` supplies each routine that the code calls. `counter` is the prefix under which
    hits are recorded in `counts`.
    """
    with compiler_lock:
        if loaded := _loaded.get(key):
            counts[f"{counter} memory hits"] += 1
        else:
            code = _object_code(key, build, counter)
            callees = {name: load_routine(name) for name in code.routines}
            loaded = _loaded[key] = MachineCode(code, callees)
        _recent[key] = loaded
        _recent.move_to_end(key)
        if len(_recent) > MAX_RECENT:
            _recent.popitem(last=False)
        return loaded


def is_ready(key: str) -> bool:
    """Return whether some code can be had without waiting for the compiler, or should be made."""
    return key in _loaded or WARMING in os.environ or _stored_for_host(key) is not None


def store(key: str, build: Callable[[Target], "Compiled"], target: Target) -> ObjectCode:
    """Compile some code for a CPU, and write it to the cache on disk."""
    before_compiling.get()()
    code = build(target).object_code()
    _disk.write(key, target, code, is_needed=WARMING in os.environ)
    return code


def _object_code(key: str, build: Callable[[Target], "Compiled"], counter: str) -> ObjectCode:
    for level in filter(None, os.environ.get(WARMING, "").split(",")):
        if _stored(key, targets.level(level)) is None:
            store(key, build, targets.level(level))
    if stored := _stored_for_host(key):
        counts[f"{counter} disk hits"] += 1
        return stored
    return store(key, build, targets.host())


def _stored_for_host(key: str) -> ObjectCode | None:
    """Return the stored code that suits this CPU best: its own, or that of the highest level."""
    candidates = [targets.host(), *map(targets.level, targets.host_levels())]
    return next(filter(None, (_stored(key, target) for target in candidates)), None)


def _stored(key: str, target: Target) -> ObjectCode | None:
    prebuilt = stores.PREBUILT / stores.file_name(key, target)
    return stores.read_entry(prebuilt) or _disk.read(key, target)
