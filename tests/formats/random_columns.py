"""Random types, values and layouts of columns, for the differential tests of the codecs."""

import decimal
import struct
import uuid
from unittest import mock

import numpy as np
import pyarrow as pa
from pyarrow import types as pat

from tests.arrow.layouts import guarded
from turbine import dtypes
from turbine.native.switchover import Switchover

UNITS = list(dtypes.TICKS_PER_SECOND)
# Groups of types, which are drawn equally often.
SCALARS = [
    [pa.string()],
    [pa.string(), pa.binary(), pa.binary(3), pa.bool_(), pa.null()],
    [*dtypes.SIGNED.values(), *dtypes.UNSIGNED.values()],
    [pa.float64(), pa.float64(), pa.float32(), pa.float16()],
    [pa.timestamp(unit, zone) for unit in UNITS for zone in (None, None, "UTC", "UTC", "+05:30")],
    [pa.date32(), pa.date64(), pa.time32("ms"), pa.time64("us"), pa.time64("ns"), pa.uuid()],
    [
        *(pa.decimal128(*each) for each in [(18, 0), (18, 6), (9, 2), (12, 9), (38, 4), (5, -2)]),
        *(pa.decimal32(9, 1), pa.decimal64(18, 3), pa.decimal256(10, 2), pa.decimal256(60, 20)),
    ],
]
_CHARACTERS = [
    "abcdefgh /.",
    '"\\\n\t\r\b\f\0\x0b\x1f\x7f',
    "é€😀\x80\u07ff\u0800\u2028\ud7ff\ue000\U0010ffff",
]
_SECONDS = range(-62_135_500_000, 253_402_200_000)  # nearly all of the years 1 to 9999


def route(is_native):
    """Return a context in which the codecs always, or never, try their native routines."""
    return mock.patch.object(Switchover, "should_run", lambda *_: is_native)


def random_text(draw):
    alphabet = "".join(_CHARACTERS[: draw.choice([1, 1, 2, 3])])
    text = draw.choices(_CHARACTERS[0], k=draw.choice([0, 1, 5, 30, 31, 32, 33, 63, 64, 65, 150]))
    for _ in range(draw.choice([0, 1, 1, 9]) if text else 0):
        text[draw.randrange(len(text))] = draw.choice(alphabet)
    return "".join(text)


def random_integer(draw, low, high):
    size = draw.choice([2, 2, 10]) ** draw.randrange(high.bit_length() + 1)
    near = draw.choice([size + draw.randint(-1, 1), draw.randint(0, size)]) * draw.choice([1, -1])
    return near if low <= near <= high else draw.choice([low, high, draw.randint(low, high)])


def random_float(draw):
    match draw.randrange(4):
        case 0:
            return struct.unpack("d", draw.randbytes(8))[0]
        case 1:
            return draw.choice([0.0, -0.0, np.inf, -np.inf, np.nan, 5e-324, 1e-5, 1e7, 1e16, 0.3])
    return float(f"{random_integer(draw, -(10**17), 10**17)}e{draw.randint(-14, 3)}")


def random_type(draw, depth, scalars=SCALARS):
    kind = draw.choice(["struct", "list", "map", *["scalar"] * 5]) if depth else "scalar"
    if kind == "scalar":
        return draw.choice(draw.choice(scalars))
    if kind == "struct":
        return pa.struct(random_fields(draw, draw.randrange(4), depth - 1, scalars))
    inner = random_type(draw, depth - 1, scalars)
    if kind == "map":
        return pa.map_(pa.string(), inner)
    return draw.choice([pa.list_(inner), pa.large_list(inner), pa.list_(inner, draw.randint(1, 2))])


def random_fields(draw, count, depth, scalars=SCALARS):
    return [(f"f{n}", random_type(draw, depth, scalars)) for n in range(count)]


