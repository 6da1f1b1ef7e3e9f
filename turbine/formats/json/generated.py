"""Generates a decoder for a schema, and for the order in which its documents have their keys.

The source has four lines for each top-level key, so it saves the general loop's work of following
pointers and choosing by kind. It depends only on the kinds: the keys are data in a table. When a
document departs from the order, the general loop reads the rest of it.
"""

import ctypes

from turbine.native.json import documents, fields
from turbine.native.json.documents import DecodingJob
from turbine.native.json.fields import NEVER_MATCHES, DecodedField, FieldTable, Prediction
from turbine.native.linker import MachineCode
from turbine.native.routines import GeneratedRoutine
from turbine.planner.explain import ExplainStage

MAX_KEYS = 24  # this bounds the time to compile; later keys are left to the general loop

_READERS = {
    fields.TEXT: "values.read_text",
    fields.INTEGER: "values.read_integer",
    fields.FLOAT: "values.read_float",
    fields.BOOLEAN: "values.read_boolean",
    fields.TIME: "values.read_time",
    fields.DECIMAL: "values.read_any_scalar",
    fields.RAW: "values.read_any_scalar",
    fields.NOTHING: "values.read_any_scalar",
    **dict.fromkeys((fields.RECORD, fields.LIST, fields.MAP), "read_nested"),
}
_START = """\
def decode_json(job: DecodingJob, table: FieldTable, keys: Address) -> None:
    record = DecodedField.at(table.fields)
    root = ColumnBuilder.at(record.column)
    for index in range(job.documents.rows):
        at, end = open_document(job, index)
        row, place = build.add_item(root), record.first
"""
_KEY = """\
        key = Prediction.at(keys, {number})
        if comes_next(key, at, end):
            field = DecodedField.at(key.field)
            at, place = {read}, field.after
"""
_END = """\
        at = finish_record(table, record, place, row, at, end)
        close_document(job, index, root, row, at, end)
"""


class GeneratedDecoder:
    """A routine that expects the top-level keys that a table has most recently met."""

    def __init__(self, table: FieldTable) -> None:
        keys = _predicted_keys(DecodedField.at(table.fields))
        self._keys = Prediction.array(keys)
        lines = [_lines(number, DecodedField.at(key.field).kind) for number, key in enumerate(keys)]
        source = "".join([_START, *lines, _END])
        self.routine = GeneratedRoutine(source, "decode_json", documents.__name__)

    def __call__(self, job: DecodingJob, table: FieldTable) -> None:
        self.routine(job, table, ctypes.addressof(self._keys))

    def load(self) -> MachineCode:
        """Compile or load the code now, and not at the first call."""
        return self.routine.code

    def explain(self, stage: ExplainStage) -> str:
        """Return the source, the LLVM IR or the assembly, under a heading."""
        if stage == "source":
            return f"# the JSON decoder\n{self.routine.source}"
        compiled = self.routine.compile()
        if stage == "llvm":
            return f"; the JSON decoder\n{compiled.llvm()}"
        return f"# the JSON decoder\n{compiled.asm()}"


def _predicted_keys(record: DecodedField) -> list[Prediction]:
    """Follow a record's predictions from its first key, for as long as each is a new field."""
    keys: dict[int, Prediction] = {}
    key = record.first
    while key.size < NEVER_MATCHES and key.field and key.field not in keys and len(keys) < MAX_KEYS:
        keys[key.field], key = key, DecodedField.at(key.field).after
    return list(keys.values())


def _lines(number: int, kind: int) -> str:
    if kind == fields.SKIPPED:
        return _KEY.format(number=number, read="tokens.skip_value(at + key.size, end)")
    read = f"{_READERS[kind]}(table, field, row, at + key.size, end)"
    return _KEY.format(number=number, read=read)
