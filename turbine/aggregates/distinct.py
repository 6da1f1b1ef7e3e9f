"""Counting distinct values, exactly with a set or approximately with HyperLogLog."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from turbine.aggregates import serialising
from turbine.aggregates.blobs import BlobPartial
from turbine.aggregates.definitions import UnaryAggregate, aggregate
from turbine.aggregates.identities import identity
from turbine.aggregates.partials import PartialState, is_nonzero
from turbine.arrow import arrays
from turbine.dtypes import I64, NULL, U64, is_native
from turbine.ir import ops
from turbine.ir.folds import Fold, FoldStep
from turbine.ir.ops import Op, primitive
from turbine.ir.values import Value
from turbine.native.sketches import distinct, hyperloglog
from turbine.native.table import SEED

if TYPE_CHECKING:
    from turbine.codegen.lanes import Lanes

__all__ = ["ApproxCountDistinct", "CountDistinct"]


@dataclass(frozen=True)
class _OfIdentities(BlobPartial):
    """A partial that tells values apart by their identities, or else by their bytes."""

    keeps_values_apart = True

    def accept(self, value: Value) -> Value:
        return serialising.as_key(value)


def _has_identity(value: Value) -> bool:
    return is_native(value.type) or value.type == NULL


def _has_rest(rest: Sequence[Op]) -> Op:
    """Return the rows whose identity needs more than its word and its tag."""
    return functools.reduce(operator.or_, map(is_nonzero, rest), ops.FALSE)


@dataclass(frozen=True)
class DistinctSet(_OfIdentities):
    """The set of all the values."""

    merge_blob, are_valid = distinct.merge_set, distinct.are_valid

    def update(self, args: Sequence[Value], rows: Op) -> list[Fold]:
        (x,) = args
        if not _has_identity(x):
            step = FoldStep(distinct.add_text_to_set)
            return [Fold(step, ("blob",), (serialising.as_input(x),), rows)]
        word, tag, rest = identity(x)
        is_long, step = _has_rest(rest), FoldStep(distinct.add_long_number_to_set)
        usual = Fold(FoldStep(distinct.add_number_to_set), ("blob",), (word, tag), rows & ~is_long)
        return (
            [usual, Fold(step, ("blob",), (word, tag, *rest), rows & is_long)] if rest else [usual]
        )


@aggregate(sql_names=("count distinct",))
class CountDistinct(UnaryAggregate):
    """The exact number of distinct values. Its state holds them all."""

    partial = DistinctSet()

    def finish(self, *states: PartialState) -> pa.Array:
        sets = states[0].blobs("blob")
        counts = np.empty(sets.rows, np.int64)
        if distinct.count_values(sets, counts.ctypes.data, SEED):
            raise MemoryError
        return arrays.from_numbers(counts)


@primitive(I64)
def _stable_hash(word: Lanes, tag: Lanes) -> Lanes:
    """Apply SplitMix64's finaliser. It has no seed, so that sketches from any process merge."""
    state = word.bits_as(U64) + tag.bits_as(U64) * 0x9E37_79B9_7F4A_7C15
    state = (state ^ (state >> 30)) * 0xBF58_476D_1CE4_E5B9
    state = (state ^ (state >> 27)) * 0x94D0_49BB_1331_11EB
    return (state ^ (state >> 31)).bits_as(I64)


@dataclass(frozen=True)
class DistinctSketch(_OfIdentities):
    """A HyperLogLog sketch of the values."""

    merge_blob, are_valid = hyperloglog.merge_sketch, hyperloglog.are_valid

    def update(self, args: Sequence[Value], rows: Op) -> list[Fold]:
        (x,) = args
        if not _has_identity(x):
            step = FoldStep(hyperloglog.add_text_to_sketch)
            return [Fold(step, ("blob",), (serialising.as_input(x),), rows)]
        word, tag, rest = identity(x)
        hashed = _stable_hash(word, tag)
        hashed = ops.select(_has_rest(rest), functools.reduce(_stable_hash, rest, hashed), hashed)
        return [Fold(FoldStep(hyperloglog.add_hash_to_sketch), ("blob",), (hashed,), rows)]


@aggregate(sql_names=("approx_count_distinct",))
class ApproxCountDistinct(UnaryAggregate):
    """The number of distinct values, with a standard error of 0.81%, in at most 20 KiB a group."""

    partial = DistinctSketch()

    def finish(self, *states: PartialState) -> pa.Array:
        sketches = states[0].blobs("blob")
        counts = np.empty(sketches.rows, np.int64)
        hyperloglog.estimate_counts(sketches, counts.ctypes.data)
        return arrays.from_numbers(counts)
