"""Rendering the kernel that merges groups of an aggregator's state into other groups."""

import functools
from collections.abc import Mapping, Sequence

from turbine.codegen.fold_source import FoldPass, StepCalls
from turbine.codegen.source import KernelSource, function, indent, unpack
from turbine.ir import ops
from turbine.ir.folds import Slot, TextInput
from turbine.ir.ops import FALSE, TRUE, Op


def render_pairs(fold_pass: FoldPass, columns: Sequence[str]) -> KernelSource:
    """Return the kernel that merges groups into others a pair at a time, in order.

    Its arguments are the target's table and slots, the source's table and slots, and the two lists
    of groups. A slot of blobs in the source is passed as a column of text. The folds read the
    source's slots as the `columns`, one for each slot.
    """
    calls, readers = StepCalls(fold_pass.slots), fold_pass.readers
    for name, reader in fold_pass.readers.items():
        is_blob = fold_pass.slots.get(name) is Slot.BLOB
        readers[f"other_{name}"] = "TextColumn.at" if is_blob else reader
    read = functools.partial(_read_other, dict(zip(columns, fold_pass.slots, strict=True)))
    body = ["group, other = targets[pair] * stride, sources[pair] * stride"]
    for fold in (fold for fold in fold_pass.folds if fold.rows is not FALSE):
        call = calls.lines(fold, read)
        body += call if fold.rows is TRUE else [f"if {read(fold.rows)}:", *indent(call)]
    lines = unpack(readers | dict.fromkeys(("targets", "sources"), "words_at"))
    lines += ["for pair in range(pairs):", *indent(body)]
    return KernelSource(function("args, pairs, stride", lines), {}, calls.functions)


def _read_other(slots: Mapping[str, str], each: Op | TextInput) -> str:
    """Return the source of an input that is computed from the slots of the group `other`."""
    if isinstance(each, TextInput):
        return f"other_{slots[each.array.detail]}, other"
    if each.kind is ops.Kind.VALIDITY:
        return f"has_blob({_read_other(slots, TextInput(each.array))})"
    if each.kind is ops.Kind.COLUMN:
        return f"other_{slots[each.detail]}[other]"
    if each.kind is ops.Kind.LITERAL:
        return str(each.detail)
    if each.kind is not ops.Kind.NATIVE or each.detail.symbol is None:
        raise TypeError("a partial's merge() may apply only operators to the other group's slots")
    args, symbol = [_read_other(slots, arg) for arg in each.args], each.detail.symbol
    return f"({symbol}{args[0]})" if len(args) == 1 else f"({f' {symbol} '.join(args)})"
