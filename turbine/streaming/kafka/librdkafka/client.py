"""A librdkafka client, which takes the same settings and callbacks as confluent-kafka's classes."""

import contextlib
import ctypes
import logging
from collections.abc import Callable, Mapping
from ctypes import CFUNCTYPE, c_char_p, c_int, c_int32, c_size_t, c_void_p
from typing import Any

from confluent_kafka import KafkaError, KafkaException, ThrottleEvent

from turbine.streaming.kafka.librdkafka import library
from turbine.streaming.kafka.librdkafka.library import ERROR_TEXT_BYTES, decode

PRODUCER, CONSUMER = 0, 1  # the values of `rd_kafka_type_t`

# Python's logging level for each of syslog's, which librdkafka uses.
_LOG_LEVELS = (
    *(logging.CRITICAL, logging.CRITICAL, logging.CRITICAL, logging.ERROR),
    *(logging.WARNING, logging.INFO, logging.INFO, logging.DEBUG),
)
# The types of librdkafka's callbacks.
_LOG_CALLBACK = CFUNCTYPE(None, c_void_p, c_int, c_char_p, c_char_p)
_ERROR_CALLBACK = CFUNCTYPE(None, c_void_p, c_int, c_char_p, c_void_p)
_STATS_CALLBACK = CFUNCTYPE(c_int, c_void_p, c_char_p, c_size_t, c_void_p)
_THROTTLE_CALLBACK = CFUNCTYPE(None, c_void_p, c_char_p, c_int32, c_int, c_void_p)
_TOKEN_CALLBACK = CFUNCTYPE(None, c_void_p, c_char_p, c_void_p)
_FIRST_SETTINGS = ("debug", "plugin.library.paths")  # a plugin may define other settings
# The clients that librdkafka may still call back, which must not be collected as garbage.
_live_clients: set["LibraryClient"] = set()


