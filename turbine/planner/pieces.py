"""Turning the clusters of a large stage into *pieces*: calls of small kernels, and their arguments.

The driver runs all the pieces on one slab of rows before it takes the next, so the values that pass
between them stay in the CPU's cache.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from turbine import dtypes
from turbine.codegen.array_source import render
from turbine.codegen.fold_bundles import split_folds
from turbine.codegen.fold_source import FoldCode
from turbine.codegen.source import KernelSource
from turbine.ir import ops
from turbine.ir.ops import Kind, Op, Primitive
from turbine.ir.text import SCRATCH, is_text
from turbine.native.job import BLOCK_ROWS, PIECE_ROWS
from turbine.native.text.columns import CHUNK
from turbine.planner.cutting import combines_masks
from turbine.planner.plan import Piece, Pieces, Temporary

# What a piece is given before it is wired: a value, or the name of one of the stage's arguments.
_Wanted: TypeAlias = Op | str

# The group of each row and the rows that have one, which pass from piece to piece of a fold.
_GROUPS, _GROUPED = ops.variable(dtypes.I64), ops.variable(dtypes.BOOL)


def array_pieces(
    clusters: Sequence[Sequence[Op]], stores: Mapping[str, Op]
) -> tuple[Pieces, dict[str, Op]]:
    """Return the pieces that compute some clusters and store outputs, and the stage's inputs."""
    writer = _PieceWriter(clusters, stores, needed=())
    return writer.wired(list(stores))


def fold_pieces(clusters: Sequence[Sequence[Op]], code: FoldCode) -> tuple[Pieces, dict[str, Op]]:
    """Return the pieces that compute some clusters and then fold, and the stage's inputs."""
    writer = _PieceWriter(clusters, {}, needed=code.staged.values())
    for fold_pass, names in split_folds(code.fold_pass):
        part = FoldCode(fold_pass)
        source, inputs = part.render([])
        texts = [code.texts[text] for text in part.texts]
        passed = [_GROUPS, _GROUPED] if part.passes_groups else []
        writer.calls.append((source, [*inputs.values(), "table", *names, *texts, *passed]))
    return writer.wired([*code.fold_pass.readers, *code.texts.values()])


class _PieceWriter:
    """Renders each cluster, and then finds a place for every value that passes between pieces."""

    def __init__(
        self, clusters: Sequence[Sequence[Op]], stores: Mapping[str, Op], needed: Iterable[Op]
    ) -> None:
        self.calls: list[tuple[KernelSource, list[_Wanted]]] = []
        self._keep = stores.get("keep")
        self._shapes: dict[Any, tuple[KernelSource, list[int]]] = {}
        cluster_of = {op: number for number, steps in enumerate(clusters) for op in steps}
        self._computed = {*cluster_of, _GROUPS, _GROUPED}
        exported = {
            arg for op, n in cluster_of.items() for arg in op.args if cluster_of.get(arg, n) != n
        }
        exported.update(needed)
        # A value that is an output is written in place, and later pieces read it from there.
        self._places: dict[Op, str | Temporary] = {}
        texts: dict[Op, list[str]] = defaultdict(list)
        copies = []
        for name, op in stores.items():
            if op in cluster_of and is_text(op.type):
                texts[op].append(name)
            elif op not in cluster_of or self._places.setdefault(op, name) != name:
                copies.append((name, op))
        exported.update(self._places)
        for steps in clusters:
            outputs: list[tuple[_Wanted, Op]] = [(op, op) for op in steps if op in exported]
            outputs += [(name, op) for op in steps if op in texts for name in texts[op]]
            self._add(steps, outputs)
        for name, op in copies:
            self._add([], [(name, op)])

    def _add(self, steps: Sequence[Op], outputs: Sequence[tuple[_Wanted, Op]]) -> None:
        """Add the call that computes some steps. Each output has its place and its value."""
        values = [op for _, op in outputs]
        if steps and all(type(op.detail) is Primitive for op in steps):
            source, inputs = self._plain_kernel(steps, values)
        else:
            source, named = render(steps, _numbered(values), self._keep)
            inputs = list(named.values())
        self.calls.append((source, [*inputs, *(place for place, _ in outputs)]))

    def _plain_kernel(
        self, steps: Sequence[Op], outputs: list[Op]
    ) -> tuple[KernelSource, list[Op]]:
        """Return a kernel that has no text or loop, and its inputs. A shape is rendered once."""
        args = [arg for op in steps for arg in op.args]
        numbers = dict(zip(dict.fromkeys([*steps, *args]), itertools.count()))
        given = list(numbers)[len(steps) :]
        shape = (
            *[(op.detail, len(op.args)) for op in steps],
            *map(numbers.__getitem__, [*args, *outputs]),
            *[(op.type.id, op.kind is Kind.LITERAL) for op in given],
        )
        if shape not in self._shapes:
            # With columns in place of its inputs, the source does not show where they came from.
            copies = {
                op: op if op.kind is Kind.LITERAL else ops.column(str(number), op.type)
                for number, op in enumerate(given)
            }
            positions = {copy: number for number, copy in enumerate(copies.values())}
            for op in steps:
                copies[op] = op.detail(*map(copies.__getitem__, op.args))
            stores = _numbered(copies[op] for op in outputs)
            width = CHUNK if all(map(combines_masks, steps)) else BLOCK_ROWS
            source, inputs = render([copies[op] for op in steps], stores, width=width)
            self._shapes[shape] = source, [positions[op] for op in inputs.values()]
        source, order = self._shapes[shape]
        return source, [given[position] for position in order]

    def wired(self, later_arguments: list[str]) -> tuple[Pieces, dict[str, Op]]:
        """Return the pieces and the inputs. The stage has the `later_arguments` after those."""
        places, inputs = self._places, dict[str, Op]()
        last_use = {each: n for n, (_, wanted) in enumerate(self.calls) for each in wanted}
        free: dict[int, list[Temporary]] = defaultdict(list)  # by the bits in a value
        size, pieces = 0, []
        for number, (source, wanted) in enumerate(self.calls):
            arguments: list[Op | str | Temporary] = []
            scratches, finished = 0, {}
            for each in wanted:
                if each is SCRATCH:  # no text outlives a piece, so they all share these
                    inputs[name := f"scratch{scratches}"] = SCRATCH
                    arguments.append(name)
                    scratches += 1
                elif isinstance(each, str) or each.kind is Kind.LITERAL:
                    arguments.append(each)
                else:
                    if each not in places and each not in self._computed:
                        inputs[name := f"col{len(inputs)}"] = each
                        places[each] = name
                    elif each not in places and free[bits := each.type.bit_width]:
                        places[each] = free[bits].pop()
                    elif each not in places:
                        places[each] = Temporary(size)
                        size += PIECE_ROWS * each.type.bit_width // 8
                    arguments.append(place := places[each])
                    if last_use[each] == number and isinstance(place, Temporary):
                        finished[place] = each.type.bit_width
            for temporary, bits in finished.items():
                free[bits].append(temporary)
            pieces.append(Piece(source, arguments))
        return Pieces(pieces, [*inputs, *later_arguments], size), inputs


def _numbered(outputs: Iterable[Op]) -> dict[str, Op]:
    return {f"out{number}": op for number, op in enumerate(outputs)}
