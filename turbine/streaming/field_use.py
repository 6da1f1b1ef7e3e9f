"""Finds the fields that a handler reads, so that the others need not be decoded.

A handler gets an ordinary `RecordBatch`, so this is worked out from its bytecode. The answer is
known only if every use of the batch has one of the forms below. Any other use, such as returning
the batch or passing it to another function, may read any field.

    batch["name"]    batch.column("name")    batch.select(["name", ...])
    batch.num_rows   len(batch)              program(batch)    window.update(batch, state)

A program or window is looked up before the handler runs, so the handler must not call anything else
first, which might replace it. `JsonDecoder` deals with one that is replaced at any other time.
"""

import dis
import inspect
import re
from collections.abc import Iterator
from types import FunctionType
from typing import Any, NamedTuple

from turbine.errors import ExpressionError
from turbine.runtime.aggregator import Aggregator
from turbine.runtime.program import Program
from turbine.windowing.definitions import WindowDefinition

# The instructions that matter, as one letter each, so that a regular expression can match a use.
# Besides these, B loads the batch, 1 and 2 are calls with so many arguments, C runs other code in
# any other way, J jumps back, = assigns a name, and ? is anything else.
_LETTERS = {
    **dict.fromkeys(("LOAD_GLOBAL", "LOAD_DEREF"), "V"),  # a variable, as LOAD_FAST is
    **dict.fromkeys(("LOAD_ATTR", "LOAD_METHOD"), "A"),
    **dict.fromkeys(("BUILD_LIST", "LIST_EXTEND"), "L"),
    "LOAD_CONST": "K",
    "BINARY_SUBSCR": "S",
}
_NO_EFFECT = {"PRECALL", "PUSH_NULL", "EXTENDED_ARG", "NOP", "NOT_TAKEN"}
_USE = re.compile(r"B(?:KS|AK1|A(?:K+L|LKL)1|A)|VA*B(?:1|V2)")
_REFLECTION = {"locals", "vars", "eval", "exec", "_getframe", "currentframe", "breakpoint"}
_UPDATES = (WindowDefinition.update, Aggregator.update)


class _Token(NamedTuple):
    letter: str
    value: Any = None


