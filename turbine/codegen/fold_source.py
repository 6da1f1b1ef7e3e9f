"""Rendering the source of the kernels that fold rows into groups."""

import enum
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from turbine import dtypes
from turbine.codegen.source import KernelSource, function, indent, unpack
from turbine.codegen.text_source import block_code
from turbine.graph import postorder
from turbine.ir import ops
from turbine.ir.folds import Fold, Slot, TextInput
from turbine.ir.ops import FALSE, TRUE, Op
from turbine.native import bits, blobs, groups, memory, text_keys
from turbine.native.job import BLOCK_ROWS
from turbine.native.text import chunks
from turbine.native.text.columns import CHUNK, TextColumn

# The native functions and structs that the source uses besides its steps.
_LIBRARY = {
    "GroupTable": groups.GroupTable,
    "TextColumn": TextColumn,
    "column_for_chunks": chunks.column_for_chunks,
    "show_chunk": chunks.show_chunk,
    "encode_text": text_keys.encode_text,
    "find_or_create_groups": groups.find_or_create_groups,
    "look_up_groups": groups.look_up_groups,
    "has_blob": blobs.has_blob,
    "floats_at": memory.floats_at,
    "words_at": memory.words_at,
    "stack": memory.stack,
    "count_ones": bits.count_ones,
    "low_bits": bits.low_bits,
    "next_row": bits.next_row,
}
_TEXT_STORE = "show_chunk({}, {}, first_row + start)"
MOST_FOLDS = 32


class FoldPart(enum.Enum):
    """The share of a pass that one kernel does."""

    WHOLE = enum.auto()
    FINDING = enum.auto()  # it finds the rows' groups, and writes them for other kernels
    UPDATING = enum.auto()  # it reads those groups, and runs some of the folds


@dataclass(frozen=True)
class FoldPass:
    """One pass over the rows: its key, its filter (`keep`), and the folds that update the slots."""

    # The key's 64-bit words. A text key takes two: one at its own position, and one at the first
    # None that no earlier text key has taken.
    keys: Sequence[Op | TextInput | None]
    keep: Op
    folds: Sequence[Fold]
    slots: Mapping[str, Slot]
    creates_groups: bool = True  # if it is false, rows whose key has no group are left out
    part: FoldPart = FoldPart.WHOLE

    @property
    def is_wide(self) -> bool:
        """Whether it has too many folds for one kernel."""
        return len(self.folds) > MOST_FOLDS

    def inputs(self) -> list[Op]:
        """Return the ops and the arrays that the keys and the folds read."""
        folds = postorder(self.folds, lambda fold: filter(None, [fold.then]))
        read = [*self.keys, *(each for fold in folds for each in (fold.rows, *fold.inputs))]
        arrays = [each.array for each in read if isinstance(each, TextInput)]
        return [*(each for each in read if isinstance(each, Op)), *arrays]

    def with_inputs(self, value: Callable[[Op], Op], array: Callable[[Op], Op]) -> "FoldPass":
        """Return the same pass with each op, and each array of text, replaced."""

        def replaced(each: Any) -> Any:
            if isinstance(each, TextInput):
                return TextInput(array(each.array))
            if isinstance(each, Fold):
                inputs, rows = tuple(map(replaced, each.inputs)), value(each.rows)
                return each._replace(inputs=inputs, rows=rows, then=replaced(each.then))
            return value(each) if isinstance(each, Op) else each

        keys, folds = list(map(replaced, self.keys)), list(map(replaced, self.folds))
        return replace(self, keys=keys, keep=value(self.keep), folds=folds)

    @property
    def readers(self) -> dict[str, str]:
        """The function that reads each of the kernel's arguments for the state, by its name."""
        pointers = {name: _pointer(slot is Slot.FLOAT) for name, slot in self.slots.items()}
        return {"table": "GroupTable.at"} | pointers


class StepCalls:
    """Writes the calls of steps, and gives each function a name that nothing else has."""

    def __init__(self, slots: Mapping[str, Slot], taken: Collection[str] = ()) -> None:
        self.functions: dict[str, Any] = dict(_LIBRARY)
        self._slots, self._taken = slots, taken

    def name_of(self, native: Any) -> str:
        name = f"fold_{inspect.unwrap(native).__name__.lstrip('_')}"
        while name in self._taken or self.functions.setdefault(name, native) is not native:
            name += "_"
        return name

    def lines(self, fold: Fold, read: Callable[[Op | TextInput], str]) -> list[str]:
        """Return the source that applies a fold to one row. `read` gives an input's source."""
        has_blob = any(self._slots[name] is Slot.BLOB for name in fold.slots)
        args = [*(["table.heap"] if has_blob else []), *fold.slots, "group"]
        args += (str(each) if isinstance(each, int) else read(each) for each in fold.inputs)
        call = f"{self.name_of(fold.step.function)}({', '.join(args)})"
        if fold.then is None:
            return [call]
        return [f"if {call}:", *indent(self.lines(fold.then, read))]


