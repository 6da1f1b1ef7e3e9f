"""Asking a schema registry: its failures, its rules and its credentials."""

import base64
import logging
import socket
import traceback

import pyarrow as pa
import pytest

import turbine
from tests.formats.avro.helpers import (
    decode,
    decoder,
    encoder,
    field,
    message,
    prefix,
    record,
)
from turbine.formats import avro
from turbine.streaming.failures import UnwritableError


def test_a_registry_that_refuses_rejects_no_message(registry):
    value, registry.refusal = message(registry, record(x="int"), x=1), (401, 40101)
    with pytest.raises(turbine.TurbineError, match=r"registry cannot give schema 1.*401"):
        decode(registry, [value])


@pytest.mark.parametrize("path", ["schemas", "subjects"])
@pytest.mark.parametrize("refusal", [(500, 50001), (503, 503)])
def test_a_registry_that_fails_rejects_no_message(registry, path, refusal):
    value, registry.refusals = message(registry, record(x="int"), x=1), {path: refusal}
    client = avro.Registry({"url": registry.url, "max.retries": 0})
    decode = avro.Decoder(client, "in-value", pa.struct([]), infers=True).decode
    with pytest.raises(turbine.TurbineError, match="registry cannot give"):
        decode(pa.array([value]))
    assert decode(pa.array([value])).kept == [0]


def test_a_wrong_path_to_the_registry_rejects_no_message(registry):
    value = message(registry, record(x="int"), x=1)
    registry.url += "/elsewhere"
    with pytest.raises(turbine.TurbineError, match="registry cannot give schema 1"):
        decode(registry, [value])


def test_an_id_that_is_unknown_for_a_moment_loses_no_message(registry):
    value, registry.refusals = message(registry, record(x="int"), x=1), {"schemas": (404, 40403)}
    batch, rejected = decode(registry, [value, value])
    assert (batch["x"].to_pylist(), rejected) == ([1, 1], {})


def test_an_unknown_id_is_asked_for_again_but_not_for_each_message(registry):
    value, decode = prefix(1) + b"\2", decoder(registry)
    assert len(decode([value] * 100)[1]) == 100
    assert len(registry.requests) == 2
    registry.add("in-value", record(x="int"))
    assert decode([value])[0].to_pylist() == [{"x": 1}]


def test_junk_with_an_id_that_no_registry_can_have_is_rejected(registry):
    values = [prefix(2**31) + b"\2", prefix(2**32 - 1), message(registry, record(x="int"), x=1)]
    batch, rejected = decode(registry, values)
    assert (len(batch), list(rejected)) == (1, [0, 1])


def test_a_soft_deleted_schema_still_serves_as_a_reference(registry):
    registry.add("point", record("Point", n="long") | {"namespace": "geo"})
    registry.deleted.add("point")
    reference = {"name": "geo.Point", "subject": "point", "version": 1}
    value = prefix(registry.add("in-value", record(at="geo.Point"), [reference])) + b"\6"
    assert decode(registry, [value])[0].to_pylist() == [{"at": {"n": 3}}]


ENCRYPT = {"name": "hide", "kind": "TRANSFORM", "mode": "WRITEREAD", "type": "ENCRYPT"}
PERSON = record(ssn=field("string", **{"confluent:tags": ["PII"]}))


@pytest.mark.parametrize("rules", ["domainRules", "encodingRules"])
@pytest.mark.parametrize("columns", [{"ssn": ["1"]}, {"ssn": ["1"], "new": [1]}])
def test_a_subject_that_encrypts_is_not_written_in_plain_text(registry, rules, columns):
    registry.add("out-value", PERSON, rule_set={rules: [ENCRYPT | {"tags": ["PII"]}]})
    encode = encoder(registry)
    for _ in range(2):
        with pytest.raises(turbine.TurbineError, match=r"'hide' \(ENCRYPT\).*plain") as caught:
            encode(pa.record_batch(columns))
        assert not isinstance(caught.value, UnwritableError)  # which would go to `dead_letter`
    assert len(registry.subjects["out-value"]) == 1


def test_nor_is_a_new_subject_to_which_the_registry_adds_such_a_rule(registry):
    registry.rule_set = {"domainRules": [ENCRYPT]}
    with pytest.raises(turbine.TurbineError, match="plain text"):
        encoder(registry)(pa.record_batch({"ssn": ["1"]}))


@pytest.mark.parametrize("change", [{"disabled": True}, {"mode": "READ"}, {"kind": "CONDITION"}])
def test_a_rule_that_changes_no_written_value_is_no_obstacle(registry, change):
    registry.add("out-value", PERSON, rule_set={"domainRules": [ENCRYPT | change]})
    assert encoder(registry)(pa.record_batch({"ssn": ["1"]})) == [prefix(1) + b"\x021"]


def test_encrypted_records_stop_the_app_instead_of_being_rejected(registry):
    rule_set = {"encodingRules": [ENCRYPT | {"type": "ENCRYPT_PAYLOAD"}]}
    with pytest.raises(turbine.TurbineError, match="ENCRYPT_PAYLOAD"):
        decode(registry, [prefix(registry.add("in-value", PERSON, rule_set=rule_set)) + b"\xff"])


SECRETS = ["s3cret", "s3/cret", "s3,cret", "s3@cret", "s3#cret", "s3 cret", "s3:cret?", "s3'cret["]


@pytest.fixture
def closed_address():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unheard.getsockname()[1]}"


@pytest.mark.parametrize("secret", SECRETS)
@pytest.mark.parametrize(
    "form",
    [
        {"url": "user:{secret}@{address}"},
        {"url": "ftp://user:{secret}@{address}"},
        {"url": "http://user:{secret}@{address}"},
        {"url": "http://user:{secret}@{address}:port"},
        {"url": "http://{address},http://user:{secret}@{address}"},
        {"url": "http://user:{secret}@{address}", "basic.auth.user.info": "user:{secret}"},
        {"url": "http://{address}", "basic.auth.user.info": "{secret}"},
    ],
    ids=lambda form: " ".join(form.values()),
)
def test_no_error_shows_a_password(closed_address, secret, form):
    settings = {
        key: text.format(secret=secret, address=closed_address) for key, text in form.items()
    }
    with pytest.raises(turbine.TurbineError) as caught:
        avro.Registry(settings | {"max.retries": 0}).by_id(1)
    shown = "".join(traceback.format_exception(caught.value.with_traceback(None)))
    assert "s3" not in shown
    assert "cret" not in shown


def test_an_app_does_not_show_it_either(closed_address):
    with pytest.raises(turbine.ExpressionError, match=r"must start with http") as caught:
        turbine.Turbine(closed_address, schema_registry=f"user:s3cret@{closed_address}")
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(("written", "secret"), [("s3%2Fcret", "s3/cret"), ("s3/cret",) * 2])
def test_a_password_in_the_url_is_sent_but_not_logged(registry, caplog, written, secret):
    caplog.set_level(logging.DEBUG)
    url = registry.url.replace("//", f"//user:{written}@")
    assert avro.Registry({"url": url}).by_id(registry.add("in-value", PERSON))
    expected = base64.b64encode(f"user:{secret}".encode()).decode()
    assert registry.requests == [("/schemas/ids/1", f"Basic {expected}")]
    assert "/schemas/ids/1" in caplog.text
    assert "cret" not in caplog.text