def _random_scalar(draw, dtype):
    if pat.is_integer(dtype):
        return random_integer(draw, *dtypes.bounds(dtype))
    if pat.is_floating(dtype):
        with np.errstate(over="ignore"):
            value = random_float(draw)
            # Python changes the bits of a signalling NaN, which native code copies as they are.
            return dtype.to_pandas_dtype()(np.nan if np.isnan(value) else value)
    if pat.is_decimal(dtype):
        most = 10**dtype.precision - 1
        return decimal.Decimal(f"{random_integer(draw, -most, most)}e{-dtype.scale}")
    if pat.is_timestamp(dtype) or pat.is_time(dtype):
        ticks = dtypes.TICKS_PER_SECOND[dtype.unit]
        seconds = range(-(2**33), 2**33) if dtype.unit == "ns" else _SECONDS
        fraction = draw.randrange(0, ticks, 10 ** draw.randrange(10))
        return draw.choice(range(86_400) if pat.is_time(dtype) else seconds) * ticks + fraction
    if pat.is_date(dtype):
        return draw.choice(_SECONDS) // 86_400 * (1 if pat.is_date32(dtype) else 86_400_000)
    if pat.is_string(dtype):
        return random_text(draw)
    if pat.is_boolean(dtype):
        return draw.random() < 0.5
    if dtype == pa.uuid():
        return uuid.UUID(int=draw.getrandbits(128)).bytes
    if dtype == pa.json_():
        return draw.choice(['{"a": [1,\n 2.50]}', "null", ' "é"', "NaN"])
    if pat.is_duration(dtype):
        return random_integer(draw, -(10**9), 10**9)
    return draw.randbytes(3 if dtype == pa.binary(3) else draw.choice([0, 1, 2, 3, 40, 70]))


def _random_list(draw, dtype, rows, mask):
    if pat.is_fixed_size_list(dtype):
        items = random_column(draw, dtype.value_type, rows * dtype.list_size)
        return pa.FixedSizeListArray.from_arrays(items, dtype.list_size, mask=mask)
    sizes = draw.choices([0, 1, 2, 3, 70], [20, 20, 20, 20, 1 if rows < 50 else 0], k=rows)
    offsets = np.cumsum([0, *sizes])
    inner = dtype.item_type if pat.is_map(dtype) else dtype.value_type
    items = random_column(draw, inner, int(offsets[-1]))
    if not pat.is_map(dtype):
        kind = pa.LargeListArray if pat.is_large_list(dtype) else pa.ListArray
        return kind.from_arrays(offsets, items, mask=mask)
    keys = [f"{random_text(draw)[:20]}{n}" for size in sizes for n in range(size)]
    key_type = draw.choice([pa.string(), pa.string(), pa.large_string(), pa.string_view()])
    return pa.MapArray.from_arrays(offsets, pa.array(keys, key_type), items, mask=mask)


def _encoded(draw, column):
    """Return the values of a scalar column in some encoding."""
    way = draw.randrange(8)
    if way == 0 and len(column) and column.type != pa.null():
        order = np.array(draw.sample(range(len(column)), len(column)), np.int32)
        return pa.DictionaryArray.from_arrays(np.argsort(order), column.take(order))
    if way in (1, 2) and column.type in (pa.string(), pa.binary()):
        return column.cast(f"large_{column.type}" if way == 1 else f"{column.type}_view")
    return column


def random_column(draw, dtype, rows):
    """Return a column that is sliced and encoded at random at every depth.

    A null struct or list hides values beneath it.
    """
    skipped, nulls = draw.choice([0, 0, 1, 11]), draw.choice([0, 0, 0.2, 0.9])
    total = skipped + int(rows) + bool(skipped)
    is_null = [draw.random() < nulls or dtype == pa.null() for _ in range(total)]
    mask = pa.array(is_null, pa.bool_())
    if pat.is_struct(dtype) and dtype.num_fields:
        fields = [random_column(draw, field.type, total) for field in dtype]
        column = pa.StructArray.from_arrays(fields, dtype.names, mask=mask)
    elif pat.is_struct(dtype):
        column = pa.array([None if each else {} for each in is_null], dtype)
    elif dtype.num_fields:
        column = _random_list(draw, dtype, total, mask)
    else:
        values = [None if each else _random_scalar(draw, dtype) for each in is_null]
        column = _encoded(draw, pa.array(values, dtype))
    return column.slice(skipped, rows)


def random_batch(draw, fields, rows):
    """Return a batch whose buffers may touch pages that cannot be read."""
    batch = pa.record_batch({name: random_column(draw, dtype, rows) for name, dtype in fields})
    side = draw.choice([None, "start", "end"])
    return guarded(batch, side) if side else batch