class FoldCode:
    """The source of a kernel that folds rows into groups.

    For each chunk of rows, the kernel computes the keys and the inputs in vectors, stages them on
    the stack, finds the groups, and then runs the steps a row at a time. Its arguments are the
    inputs of its blocks, the table, the slots, and then the `texts`. If it `passes_groups`, two
    more are the arrays for a slab's groups and for the mask of the rows that have one.
    """

    def __init__(self, fold_pass: FoldPass) -> None:
        self.fold_pass = fold_pass
        self.passes_groups = fold_pass.part is not FoldPart.WHOLE
        self.staged: dict[str, Op] = {}  # the ops whose values go on the stack, by variable
        self.texts: dict[TextInput, str] = {}  # the variable of each text array read in place
        self.computed_texts: dict[Op, str] = {}  # and of each text that the kernel computes
        self._names: dict[Op, str] = {}
        list(self._chunk_lines(StepCalls(fold_pass.slots)))  # this finds what must be staged
        self.needs = [*self.staged.values(), *(text.array for text in self.texts)]

    def render(self, steps: Sequence[Op]) -> tuple[KernelSource, dict[str, Op]]:
        """Return the kernel and its inputs, given the ops that compute what is `staged`."""
        body = block_code(steps, self.staged, "stage({}, part, {})", _TEXT_STORE)
        calls = StepCalls(self.fold_pass.slots, body.primitives)
        readers = body.readers | self.fold_pass.readers
        readers |= dict.fromkeys(self.texts.values(), "TextColumn.at")
        chunk = [f"count = min({CHUNK}, rows - start)"]
        if self.passes_groups:
            readers |= {"slab_groups": "int", "slab_kept": "words_at"}
            chunk.append("groups = words_at(slab_groups + 8 * start)")
        lines = [*unpack(readers), *body.setup, *self._stack_lines(), "table.folds += 1"]
        if body.width == CHUNK:
            chunk += [f"block, part = start // {CHUNK}, 0", *body.lines]
        elif body.lines:
            chunk.append(f"for part in range((count + {BLOCK_ROWS - 1}) // {BLOCK_ROWS}):")
            chunk += indent([f"block = start // {BLOCK_ROWS} + part", *body.lines])
        chunk += self._chunk_lines(calls)
        lines += [f"for start in range(0, rows, {CHUNK}):", *indent(chunk)]
        text = function("args, blocks, first_row, rows", lines)
        return KernelSource(
            text, body.primitives, calls.functions | body.library, body.width
        ), body.inputs

    def _stack_lines(self) -> Iterator[str]:
        """Yield the lines that allocate a chunk's keys, groups and staged values on the stack."""
        size, keys = 8 * CHUNK, len(self.fold_pass.keys)
        if keys and not self.passes_groups:
            yield f"groups = words_at(stack({size}))"
        if keys and self.fold_pass.part is not FoldPart.UPDATING:
            yield f"keys = stack({keys * size})"
            yield from (f"key{n} = words_at(keys + {n * size})" for n in range(keys))
        for op, name in self._names.items():
            yield f"{name} = {_pointer(dtypes.is_float(op.type))}(stack({size}))"
        for array, name in self.computed_texts.items():
            valid = self._stage(array.args[1])
            yield f"{name} = column_for_chunks(stack(TextColumn.BYTES), {valid})"

    def _stage(self, op: Op) -> str:
        """Return the name of the array on the stack that holds an op's values for the chunk."""
        if op not in self._names:
            self._names[op] = f"{'mask' if op.type == dtypes.BOOL else 'x'}{len(self._names)}"
            self.staged[self._names[op]] = op
        return self._names[op]

    def _text(self, text: TextInput) -> str:
        """Return the name of a column of text, which may show just the chunk that was computed."""
        if text.array.kind is not ops.Kind.PACK:
            return self.texts.setdefault(text, f"text{len(self.texts)}")
        name = self.computed_texts.setdefault(text.array, f"computed{len(self.computed_texts)}")
        self.staged[name], valid = text.array.args
        self._stage(valid)
        return name

    def _input(self, each: Op | TextInput) -> str:
        """Return the source that reads one input of a fold for the current row."""
        if isinstance(each, TextInput):
            return f"{self._text(each)}, first_row + start + row"
        if each.type == dtypes.BOOL:  # a chunk of bools is staged as the bits of one word
            return f"({self._stage(each)}[0] >> row) & 1"
        return f"{self._stage(each)}[row]"

    def _chunk_lines(self, calls: StepCalls) -> Iterator[str]:
        """Yield the lines that find the groups of a staged chunk, and then run its folds."""
        keys, keep = self.fold_pass.keys, self.fold_pass.keep
        loops: dict[Op, list[Fold]] = {}  # the folds that apply to the same rows share a loop
        for fold in (fold for fold in self.fold_pass.folds if fold.rows is not FALSE):
            if fold.step.whole_chunk and not keys and isinstance(fold.inputs[0], int):
                rows = keep & fold.rows  # a step with a constant input adds it for each of these
                mask = "low_bits(count)" + ("" if rows is TRUE else f" & {self._stage(rows)}[0]")
                name, amount = calls.name_of(fold.step.function), fold.inputs[0]
                yield f"{name}({', '.join(fold.slots)}, 0, {amount} * count_ones({mask}))"
            elif fold.step.whole_chunk and not keys:
                values = self._stage(_input_or_zero(fold, keep & fold.rows))
                name = calls.name_of(fold.step.whole_chunk)
                yield f"{name}({', '.join(fold.slots)}, {values}, count)"
            elif fold.step.whole_chunk and isinstance(fold.inputs[0], Op):
                unmasked = fold._replace(inputs=(_input_or_zero(fold, fold.rows),))
                loops.setdefault(TRUE, []).append(unmasked)
            else:
                loops.setdefault(fold.rows, []).append(fold)
        if self.fold_pass.part is FoldPart.UPDATING:
            yield f"kept = slab_kept[start // {CHUNK}]"
        elif keys or loops:
            yield "kept = low_bits(count)" + ("" if keep is TRUE else f" & {self._stage(keep)}[0]")
            if keys:
                yield from self._key_lines()
        for rows, folds in loops.items():
            yield from self._loop_lines(rows, folds, calls)

    def _key_lines(self) -> Iterator[str]:
        """Yield the lines that encode a chunk's keys, and find each row's group."""
        keys, creates = self.fold_pass.keys, self.fold_pass.creates_groups
        tails = (number for number, key in enumerate(keys) if key is None)
        for number, key in enumerate(keys):
            if isinstance(key, TextInput):
                rows, words = "first_row + start, kept", f"key{number}, key{next(tails)}"
                yield f"encode_text(table, {self._text(key)}, {rows}, {words}, {creates})"
            elif key is not None:
                self.staged[f"key{number}"] = key
        find = "find_or_create_groups" if creates else "look_up_groups"
        yield f"kept = {find}(table, kept, key0, groups)"
        if self.passes_groups:
            yield f"slab_kept[start // {CHUNK}] = kept"

    def _loop_lines(self, rows: Op, folds: list[Fold], calls: StepCalls) -> Iterator[str]:
        """Yield the loop that applies some folds to the kept rows that are in the mask `rows`."""
        body = [f"group = {'groups[row]' if self.fold_pass.keys else 0}"]
        body += (line for fold in folds for line in calls.lines(fold, self._input))
        if rows is TRUE and self.fold_pass.keep is TRUE and self.fold_pass.creates_groups:
            yield "for row in range(count if kept else 0):"
        else:
            yield "pending = kept" + ("" if rows is TRUE else f" & {self._stage(rows)}[0]")
            yield "while pending:"
            yield "    row, pending = next_row(pending)"
        yield from indent(body)
        for fold in folds:
            if fold.step.check:
                (added,) = fold.inputs
                assert isinstance(added, Op)
                args = [*fold.slots, "groups", "kept", self._stage(added)]
                yield f"{calls.name_of(fold.step.check)}({', '.join(args)})"


def _input_or_zero(fold: Fold, rows: Op) -> Op:
    """Return a fold's only input, with zeros outside some rows."""
    (value,) = fold.inputs
    assert not isinstance(value, TextInput)
    op = value if isinstance(value, Op) else ops.literal(value, dtypes.I64)
    return ops.select(rows, op, ops.like(op, 0))


def _pointer(is_float: bool) -> str:
    return "floats_at" if is_float else "words_at"
