"""Raw memory for native code: pointers, the stack, the C heap, and calls through an address.

Most functions here are intrinsics. The body of one runs while a caller is compiled, and emits the
LLVM instructions for the call. Callers leave out its first parameter.
"""

from __future__ import annotations

import mmap
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from turbine.native.routines import intrinsic
from turbine.native.structs import Address, Bytes, Floats, Int32s, Words

if TYPE_CHECKING:
    from llvmlite.ir import Value

    from turbine.native.emitter import Emitter

words_at: Callable[[Address], Words] = intrinsic(lambda c, at: c.pointer_to(c.i64, at), Words)
int32s_at: Callable[[Address], Int32s] = intrinsic(lambda c, at: c.pointer_to(c.i32, at), Int32s)
bytes_at: Callable[[Address], Bytes] = intrinsic(lambda c, at: c.pointer_to(c.i8, at), Bytes)
floats_at: Callable[[Address], Floats] = intrinsic(lambda c, at: c.pointer_to(c.f64, at), Floats)


@intrinsic
def address_of(code: Emitter, pointer: Value) -> Value:
    return code.ptrtoint(pointer, code.i64)


@intrinsic
def stack(code: Emitter, size: Value) -> Value:
    """Return the address of new bytes that last until the calling function returns."""
    space = code.alloca(code.i8, size)
    space.align = 64
    return code.ptrtoint(space, code.i64)


def _emit_list(code: Emitter, *structs: Value) -> Value:
    words = code.pointer_to(code.i64, code.reserve(8 * len(structs)))
    for index, struct in enumerate(structs):
        code.store(code.ptrtoint(struct, code.i64), code.gep(words, [code.i64(index)]))
    return words


list_of = intrinsic(_emit_list, Words)  # the addresses of some structs, in an array on the stack


def constant_words(values: Sequence[int]) -> Callable[[], Words]:
    """Return a native function that gives a pointer to a table of these words."""
    return intrinsic(lambda code: code.constant_table(code.i64, values), Words)


@intrinsic
def prefetch(code: Emitter, address: Value) -> None:
    """Hint that the cache line at an address will soon be read. The address need not be valid."""
    code.prefetch(address)


@intrinsic
def load_word(code: Emitter, address: Value) -> Value:
    """Read eight bytes at any alignment."""
    return code.load_at(address, code.i64)


@intrinsic
def gather_words(code: Emitter, target: Value, addresses: Value) -> None:
    """Load the word at each of 64 addresses. On many CPUs a gather instruction is slower."""
    for index in map(code.i64, range(64)):
        word = code.load_at(code.load(code.gep(addresses, [index])), code.i64)
        code.store(word, code.gep(target, [index]))


@intrinsic
def store_word(code: Emitter, address: Value, word: Value) -> None:
    """Write eight bytes at any alignment."""
    code.store_at(address, word)


@intrinsic
def byte_at(code: Emitter, address: Value) -> Value:
    """Read an unsigned byte into an i64. Numba would make a float of a u64 mixed with an i64."""
    return code.zext(code.load_at(address, code.i8), code.i64)


@intrinsic
def malloc(code: Emitter, size: Value) -> Value:
    return code.ptrtoint(code.call_named("malloc", code.pointer, size), code.i64)


@intrinsic
def calloc(code: Emitter, size: Value) -> Value:
    return code.ptrtoint(code.call_named("calloc", code.pointer, size, code.i64(1)), code.i64)


@intrinsic
def realloc(code: Emitter, address: Value, size: Value) -> Value:
    old = code.pointer_to(code.i8, address)
    return code.ptrtoint(code.call_named("realloc", code.pointer, old, size), code.i64)


@intrinsic
def free(code: Emitter, address: Value) -> None:
    code.call_named("free", code.void, code.pointer_to(code.i8, address))


@intrinsic
def use_huge_pages(code: Emitter, address: Value, size: Value) -> None:
    """Advise Linux to map a large block with huge pages, which makes random access far cheaper."""
    if sys.platform == "linux":
        first_page = code.pointer_to(code.i8, code.and_(address, code.i64(-mmap.PAGESIZE)))
        code.call_named("madvise", code.i32, first_page, size, code.i32(mmap.MADV_HUGEPAGE))


@intrinsic
def compare(code: Emitter, a: Value, b: Value, size: Value) -> Value:
    """Compare bytes as `memcmp` does."""
    pointers = [code.pointer_to(code.i8, address) for address in (a, b)]
    return code.sext(code.call_named("memcmp", code.i32, *pointers, size), code.i64)


@intrinsic
def copy(code: Emitter, target: Value, source: Value, size: Value) -> None:
    """Copy bytes as `memcpy` does."""
    pointers = [code.pointer_to(code.i8, address) for address in (target, source)]
    code.call_named("memcpy", code.pointer, *pointers, size)


@intrinsic
def move(code: Emitter, target: Value, source: Value, size: Value) -> None:
    """Copy bytes that may overlap, as `memmove` does."""
    pointers = [code.pointer_to(code.i8, address) for address in (target, source)]
    code.call_named("memmove", code.pointer, *pointers, size)


@intrinsic
def fill(code: Emitter, target: Value, byte: Value, size: Value) -> None:
    """Set bytes as `memset` does."""
    pointer = code.pointer_to(code.i8, target)
    code.call_named("memset", code.pointer, pointer, code.trunc(byte, code.i32), size)


@intrinsic
def copy_line_past_cache(code: Emitter, target: Value, source: Value) -> None:
    """Copy 64 aligned bytes with a non-temporal store. A `fence` must follow."""
    line = code.load_at(source, code.vector(code.i64, 8), align=64)
    store = code.store_at(target, line, align=64)
    store.set_metadata("nontemporal", code.module.add_metadata([code.i32(1)]))


@intrinsic
def fence(code: Emitter) -> None:
    code.fence("seq_cst")


@intrinsic
def exchange(code: Emitter, address: Value, word: Value) -> Value:
    """Replace a word atomically, and return what it was."""
    return code.atomic_rmw("xchg", code.pointer_to(code.i64, address), word, "acq_rel")


@intrinsic
def call_function(code: Emitter, address: Value, *args: Value) -> Value:
    """Call the C function at an address, which takes words and returns one."""
    return code.call_at(address, code.i64, *args)


@intrinsic
def call_procedure(code: Emitter, address: Value, *args: Value) -> None:
    """Call the C function at an address, which takes words and returns nothing."""
    code.call_at(address, code.void, *args)
