"""The registry of entries, each of which tells the fuzzer how to build a call of a function."""

from collections.abc import Callable
from typing import NamedTuple

from tests.functions import oracle
from tests.functions.oracle import FLOATS, INTEGERS, strict

ORDERED = ("number", "str", "time")
ANY = (*ORDERED, "bool")


class Entry(NamedTuple):
    name: str
    make: Callable  # takes the grower, the function's name and the kind of result wanted
    kinds: tuple
    weight: float
    is_exact: bool  # an inexact result is never used as an argument


ENTRIES = {}


def entry(names, *kinds, weight=1, is_exact=True):
    def register(make):
        for name in names.split() if isinstance(names, str) else names:
            ENTRIES[name] = Entry(name, make, kinds, weight, is_exact)
        return make

    return register


def quoted(text):
    return f"decode(unhex('{text.encode().hex()}'))"


def typed(function, dtype):
    """Wrap a function so that its numeric arguments are first converted to a common type."""
    convert = strict(lambda x: oracle.fit(x, dtype) if dtype in INTEGERS + FLOATS else x)
    return lambda *args: function(*map(convert, args))
