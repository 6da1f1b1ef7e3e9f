"""Splitting the folds of a wide aggregator, so that aggregates of one kind share a kernel."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from turbine.codegen.fold_source import FoldPart, FoldPass
from turbine.ir.folds import Fold
from turbine.ir.ops import FALSE, Op

_BUNDLE = 4  # the aggregates in one kernel; with fewer, it waits on each store to a busy group


def split_folds(fold_pass: FoldPass) -> Iterator[tuple[FoldPass, list[str]]]:
    """Yield the passes that together do one's work, each with its slots' names in the whole.

    A wide pass gives one that finds the groups, and then one for each bundle of aggregates.
    """
    if not fold_pass.is_wide:
        yield fold_pass, list(fold_pass.slots)
        return
    if fold_pass.keys:
        yield replace(fold_pass, folds=[], slots={}, part=FoldPart.FINDING), []
    part = FoldPart.UPDATING if fold_pass.keys else FoldPart.WHOLE
    slots_of: dict[str, list[str]] = defaultdict(list)
    for name in fold_pass.slots:
        slots_of[_partial_of(name)].append(name)
    for folds in _bundles([fold for fold in fold_pass.folds if fold.rows is not FALSE]):
        partials = dict.fromkeys(_partial_of(fold.slots[0]) for fold in folds)
        # Numbered afresh, the slots give the same source in every bundle of one kind.
        names = {
            name: name.removesuffix(partial) + str(number)
            for number, partial in enumerate(partials)
            for name in slots_of[partial]
        }
        slots = {new: fold_pass.slots[old] for old, new in names.items()}
        renamed = [fold.with_slots(names.__getitem__) for fold in folds]
        yield replace(fold_pass, folds=renamed, slots=slots, part=part), list(names)


def _partial_of(slot: str) -> str:
    """Return the number of the partial call that owns a slot, which ends the slot's name."""
    return slot.rpartition("_")[2]


def _bundles(folds: Sequence[Fold]) -> Iterator[list[Fold]]:
    """Yield the folds in bundles of one kind. Those of one partial stay together, and in order."""
    partials: dict[str, list[Fold]] = defaultdict(list)
    for fold in folds:
        partials[_partial_of(fold.slots[0])].append(fold)
    kinds: dict[object, list[list[Fold]]] = defaultdict(list)
    for own in partials.values():
        read = (each for fold in own for each in (fold.rows, *fold.inputs))
        inputs = [each.kind if isinstance(each, Op) else type(each) for each in read]
        kinds[(*(fold.step for fold in own), *inputs)].append(own)
    for alike in kinds.values():
        whole = len(alike) - len(alike) % _BUNDLE
        for start in range(0, whole, _BUNDLE):
            yield [fold for own in alike[start : start + _BUNDLE] for fold in own]
        yield from alike[whole:]
