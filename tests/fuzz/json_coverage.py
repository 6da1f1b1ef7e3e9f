"""Fuzzes the JSON decoder against the general reader, guided by the coverage of its machine code.

    python -m tests.fuzz.json_coverage [-max_total_time=SECONDS] [other options of libFuzzer]

It needs atheris, which ships libFuzzer. Each block of the decoder's LLVM IR gets a counter that
libFuzzer watches. An input's first byte chooses a reader, and each line of the rest is a document.
"""

import contextlib
import ctypes
import random
import re
import sys
import tempfile
from pathlib import Path

import atheris
import llvmlite.binding as llvm
import numpy as np
import pyarrow as pa

from tests.fuzz import json_decoding, json_documents
from turbine.dtypes import JSON
from turbine.formats.json.reader import JsonReader
from turbine.native import targets
from turbine.native.compiler.backend import _machine
from turbine.native.linker import MachineCode
from turbine.native.routines import routine_named

COUNTERS = np.zeros(1 << 13, np.uint8)
BLOCK_START = re.compile(r'^(?:[\w.$-]+|"[^"\n]*"):.*\n(?:.* = phi .*\n)*', re.M)
FLAT = pa.struct({"s": pa.string(), "i": pa.int64(), "f": pa.float64(), "b": pa.bool_()})
RARE = pa.struct({"u": pa.uint64(), "f": pa.float32(), "j": JSON, "t": pa.timestamp("ms")})
NESTED = pa.struct({"o": FLAT, "l": pa.list_(pa.list_(FLAT)), "m": pa.map_(pa.string(), RARE)})

block_count = 0
instrumented = {}


def with_counter(block_start):
    global block_count
    name, counter = f"%counter{block_count}", COUNTERS[block_count:].ctypes.data
    block_count += 1
    return (
        f"{block_start[0]}  {name} = load i8, ptr inttoptr (i64 {counter} to ptr)\n"
        f"  {name}.next = call i8 @llvm.uadd.sat.i8(i8 {name}, i8 1)\n"
        f"  store i8 {name}.next, ptr inttoptr (i64 {counter} to ptr)\n"
    )


def instrument(routine):
    """Replace a routine's code, and that of all that it calls, by code that counts its blocks."""
    if routine.name not in instrumented:
        compiled = routine.compile()
        plain, text = compiled.object_code(), BLOCK_START.sub(with_counter, compiled.llvm())
        module = llvm.parse_assembly(text + "\ndeclare i8 @llvm.uadd.sat.i8(i8, i8)\n")
        code = plain._replace(image=_machine(targets.host()).emit_object(module))
        callees = {name: instrument(routine_named(name)) for name in plain.routines}
        instrumented[routine.name] = MachineCode(code, callees)
    vars(routine).pop("releasing_gil", None)
    routine.code = instrumented[routine.name]
    return routine.code


def make_readers():
    """Return readers, each with its schema and a whole document that resets what it expects."""
    instrument(routine_named("turbine.native.json.documents:decode_documents"))
    readers = []
    for schema in (FLAT, RARE, NESTED):
        whole = json_documents.Writer(random.Random(0), 0).value(schema).encode()
        for is_generated in (False, True):
            reader = JsonReader(schema, others="skip")
            reader.native.decode(pa.array([whole]))
            if is_generated:
                instrument(reader.native.generate().routine)
            readers.append((reader, schema, whole))
    reader, (_, schema, whole) = JsonReader(others="infer"), readers[0]
    reader.read([whole])
    return [*readers, (reader, schema, whole)]


def watch_counters():
    """Register the counters with libFuzzer, with the table of addresses that it asks for too."""
    library = ctypes.CDLL(str(next(Path(atheris.__file__).parent.glob("core_with_libfuzzer*.so"))))
    addresses = np.zeros(2 * block_count, np.int64)
    for name, table in (("8bit_counters", COUNTERS[:block_count]), ("pcs", addresses)):
        bounds = table.ctypes.data, table.ctypes.data + table.nbytes
        getattr(library, f"__sanitizer_cov_{name}_init")(*map(ctypes.c_void_p, bounds))
    return addresses


def main():
    readers = make_readers()

    def check(data):
        reader, _, whole = readers[data[0] % len(readers) if data else 0]
        documents = [whole, *data[1:].split(b"\n")]
        array = json_decoding.on_guarded_pages(documents, pa.binary(), "end")
        json_decoding.compare(reader, documents, array)

    with contextlib.ExitStack() as stack:
        corpus, draw = Path(stack.enter_context(tempfile.TemporaryDirectory())), random.Random(0)
        for number in range(20 * len(readers)):
            schema = readers[number % len(readers)][1]
            document = json_documents.Writer(draw, 0.2).value(schema).replace("\n", " ")
            (corpus / str(number)).write_bytes(bytes([number]) + document.encode())
        print(f"{block_count} blocks are instrumented", file=sys.stderr)
        atheris.Setup([sys.argv[0], "-max_len=600", *sys.argv[1:], str(corpus)], check)
        stack.callback(watch_counters().fill, 0)  # this keeps the table alive
        atheris.Fuzz()


if __name__ == "__main__":
    main()
