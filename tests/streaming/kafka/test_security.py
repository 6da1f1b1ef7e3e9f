"""TLS, SASL and OAuth, each through every kind of client that an app has."""

import base64
import json
import logging
import time

import pytest

import turbine
from tests.streaming.helpers import running, wait_until
from tests.streaming.kafka.brokers import PASSWORD, USER
from tests.streaming.kafka.conftest import needs_real_kafka
from tests.streaming.kafka.jobs import copy_x

pytestmark = needs_real_kafka
each_guarantee = pytest.mark.parametrize("guarantee", ["at_least_once", "exactly_once"])
OAUTH = {"security.protocol": "sasl_plaintext", "sasl.mechanism": "OAUTHBEARER"}


def copy_one(job, address, config, guarantee="at_least_once"):
    job.create()
    job.send({"x": 1})
    (app := job.app(copy_x, address, config, processing_guarantee=guarantee)).run(until_end=True)
    assert wait_until(job.xs) == [1]
    return app


def token(seconds):
    """Return an unsigned JSON web token that lasts this long, and when it expires."""
    now = int(time.time())
    parts = {"alg": "none"}, {"sub": USER, "iat": now - 100, "exp": now + seconds}
    encoded = (base64.urlsafe_b64encode(json.dumps(p).encode()).rstrip(b"=") for p in parts)
    return b".".join([*encoded, b""]).decode(), float(now + seconds)


@each_guarantee
def test_tls(job, guarantee):
    config = {"security.protocol": "ssl", "ssl.ca.location": job.broker.certificate}
    copy_one(job, job.broker.tls_address, config, guarantee)


def test_a_certificate_that_is_not_trusted(job):
    with pytest.raises(turbine.TurbineError, match="certificate verify failed"):
        copy_one(job, job.broker.tls_address, {"security.protocol": "ssl"})


@each_guarantee
def test_sasl_with_no_secret_in_logs(job, guarantee, caplog):
    caplog.set_level(logging.DEBUG)
    config = {"security.protocol": "sasl_plaintext", "sasl.mechanism": "PLAIN"}
    config |= {"sasl.username": USER, "debug": "conf,security"}
    with pytest.raises(turbine.TurbineError, match="Authentication failed") as caught:
        job.run(copy_x, job.broker.sasl_address, config | {"sasl.password": f"not-{PASSWORD}"})
    app = copy_one(job, job.broker.sasl_address, config | {"sasl.password": PASSWORD}, guarantee)
    assert "SASL" in caplog.text
    assert PASSWORD not in f"{caplog.text} {caught.value} {app}"


@each_guarantee
def test_oauth(job, guarantee):
    def with_extensions(config):
        assert config == "scope=all"
        return *token(3600), USER, {"cluster": "tests"}

    config = OAUTH | {"oauth_cb": with_extensions, "sasl.oauthbearer.config": "scope=all"}
    copy_one(job, job.broker.sasl_address, config, guarantee)


def test_oauth_tokens_are_renewed(job):
    """The broker closes a connection whose token has expired."""
    job.create()
    # The clients are told of a much earlier expiry, so that they renew their tokens in good time.
    config = OAUTH | {"oauth_cb": lambda _: (token(10)[0], time.time() + 3)}
    with running(job.app(copy_x, job.broker.sasl_address, config)) as ended:
        for x in range(2):
            time.sleep(11 * x)
            job.send({"x": x})
            wait_until(lambda x=x: ended.done() or x in job.xs())
    assert job.xs() == [0, 1]
