"""Rendering the parts of a kernel that work on text: calls of routines on chunks of 64 rows."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from turbine.codegen.source import BlockCode
from turbine.dtypes import BOOL
from turbine.ir.ops import TRUE, Kind, Op
from turbine.ir.text import SCRATCH, Accessor, Prepared, RoutineCall, is_text
from turbine.native import memory
from turbine.native.text import buffers, chunks
from turbine.native.text.columns import CHUNK, TextColumn

_LIBRARY = {
    "ALL_ROWS": chunks.ALL_ROWS,
    "Numbers": chunks.Numbers,
    "Spans": chunks.Spans,
    "TextBuffer": buffers.TextBuffer,
    "TextColumn": TextColumn,
    "TextResult": buffers.TextResult,
    "append_text": buffers.append_text,
    "list_of": memory.list_of,
    "new_spans": chunks.new_spans,
    "read_text": chunks.read_text,
    "stack": memory.stack,
}


def block_code(
    steps: Sequence[Op],
    outputs: dict[str, Op],
    store: str,
    text_store: str | None = None,
    keep: Op | None = None,
) -> BlockCode:
    """Return the body of a kernel's loop, which takes chunks if any of its values is text.

    `store` is the format of a line that stores an output. The rows of text to `keep` are appended
    to an array, unless `text_store` is given.
    """
    has_text = any(isinstance(op.detail, RoutineCall) for op in steps) or any(
        is_text(op.type) for op in outputs.values()
    )
    return (
        ChunkCode(steps, outputs, store, text_store, keep)
        if has_text
        else BlockCode(steps, outputs, store)
    )


class ChunkCode(BlockCode):
    """The body of a kernel that has text. Its blocks of numbers are as wide as a chunk."""

    width = CHUNK

    def __init__(
        self,
        steps: Sequence[Op],
        outputs: dict[str, Op],
        store: str,
        text_store: str | None,
        keep: Op | None,
    ) -> None:
        self._text_store = text_store
        # Text is appended last, because it needs to know which rows are kept.
        self._text_outputs = {name: op for name, op in outputs.items() if is_text(op.type)}
        self._keep = keep if self._text_outputs else None
        self._accessor_counts = Counter(
            op.args[0] for op in steps if isinstance(op.detail, Accessor)
        )
        super().__init__(steps, outputs, store)
        self.library = _LIBRARY | self.library

    def _compute(self, steps: Sequence[Op]) -> None:
        if self._keep:
            self._uses[self._keep] += 1
        super()._compute(steps)

    def _store(self, op: Op) -> None:
        if not is_text(op.type):
            super()._store(op)

    def _finish(self) -> None:
        super()._finish()
        for name, op in self._text_outputs.items():
            self._write_text(name, op)

    def _write_text(self, name: str, op: Op) -> None:
        if self._text_store:
            self.lines.append(self._text_store.format(name, self._text(op)))
            return
        rows = self._argument(self._keep or TRUE)
        self.lines.append(f"append_text({name}, {rows}, {self._text(op)})")

    def _reader(self, op: Op) -> str:
        if not isinstance(op.detail, Prepared):
            return "TextColumn.at" if is_text(op.type) else super()._reader(op)
        kind = type(op.detail.value)
        return "int" if kind is int else f"{self._import(kind, kind.__name__)}.at"

    def _text(self, op: Op) -> str:
        if op not in self._sources and op.kind is not Kind.LITERAL and is_text(op.type):
            self.needs_row_numbers = True
            self.inputs[column := self._arrays[op]] = op
            self._sources[op] = self._on_stack("t", chunks.Spans)
            self.lines.append(f"read_text({self._sources[op]}, {column}, first_row + 64 * block)")
        return super()._text(op)

    def _step(self, op: Op) -> None:
        if isinstance(op.detail, Accessor):
            self._define(op, op.detail.template.format(self._text(op.args[0])))
        elif isinstance(op.detail, RoutineCall):
            self._call(op, op.detail)
        else:
            super()._step(op)

    def _call(self, op: Op, call: RoutineCall) -> None:
        rows, *args = map(self._argument, op.args)
        if call.is_variadic:
            args = [f"list_of({', '.join(args)})", str(len(args))]
        args = [*([self._buffer_for(op)] if "buffer" in call.parameters else []), rows, *args]
        name = self._import(call.routine, call.name)
        if struct := call.parameters.get("out"):
            self._sources[op] = self._on_stack(
                "t" if struct is chunks.Spans else "n", struct, call.results
            )
            self.lines.append(f"{name}({self._sources[op]}, {', '.join(args)})")
        else:
            self._define(op, f"as_mask({name}({', '.join(args)}))")

    def _argument(self, op: Op) -> str:
        """Return a value in the form that routines take."""
        if op.type == BOOL:
            return "ALL_ROWS" if op is TRUE else f"as_rows({self._text(op)})"
        if is_text(op.type) or isinstance(op.detail, Prepared):
            return self._text(op)
        numbers = self._on_stack("n", chunks.Numbers)
        self.lines.append(f"stage({numbers}.values, 0, {self._text(op)})")
        return numbers

    def _buffer_for(self, op: Op) -> str:
        """Return a routine's buffer: the output's if only that reads its bytes, or else scratch."""
        outputs = [name for name, each in self._text_outputs.items() if each is op]
        if outputs and self._uses[op] == 1 + self._accessor_counts[op] and not self._text_store:
            return f"{outputs[0]}.buffer"
        self.inputs[variable := self._fresh("scratch")] = SCRATCH
        return variable

    def _on_stack(self, prefix: str, struct: Any, count: int = 1) -> str:
        """Allocate `count` structs on the stack before the loop, and return their variable."""
        variable, name = self._fresh(prefix), self._import(struct, struct.__name__)
        size = f"{name}.BYTES" if count == 1 else f"{count} * {name}.BYTES"
        made = (
            f"new_spans(stack({size}), {count})"
            if struct is chunks.Spans
            else f"{name}.at(stack({size}))"
        )
        self.setup.append(f"{variable} = {made}")
        return variable

    def _import(self, native: Any, name: str) -> str:
        """Return the name for a routine or a struct, with a suffix if another has that name."""
        while name in self.primitives or self.library.setdefault(name, native) is not native:
            name += "_"
        return name