class FieldUse:
    """What a handler's code does with its batch. A `partition_key` counts as read."""

    def __init__(self, handler: Any, partition_key: str | None = None) -> None:
        call = getattr(handler, "process", handler)
        self._function: Any = getattr(call, "__func__", call)
        self._bound: dict[str, Any] = {}  # the name and the value of `self`
        self._names = set() if partition_key is None else {partition_key}
        self._callees: list[list[str]] = []  # the dotted name of each function that gets the batch
        self._is_known = isinstance(self._function, FunctionType) and self._analyse(call)

    def _analyse(self, call: Any) -> bool:
        """Record each use of the batch, and return whether all of them are understood."""
        code = self._function.__code__
        parameters = list(code.co_varnames[: code.co_argcount])
        if inspect.ismethod(call) and parameters:
            self._bound[parameters.pop(0)] = call.__self__
        if not parameters or parameters[0] in code.co_cellvars or _REFLECTION & {*code.co_names}:
            return False
        tokens = list(_tokens(self._function, parameters[0]))
        letters = "".join(token.letter for token in tokens)
        uses = [tokens[use.start() : use.end()] for use in _USE.finditer(letters)]
        if len(uses) < letters.count("B") or not all(map(self._add_use, uses)):
            return False
        if _runs_code_before_a_lookup(tokens, letters):
            return False
        assigned = {token.value for token in tokens if token.letter == "="}
        return not any(assigned.intersection(callee) for callee in self._callees)

    def _add_use(self, use: list[_Token]) -> bool:
        letters = "".join(token.letter for token in use)
        if not letters.startswith("B"):
            self._callees.append([token.value for token in use[: letters.index("B")]])
            return True
        constants = [token.value for token in use if token.letter == "K"]
        names = [name for k in constants for name in (k if type(k) is tuple else [k])]
        if letters != "BKS" and use[1].value not in ("column", "select", "num_rows"):
            return False
        if letters == "BA":
            return bool(use[1].value == "num_rows")
        self._names.update(name for name in names if type(name) is str)
        return all(type(name) is str for name in names)

    def fields(self, available: list[str]) -> set[str] | None:
        """Return which of the `available` names the handler reads, or None if that is not known.

        It is not known while a name is missing, so that the error can suggest the other names. The
        windows and programs that the handler calls are looked up each time, as they may change.
        """
        if not self._is_known or not self._names.issubset(available):
            return None
        names = set(self._names)
        readers = list(self._readers())
        # A handler is called again if a later reader was replaced meanwhile, and an aggregator
        # would then count its rows twice.
        if None in readers or (readers[1:] and any(isinstance(r, Aggregator) for r in readers)):
            return None
        try:
            for reader in readers:
                names.update(available[at] for at in reader.references.locate(available))
        except ExpressionError:
            return None
        return names

    def missing_from(self, available: list[str]) -> set[str]:
        """Return the names that the handler's programs and windows read, but are not available."""
        readers = (reader for reader in self._readers() if reader is not None)
        return {name for reader in readers for name in reader.references.missing_from(available)}

    def _readers(self) -> Iterator[Any]:
        """Yield each program, window or aggregator that gets the batch, and None for any other."""
        for callee in map(self._resolve, self._callees):
            if inspect.ismethod(callee) and callee.__func__ in _UPDATES:
                yield callee.__self__
            elif callee is not len:
                yield callee if type(callee) is Program else None

    def _resolve(self, dotted: list[str]) -> Any:
        """Return the value of a dotted name without running any property, or else None."""
        function, (first, *attributes) = self._function, dotted
        code = function.__code__
        if first in code.co_freevars:
            cell = function.__closure__[code.co_freevars.index(first)]
            try:
                value = cell.cell_contents
            except ValueError:  # it is not assigned yet
                return None
        elif first in (*code.co_varnames, *code.co_cellvars):
            value = self._bound.get(first)
        else:
            value = function.__globals__.get(first, function.__builtins__.get(first))
        for name in attributes:
            found = inspect.getattr_static(value, name, None)
            value = getattr(value, name) if any(found is each for each in _UPDATES) else found
        return value


def _runs_code_before_a_lookup(tokens: list[_Token], letters: str) -> bool:
    """Return whether unknown code may run before a function that gets the batch is looked up."""
    starts = [use.start() for use in _USE.finditer(letters)]
    lookups = [at for at in starts if letters[at] == "V" and tokens[at].value != "len"]
    if not lookups:
        return False
    others = _USE.sub(lambda use: "?" * len(use[0]), letters)
    return bool(re.search("[12C]", others if "J" in others else others[: lookups[-1]]))


def _tokens(function: FunctionType, batch: str) -> Iterator[_Token]:
    """Yield a function's instructions, in a form that is the same for each version of Python."""
    for instruction in dis.get_instructions(function):
        name, value = instruction.opname, instruction.argval
        if instruction.is_jump_target:
            yield _Token("?")  # what is on the stack here depends on the path taken
        if "_FAST" in name:  # from Python 3.13, one instruction may load or store two variables
            variables = value if type(value) is tuple else [value]
            for verb, variable in zip(
                re.findall("LOAD|STORE|DELETE", name), variables, strict=False
            ):
                yield _Token("=" if verb != "LOAD" else "B" if variable == batch else "V", variable)
        elif "JUMP_BACKWARD" in name:
            yield _Token("J")
        elif name.startswith("STORE_") and name != "STORE_SUBSCR":
            yield _Token("=", value)
        elif name == "CALL" and value in (1, 2):
            yield _Token(str(value))
        elif name.startswith("CALL") or name in ("BEFORE_WITH", "STORE_SUBSCR"):
            yield _Token("C")
        elif name == "BINARY_OP" and instruction.argrepr == "[]":
            yield _Token("S")
        elif name not in _NO_EFFECT:
            yield _Token(_LETTERS.get(name, "?"), value)
