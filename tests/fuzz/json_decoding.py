"""Compares the native JSON decoder, both fixed and generated, with the general reader.

python -m tests.fuzz.json_decoding [--messages COUNT] [--seed SEED]
"""

import argparse
import contextlib
import faulthandler
import itertools
import json
import os
import random
import tempfile
from collections import Counter

import numpy as np
import pyarrow as pa

from tests.arrow.layouts import guarded_buffer
from tests.fuzz import json_documents
from tests.fuzz.json_documents import RARE, TEMPORAL, Writer
from turbine.formats.json.parsing import without_prefix
from turbine.formats.json.reader import JsonReader


def on_guarded_pages(documents, dtype, side):
    """Return an array of the documents whose bytes start or end at a page that cannot be read."""
    validity, offsets, _ = pa.array(documents, dtype).buffers()
    data = guarded_buffer(b"".join(filter(None, documents)), side)
    return pa.Array.from_buffers(dtype, len(documents), [validity, offsets, data])


def _floats_as_bits(dtype):
    """Return a type to view a column as, so that NaN equals NaN, and 0.0 differs from -0.0."""
    if pa.types.is_floating(dtype):
        return pa.binary(dtype.byte_width)
    if pa.types.is_map(dtype):
        return pa.map_(dtype.key_type, _floats_as_bits(dtype.item_type))
    if pa.types.is_struct(dtype):
        return pa.struct((field.name, _floats_as_bits(field.type)) for field in dtype)
    return pa.list_(_floats_as_bits(dtype.value_type)) if pa.types.is_list(dtype) else dtype


def _are_identical(ours, theirs):
    bits = _floats_as_bits(ours.type)
    with contextlib.suppress(pa.ArrowInvalid):  # not every type can be viewed
        return ours.view(bits).equals(theirs.view(bits))
    return False


def compare(reader, documents, array):
    """Assert that the general reader gives the same row for each document that is accepted.

    Return how many are accepted.
    """
    columns, accepted, declined = reader.native.decode(array)
    accepted = np.asarray(accepted, np.int64).tolist()
    for position in set(range(len(documents))).difference(accepted, declined.tolist()):
        assert not (documents[position] or b"").strip(), f"dropped {documents[position]}"
    taken = [documents[position] for position in accepted]
    # The general reader does not check the text that it skips, so the standard library does.
    texts = b",".join(map(without_prefix, taken)).decode()
    assert len(json.loads(f"[{texts}]", parse_int=len, parse_float=len)) == len(taken)
    general = reader.read_generally(taken, accepted)
    for position, error in general.errors.items():
        raise AssertionError(f"accepted {documents[position]}, although {error}")
    for ours, (name, theirs) in zip(columns, general.columns.items(), strict=True):
        ours.validate(full=True)
        assert ours.type == theirs.type, f"{name!r} is {ours.type}, not {theirs.type}"
        if not _are_identical(ours, theirs):  # dictionaries may differ and yet hold the same rows
            rows = zip(taken, ours.to_pylist(), theirs.to_pylist(), strict=True)
            for document, found, wanted in rows:
                assert repr(found) == repr(wanted), f"{document} gave {found!r}, not {wanted!r}"
    return len(accepted)


def draw_reader(draw, schema, is_inferred):
    """Return a reader of most of a schema's fields, or of the types inferred from its documents."""
    ignored = [name for name in schema.names if draw.random() < 0.2]
    if is_inferred:
        reader, writer = JsonReader(others="infer", ignored=ignored), Writer(draw, 0)
        reader.read([writer.value(schema) for _ in range(8)])
        return reader
    fields = pa.struct(field for field in schema if field.name not in ignored)
    defaults = {field.name: 1.5 for field in fields if field.type == pa.float64()}
    others = draw.choice(["skip", "refuse"])
    return JsonReader(fields, others=others, ignored=ignored, defaults=defaults)


def run(seed, batches, size, scalars=RARE + TEMPORAL, generates=False):
    """Check batches of one random schema. Return the counts of messages and of accepted ones."""
    draw, counts = random.Random(seed), Counter()
    is_inferred = draw.random() < 0.3
    schema = json_documents.draw_struct(draw, [pa.int64()] if is_inferred else scalars, 3)
    reader = draw_reader(draw, schema, is_inferred)
    for number in range(batches):
        runs = json_documents.draw_whole(draw, schema, 2 + size // 400)
        damaged = json_documents.draw_documents(draw, runs, draw.choice([1, size, size, size]))
        documents = [*itertools.chain(*runs), *damaged]
        documents = documents[: draw.randint(len(documents) - 7, len(documents))]
        dtype, side = draw.choice([pa.binary(), pa.large_binary()]), draw.choice(["start", "end"])
        array, skipped = on_guarded_pages(documents, dtype, side), draw.randrange(2)
        if generates and number == 1:
            reader.native.decode(pa.array([Writer(draw, 0).value(schema)]))
            reader.native.generate()
        try:
            counts["accepted"] += compare(reader, documents[skipped:], array[skipped:])
        except AssertionError as difference:
            raise AssertionError(f"seed {seed}, {reader.types}: {difference}") from None
        counts["messages"] += len(documents) - skipped
        counts["generated"] += (len(documents) - skipped) * (generates and number > 0)
    return counts


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz.json_decoding")
    parser.add_argument("--messages", type=int, default=10_000_000)
    parser.add_argument("--seed", type=int, default=random.randrange(10**9), help="the first one")
    options, counts = parser.parse_args(), Counter()
    faulthandler.enable()
    with tempfile.TemporaryDirectory() as cache:  # these decoders would crowd out the user's own
        os.environ.setdefault("TURBINE_CACHE_DIR", cache)
        for seed in itertools.count(options.seed):
            print(f"seed {seed}: {dict(counts)}", end="\r", flush=True)
            # Compiling is slow, so a few schemas get a generated decoder, and many more messages.
            generates = seed % 16 == 0
            counts += run(seed, 24 if generates else 3, 8000, generates=generates)
            if counts["messages"] >= options.messages:
                break
    print(f"\nno differences in seeds {options.seed} to {seed}: {dict(counts)}")


if __name__ == "__main__":
    main()
