"""The base class that gives expressions the catalog's functions as methods."""


class Methods:
    """`@function` adds each function here. Editors read the list in methods.pyi."""

    __slots__ = ()
