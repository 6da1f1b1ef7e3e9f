"""The native JSON decoder gives what the general reader gives, and declines all else."""

import json
import random

import pyarrow as pa
import pytest

from tests.fuzz import json_decoding
from tests.fuzz.json_documents import RARE
from turbine.cli import main
from turbine.formats.json import decoder, generated, reader
from turbine.formats.json.reader import JsonReader
from turbine.native.json.documents import decode_documents
from turbine.native.routines import Routine
from turbine.native.switchover import Switchover

FLAT = pa.struct({"s": pa.string(), "n": pa.int64()})


@pytest.fixture(autouse=True)
def always_native(monkeypatch):
    monkeypatch.setattr(reader, "_SWITCHOVER", Switchover(decode_documents, threshold=0))


def as_rows(rows):
    return pa.table(rows.columns).to_pylist()


def test_random_documents_give_the_same_rows_as_in_the_general_reader():
    counts = [json_decoding.run(seed, 2, 300, RARE, generates=seed == 0) for seed in range(20)]
    assert sum(each["accepted"] for each in counts) > 1000


@pytest.mark.parametrize(
    "options", [{}, {"ensure_ascii": False, "separators": (",", ":")}, {"indent": "\t"}]
)
def test_usual_documents_are_not_declined(options):
    draw = random.Random(0)
    values = {
        "text": 'a"\\\n\u00e9\U0001f600' * 20,
        "é": [[1, -(2**63)], [], None],
        "real": [0.1, -1e-300, 7.0, 1 / 3],
        "inner": {"yes": True, "no": None},
    }
    rows = [dict(draw.sample(list(values.items()), draw.randint(0, 4))) for _ in range(50)]
    documents = [json.dumps(row | {"other": values}, **options) for row in rows]
    native = JsonReader(pa.array([values]).type, others="skip").native
    columns, accepted, _ = native.decode(pa.array(documents))
    assert accepted == range(50)
    assert [each.to_pylist() for each in columns] == [[r.get(k) for r in rows] for k in values]


def test_declined_documents_keep_their_places():
    documents = ['{"n":1,"n":2}', '{"n":3}', None, '{"n":"x"}', '{"s":"a","n":4e0}', " ", '{"n":5}']
    rows = JsonReader(FLAT, others="skip").read(documents)
    assert [row["n"] for row in as_rows(rows)] == [2, 3, 4, 5]
    assert (list(rows.kept), list(rows.errors)) == ([0, 1, 4, 6], [3])


def test_a_time_that_does_not_parse_fails_only_its_document():
    documents = ['{"at":["1970-01-02",5]}', '{"at":[0,"soon"]}', '{"at":["1700000000000"]}']
    rows = JsonReader(pa.struct({"at": pa.list_(pa.timestamp("ms"))}), others="skip").read(
        documents
    )
    assert rows.columns["at"].values.cast(pa.int64()).to_pylist() == [86_400_000, 5, 17 * 10**11]
    assert "ISO 8601" in str(rows.errors[1])


@pytest.mark.parametrize("others", ["skip", "infer"])
@pytest.mark.parametrize("opening", ["[", '{"a":'])
def test_endless_nesting_is_refused(others, opening):
    rows = JsonReader(FLAT, others=others).read(['{"x":' + opening * 1_000_000, '{"n":1}'])
    assert "nested too deeply" in str(rows.errors[0])
    assert as_rows(rows) == [{"s": None, "n": 1}]


def test_a_few_documents_and_new_types_compile_nothing(monkeypatch):
    monkeypatch.setattr(reader, "_SWITCHOVER", Switchover(decode_documents, threshold=1000))
    monkeypatch.setattr(Routine, "is_ready", False)
    monkeypatch.setattr(Routine, "__call__", None)
    inferring = JsonReader(others="infer")
    inferring.read(['{"n":1}'])
    assert as_rows(inferring.read(['{"n":0.5,"s":"a"}'])) == [{"n": 0.5, "s": "a"}]


def test_a_schema_that_lasts_gets_a_decoder_whose_source_has_no_keys(monkeypatch):
    monkeypatch.setattr(decoder, "_BYTES_BEFORE_COMPILING", 100)
    sources, call = [], generated.GeneratedDecoder.__call__

    def record_and_call(self, *args):
        sources.append(self.routine.source)
        call(self, *args)

    monkeypatch.setattr(generated.GeneratedDecoder, "__call__", record_and_call)
    row, inferring = {'"""\nraise SystemExit #': 1, "secret": "a"}, JsonReader(others="infer")
    for _ in range(2):
        assert as_rows(inferring.read([json.dumps(row)] * 5)) == [row] * 5
    (source,) = sources
    assert "read_text" in source and "secret" not in source and "SystemExit" not in source


@pytest.mark.parametrize("late", [{"n": 0.5}, {"n": -1, "s": "a"}, {"n": 2**63}])
def test_one_late_document_widens_a_large_batch(late):
    rows = [{"n": n} for n in range(3000)] + [late]
    found = as_rows(JsonReader(others="infer").read(list(map(json.dumps, rows))))
    assert found == [dict.fromkeys(late) | row for row in rows]


def test_the_source_does_not_grow_with_the_schema():
    def source(width):
        inferring = JsonReader(others="infer")
        inferring.read([json.dumps({f"k{n}": n for n in range(width)})])
        return inferring.native.generate().routine.source

    assert source(100) == source(1000)


def test_the_command_line_shows_the_decoder(tmp_path, capsys):
    (path := tmp_path / "rows.jsonl").write_text('{"other": "a", "x": 1.5}\n')
    assert main(["x + 1", "--input", str(path), "--dump-ir=source"]) == 0
    source = capsys.readouterr().out.partition("# the JSON decoder")[2]
    assert 0 < source.find("skip_value") < source.find("read_float")
