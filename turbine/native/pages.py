"""Allocating the large blocks of hash tables, on huge pages where the system has them.

Faulting in small pages costs more than filling a table does, and they slow random access too.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from turbine.native import memory
from turbine.native.routines import inline, intrinsic
from turbine.native.structs import Address

if TYPE_CHECKING:
    from llvmlite.ir import Value

    from turbine.native.emitter import Emitter

HUGE_PAGE = 1 << 21  # in bytes
_HUGE_PAGES_FROM = HUGE_PAGE // 2
_CLEARED_UP_TO = 1 << 25  # a larger block comes straight from the system, and is zero already


@intrinsic
def _malloc_at_huge_page(code: Emitter, size: Value) -> Value:
    if sys.platform == "linux":
        block = code.call_named("aligned_alloc", code.pointer, code.i64(HUGE_PAGE), size)
    else:
        block = code.call_named("malloc", code.pointer, size)
    return code.ptrtoint(block, code.i64)


@inline
def _advised(address: Address, size: int) -> Address:
    if address:
        memory.use_huge_pages(address, size)
    return address


@inline
def allocate(size: int) -> Address:
    """Do what `malloc` does."""
    if size < _HUGE_PAGES_FROM:
        return memory.malloc(size)
    size = (size + HUGE_PAGE - 1) & -HUGE_PAGE
    return _advised(_malloc_at_huge_page(size), size)


@inline
def allocate_zeros(size: int) -> Address:
    """Do what `calloc` does."""
    if size < _HUGE_PAGES_FROM:
        return memory.calloc(size)
    if size > _CLEARED_UP_TO:
        return _advised(memory.calloc(size), size)
    address = allocate(size)
    if address:
        memory.fill(address, 0, size)
    return address


@inline
def reallocate(old: Address, used: int, size: int) -> Address:
    """Do what `realloc` does, but keep only the bytes that are `used`."""
    if size < _HUGE_PAGES_FROM:
        return memory.realloc(old, size)
    if size > 4 * _CLEARED_UP_TO:  # the system moves such a block without a second copy of it
        return _advised(memory.realloc(old, size), size)
    address = allocate(size)
    if address and old:
        memory.copy(address, old, used)
        memory.free(old)
    return address