class LibraryClient:
    """An `rd_kafka_t`. Its owner must call `close`, and must use it from one thread at a time.

    Callbacks run inside calls that poll the client, except for `oauth_cb`, which runs on a thread
    of librdkafka's. C cannot pass on an exception, so one from a callback waits for
    `raise_callback_error`. The settings must have been through `flatten`.
    """

    def __init__(self, kind: int, settings: Mapping[str, Any]) -> None:
        self._library, self._settings = library.load(), settings
        self._is_closed = False
        # What `close` does, last first. Each step runs once, even if another is interrupted.
        self._cleanup = contextlib.ExitStack()
        self._callbacks: list[Any] = []  # C holds only their addresses
        self._callback_error: BaseException | None = None
        config, problem = self._library.conf_new(), ctypes.create_string_buffer(ERROR_TEXT_BYTES)
        try:
            self._configure(config)
            self._address: int = self._library.new(kind, config, problem, len(problem))
            if not self._address:
                raise KafkaException(KafkaError(KafkaError._INVALID_ARG, decode(problem.value)))
        except BaseException:
            self._library.conf_destroy(config)  # otherwise the client owns it
            raise
        _live_clients.add(self)
        self._cleanup.callback(self._destroy, self._handle)
        try:
            if self._settings.get("logger"):
                self._library.set_log_queue(self._handle, None)
            if self._settings.get("oauth_cb"):
                library.check_error(self._library.sasl_background_callbacks_enable(self._handle))
        except BaseException:
            self._cleanup.close()
            raise

    @property
    def _handle(self) -> int:
        """The `rd_kafka_t *`. To ask for it after `close` is an error."""
        self._check_open()
        return self._address

    def _check_open(self) -> None:
        if self._is_closed:
            raise RuntimeError("the Kafka client is closed")

    def _configure(self, config: int) -> None:
        """Copy the settings to an `rd_kafka_conf_t`."""
        settings, problem = dict(self._settings), ctypes.create_string_buffer(ERROR_TEXT_BYTES)
        # Each setting that holds a Python object, with its name in C, its type and its handler.
        callbacks: list[tuple[str, str, Any, Callable[..., None]]] = [
            ("logger", "log_cb", _LOG_CALLBACK, self._log),
            ("error_cb", "error_cb", _ERROR_CALLBACK, self._report_error),
            ("stats_cb", "stats_cb", _STATS_CALLBACK, self._report_statistics),
            ("throttle_cb", "throttle_cb", _THROTTLE_CALLBACK, self._report_throttling),
            ("oauth_cb", "oauthbearer_token_refresh_cb", _TOKEN_CALLBACK, self._refresh_token),
        ]
        for name, c_name, prototype, handler in callbacks:
            if settings.pop(name, None):
                self._callbacks.append(prototype(self._catching_errors(handler)))
                getattr(self._library, f"conf_set_{c_name}")(config, self._callbacks[-1])
        if self._settings.get("logger"):
            settings["log.queue"] = True  # so that librdkafka's threads never wait for the GIL
        if self._settings.get("oauth_cb"):
            self._library.conf_enable_sasl_queue(config, True)
        for name in sorted(settings, key=lambda name: name not in _FIRST_SETTINGS):
            value = None if settings[name] is None else str(settings[name]).encode()
            if self._library.conf_set(config, name.encode(), value, problem, len(problem)):
                raise KafkaException(KafkaError(KafkaError._INVALID_ARG, decode(problem.value)))

    def _catching_errors(self, handler: Callable[..., None]) -> Callable[..., int]:
        def callback(*args: Any) -> int:
            try:
                handler(*args)
            except BaseException as error:
                self._callback_error = self._callback_error or error
            return 0  # after statistics, this tells librdkafka to free them

        return callback

    def raise_callback_error(self) -> None:
        """Raise the first exception that a callback has raised since the last call."""
        if error := self._callback_error:
            self._callback_error = None
            raise error

    def _log(self, handle: int, level: int, facility: bytes, text: bytes) -> None:
        parts = map(decode, (facility, self._library.name(handle), text))
        self._settings["logger"].log(_LOG_LEVELS[level], "%s [%s] %s", *parts)

    def _report_error(self, _handle: int, code: int, reason: bytes, _opaque: int) -> None:
        if code != KafkaError._FATAL:  # the next call on the client raises that
            self._settings["error_cb"](KafkaError(code, decode(reason)))

    def _report_statistics(self, _handle: int, text: bytes, _size: int, _opaque: int) -> None:
        self._settings["stats_cb"](decode(text))

    def _report_throttling(
        self, _handle: int, name: bytes, id_: int, ms: int, _opaque: int
    ) -> None:
        self._settings["throttle_cb"](ThrottleEvent(decode(name), id_, ms / 1000))

    def _refresh_token(self, handle: int, config: bytes | None, _opaque: int) -> None:
        """Get a token from `oauth_cb`. After a failure, librdkafka reports it and asks again."""
        try:
            self._set_token(handle, *self._settings["oauth_cb"](config and decode(config)))
        except Exception as error:
            problem = f"oauth_cb failed: {type(error).__name__}: {error}"
            self._library.oauthbearer_set_token_failure(handle, problem.encode(errors="replace"))

    def _set_token(
        self,
        handle: int,
        token: str,
        expires_at: float,
        principal: str = "",
        extensions: Mapping[str, str] | None = None,
    ) -> None:
        texts = [text.encode() for pair in (extensions or {}).items() for text in pair]
        problem = ctypes.create_string_buffer(ERROR_TEXT_BYTES)
        if self._library.oauthbearer_set_token(
            *(handle, token.encode(), int(expires_at * 1000), principal.encode()),
            *((c_char_p * len(texts))(*texts), len(texts), problem, len(problem)),
        ):
            raise ValueError(decode(problem.value))

    def close(self) -> None:
        """End the client's threads and connections, and free it. A second call does nothing."""
        self._is_closed = True
        self._cleanup.close()

    def _destroy(self, handle: int) -> None:
        self._library.destroy(handle)
        self._callbacks.clear()
        _live_clients.remove(self)


def flatten(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Expand the settings that confluent-kafka interprets, and librdkafka does not."""
    flat = dict(settings)
    flat |= flat.pop("default.topic.config", {})
    uses_aws = flat.get("sasl.oauthbearer.metadata.authentication.type") == "aws_iam"
    if uses_aws and not flat.get("oauth_cb"):
        # confluent-kafka has no public name for this, and its older versions lack it altogether.
        try:
            from confluent_kafka._oauthbearer.aws.aws_autowire import create_handler
        except ImportError as error:
            problem = f"aws_iam needs a confluent-kafka that supports it, or an oauth_cb: {error}"
            raise KafkaException(KafkaError(KafkaError._INVALID_ARG, problem)) from None
        names = "sasl.oauthbearer.config", "sasl.oauthbearer.extensions"
        flat["oauth_cb"] = create_handler(*map(flat.get, names))
    return flat
