"""Keeps Turbine usable after a fork, where the child inherits locks but not their threads."""

import concurrent.futures.thread  # noqa: F401
import contextlib
import functools
import importlib
import logging  # noqa: F401
import os
import sys
import threading
import weakref
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        """A `cached_property` without Python 3.11's lock, which a child could inherit held.

        That lock is shared by all instances, and is held for as long as a property compiles.
        """

        def __init__(self, func):
            super().__init__(func)
            self.lock = contextlib.nullcontext()


class StateLocks:
    """The two locks that guard state shared by threads, so that a fork sees it consistent.

    A fork waits for `change`, which is held while the state is being changed. It does not wait for
    `call`, which is also held while users' functions run, since those may wait for the fork.
    """

    __slots__ = ("__weakref__", "call", "change")

    def __init__(self) -> None:
        self.call, self.change = threading.Lock(), threading.RLock()
        _all_locks.add(weakref.ref(self, _all_locks.discard))


compiler_lock = threading.RLock()  # a fork waits for it, so no child inherits a half-run compiler

_all_locks: set[weakref.ref[StateLocks]] = set()
_importing_threads: list[int] = []  # a thread is listed once for each import that it is inside
_imports_changed = threading.Condition()
_this_fork = threading.local()
_one_fork_at_a_time = threading.Lock()


def import_module(name: str) -> ModuleType:
    """Import a module when it is first needed, and make a fork in another thread wait for that.

    A child that inherited a half-imported module would hang as soon as it imported it too.
    """
    with _imports_changed:
        _importing_threads.append(threading.get_ident())
    try:
        return importlib.import_module(name)
    finally:
        with _imports_changed:
            _importing_threads.remove(threading.get_ident())
            _imports_changed.notify_all()


def _live_locks() -> list[StateLocks]:
    return [locks for reference in _all_locks.copy() if (locks := reference()) is not None]


def _before_fork() -> None:
    _this_fork.held = held = contextlib.ExitStack()
    held.enter_context(_one_fork_at_a_time)
    for locks in _live_locks():
        held.enter_context(locks.change)
    held.enter_context(compiler_lock)  # only now, since a change may have to compile
    held.enter_context(_imports_changed)  # last, since both of those may have to import
    _imports_changed.wait_for(lambda: set(_importing_threads) <= {threading.get_ident()})


def _after_fork_in_parent() -> None:
    _this_fork.held.close()


def _after_fork_in_child() -> None:
    _this_fork.held.close()
    for locks in _live_locks():
        locks.call, locks.change = threading.Lock(), threading.RLock()


# Hooks that are registered later run earlier. Ours must run before the hooks of logging and of
# thread pools, which take locks that a state change may need in order to finish. That is why those
# modules are imported above.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )
