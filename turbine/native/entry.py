"""A pipeline as a built-in function of Python's, so that a small batch runs no bytecode.

The function accepts a batch that it can borrow, and hands any other to a function in Python.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

from turbine.native import memory
from turbine.native.cpp_objects import CppBatch
from turbine.native.exchange import NEEDS_EXPORT, Pipeline, batch_on_loan, run_pipeline
from turbine.native.job import OK
from turbine.native.memory import words_at
from turbine.native.routines import inline, intrinsic, routine
from turbine.native.structs import Address, Struct

MIN_ROWS_TO_RELEASE_GIL = 1 << 12
_TAKES_ONE_ARGUMENT = 8  # CPython's METH_O


class Entry(Struct):
    """What the function needs. Python's objects are given by their `id`s."""

    is_busy: bool = False  # whether the pipeline is serving a call
    pipeline: Address = 0
    most_rows: int = 0
    import_result: Address = 0  # a function, whose arguments are the next two objects
    result_out: Address = 0
    result_type: Address = 0
    if_declined: Address = 0  # the function for a batch that has not been run
    if_failed: Address = 0  # the function for a batch whose run gave a bad status


def _of_python(name: str) -> Callable[..., Address]:
    """Return a function of CPython's C API, all of whose arguments are words."""
    return intrinsic(lambda code, *args: code.call_named(name, code.i64, *args))


_tuple_item, _as_address = _of_python("PyTuple_GetItem"), _of_python("PyLong_AsVoidPtr")
_release_gil, _acquire_gil = _of_python("PyEval_SaveThread"), _of_python("PyEval_RestoreThread")
_vector_call = _of_python("PyObject_Vectorcall")


@inline
def _call(function: Address, count: int, first: Address, second: Address) -> Address:
    """Call a Python function on one object or two. Return a new reference, or 0 if it raised."""
    args = memory.stack(16)
    words_at(args)[0], words_at(args)[1] = first, second
    return _vector_call(function, args, count, 0)


@inline
def _run(entry: Entry, batch: Address) -> int:
    pipeline = Pipeline.at(entry.pipeline)
    pipeline.loan.batch = batch
    source = batch_on_loan(pipeline.loan)
    rows = CppBatch.at(source).rows if source else 0
    if not 0 < rows <= entry.most_rows:
        return NEEDS_EXPORT
    thread = _release_gil() if rows >= MIN_ROWS_TO_RELEASE_GIL else 0
    status = run_pipeline(pipeline)
    if thread:
        _acquire_gil(thread)
    return status


@routine
def call_entry(owner: Address, batch: Address) -> Address:
    """Return the result for a batch. `owner` is a tuple that starts with an `Entry`'s address."""
    entry = Entry.at(_as_address(_tuple_item(owner, 0)))
    if entry.is_busy:  # the GIL guards this flag
        return _call(entry.if_declined, 1, batch, 0)
    entry.is_busy = True
    status = _run(entry, batch)
    result = (
        _call(entry.import_result, 2, entry.result_out, entry.result_type) if status == OK else 0
    )
    entry.is_busy = False
    if status == OK:
        return result
    return _call(entry.if_declined if status == NEEDS_EXPORT else entry.if_failed, 1, batch, 0)


class _MethodDefinition(ctypes.Structure):
    """CPython's `PyMethodDef`."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


@functools.cache
def _function_maker() -> Callable[[tuple[Any, ...]], Any]:
    """Return the function that binds `call_entry` to an owner."""
    definition = _MethodDefinition(b"run_batch", call_entry.code.address, _TAKES_ONE_ARGUMENT)
    # Python reads the definition even as it frees a function at exit, so it must never be freed.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(definition))
    prototype = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    )
    new = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
    return lambda owner: new(ctypes.addressof(definition), owner, None)


def as_builtin(
    pipeline: Pipeline,
    most_rows: int,
    import_result: Callable[[Address, Any], Any],
    result_type: object,
    *,
    if_declined: Callable[[Any], Any],
    if_failed: Callable[[Any], Any],
) -> Callable[[Any], Any]:
    """Return the function that runs a pipeline on a batch. See `Entry` for the arguments."""
    objects = import_result, pipeline.result_out.address, result_type, if_declined, if_failed
    entry = Entry(False, pipeline.address, most_rows, *map(id, objects))
    function: Callable[[Any], Any] = _function_maker()((entry.address, entry, pipeline, objects))
    return function
