"""The column builders, driven by a small decoder whose records are computed from their numbers."""

import pyarrow as pa
import pyarrow.compute as pc

from turbine.arrow.building import BatchBuilder, ColumnSpec
from turbine.native import Address, builders, routine
from turbine.native.builders import ColumnBuilder

LETTERS = pa.py_buffer(b"abcdefghij" * 30)
TYPES = [pa.bool_(), pa.map_(pa.string(), pa.struct([("n", pa.int64())])), pa.null()]


@routine
def write_records(root: ColumnBuilder, count: int, letters: Address) -> None:
    flag, entries = ColumnBuilder.at(root.address, 1), ColumnBuilder.at(root.address, 2)
    key, value = ColumnBuilder.at(root.address, 3), ColumnBuilder.at(root.address, 4)
    for number in range(count):
        row = builders.add_item(root)
        if number % 3:
            builders.set_byte(flag, row, number & 1)
        if number % 4:
            builders.start_row(entries, row)
            for n in range(number % 5):
                item = builders.add_item(entries)
                builders.set_text(key, item, letters, (number + n) % 300)
                if n != 1:
                    builders.set_valid(value, item)
                    builders.set_word(ColumnBuilder.at(root.address, 5), item, number)
        if number % 7 == 6:
            builders.roll_back(root, row)


def expected_entries(number):
    keys = [LETTERS.to_pybytes()[: (number + n) % 300].decode() for n in range(number % 5)]
    return [(key, None if n == 1 else {"n": number}) for n, key in enumerate(keys)]


def build(builder, count):
    with builder.batch(count // 2, count):
        write_records(builder.root, count, LETTERS.address)
        return builder.finish()


def test_batches_hold_the_records_that_were_not_rolled_back():
    builder = BatchBuilder([ColumnSpec.of(dtype) for dtype in TYPES])
    counts = [0, 1000, 1000, 3, 74, 5000]
    for count, built in [(count, build(builder, count)) for count in counts]:
        kept = [number for number in range(count) if number % 7 != 6]
        for column in built.columns:
            column.validate(full=True)
        assert [column.type for column in built.columns] == TYPES
        assert [column.to_pylist() for column in built.columns] == [
            [bool(number & 1) if number % 3 else None for number in kept],
            [expected_entries(number) if number % 4 else None for number in kept],
            [None] * len(kept),
        ]


def test_a_value_that_does_not_convert_fails_its_record():
    number = ColumnSpec(pa.int64(), convert=lambda n: pc.if_else(pc.equal(n, 9), None, n))
    value = ColumnSpec(TYPES[1].item_type, [number])
    entries = ColumnSpec(TYPES[1], [ColumnSpec(pa.string()), value])
    assert build(BatchBuilder([ColumnSpec(pa.bool_()), entries]), 20).failed == [8]
