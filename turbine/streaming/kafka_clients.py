"""Making Kafka clients from an app's settings, with its secrets kept out of logs and errors."""

import logging
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from confluent_kafka import KafkaError, KafkaException

from turbine.errors import TurbineError

Client = TypeVar("Client")

_log = logging.getLogger("turbine.kafka")
_SECRET = re.compile(r"password|passphrase|secret|token|\.pem$|jaas|oauthbearer\.config|private")

# The guarantees rest on these, so `kafka_config` may not change them.
FIXED: dict[str, Any] = {
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "isolation.level": "read_committed",
    "enable.idempotence": True,
    "acks": "all",
}
_OURS = {
    "bootstrap.servers": "give it as brokers=",
    "group.id": "each handler has a group of its own, whose name starts with app_id",
    "transactional.id": "Turbine does not write transactions",
    "on_delivery": "Turbine checks deliveries itself",
}


class Clients:
    def __init__(self, brokers: str, config: Mapping[str, Any]) -> None:
        for name, value in config.items():
            is_same = name in FIXED and str(value).lower() == str(FIXED[name]).lower()
            if name in _OURS or (name in FIXED and not is_same):
                why = _OURS.get(name) or f"nothing is lost only while it is {FIXED[name]}"
                raise TurbineError(f"kafka_config cannot set {name}: {why}")
        self.brokers, self.config = brokers, dict(config)
        secrets = (str(value) for name, value in config.items() if _SECRET.search(name) and value)
        self._secrets = sorted(secrets, key=len, reverse=True)
        self.last_problem = ""

    def make(
        self, kind: Callable[..., Client], defaults: Mapping[str, Any], fixed: Mapping[str, Any]
    ) -> Client:
        common = {"client.id": "turbine", "reconnect.backoff.max.ms": 2000, "logger": self}
        ours = {"bootstrap.servers": self.brokers, "error_cb": self._note, **fixed}
        try:
            return kind({**common, **defaults, **self.config, **ours})
        except KafkaException as error:
            raise self.error("kafka_config is not valid", error) from None

    def error(self, problem: str, cause: KafkaException | KafkaError | str) -> TurbineError:
        cause = cause.args[0] if isinstance(cause, KafkaException) else cause
        return TurbineError(
            self._redact(f"{problem}: {cause if isinstance(cause, str) else cause.str()}")
        )

    def _redact(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[hidden]")
        return text

    def log(self, level: int, template: str, *args: Any) -> None:
        """librdkafka logs through this. All its clients get the same settings, used or not."""
        line = self._redact(template % args)
        _log.log(logging.DEBUG if line.startswith("CONFWARN") else level, "%s", line)

    def _note(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self.last_problem = error.str()
        if callback := self.config.get("error_cb"):
            callback(error)
