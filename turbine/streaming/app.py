"""`Turbine`, the app that users subscribe handlers to and run."""

import contextlib
import dataclasses
import logging
import os
import sys
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from turbine import dtypes
from turbine.dtypes import SchemaLike
from turbine.errors import ExpressionError, TurbineError
from turbine.expr import Expr
from turbine.native.cache import WARMING
from turbine.runtime.program import as_expr
from turbine.streaming import monitoring, origins
from turbine.streaming.outages import Backoff
from turbine.streaming.subscription import (
    Format,
    Guarantee,
    OnError,
    OnGap,
    Subscription,
    check_name,
    name_of,
)
from turbine.windowing.watermark import Origin

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

    from turbine.streaming.consumer import Consumer

Handler = TypeVar("Handler")

_log = logging.getLogger("turbine")

# The options that each handler was last subscribed with, for the test harness.
SUBSCRIBED_OPTIONS: weakref.WeakKeyDictionary[Any, dict[str, Any]] = weakref.WeakKeyDictionary()


class Turbine:
    """An app that runs handlers on topics.

    With `brokers`, the topics are on Kafka. Otherwise they are JSON Lines files in `directory`.
    """

    def __init__(
        self,
        brokers: str | Sequence[str] | None = None,
        *,
        directory: str | os.PathLike[str] | None = None,
        app_id: str | None = None,
        state_dir: "str | os.PathLike[str] | FileSystem | None" = None,
        kafka_config: Mapping[str, Any] | None = None,
        schema_registry: str | Mapping[str, Any] | None = None,
        checkpoint_interval_ms: int = 1000,
        metrics_port: int | None = None,
        metrics_host: str = "127.0.0.1",
    ) -> None:
        self.brokers = brokers if isinstance(brokers, str | None) else ",".join(brokers)
        if self.brokers is not None and not self.brokers.strip():
            raise ExpressionError("brokers is empty; give host:port, or None to use files")
        if kafka_config and brokers is None:
            raise ExpressionError("kafka_config needs brokers")
        if schema_registry is not None and brokers is None:
            raise ExpressionError("schema_registry needs brokers; topics in files are JSON Lines")
        if app_id is not None:
            check_name("app_id", app_id)
        self._registry = None if schema_registry is None else _registry_at(schema_registry)
        self.directory = Path(directory or ".").expanduser().absolute()
        self.state_dir = self.directory / ".turbine" if state_dir is None else state_dir
        self._script, self._has_own_id = _script(), app_id is not None
        self.app_id = app_id or _name_of_script(self._script)
        self._kafka_config = dict(kafka_config or {})
        self._interval_seconds = checkpoint_interval_ms / 1000
        self._endpoint = None if metrics_port is None else (metrics_host, metrics_port)
        # Both are keyed by a subscription's *identity*, which is its topic and its name.
        self._subscriptions: dict[tuple[str, str], Subscription] = {}
        self._counts: dict[tuple[str, str], Counter[str]] = {}
        self._running, self._stopping = threading.Lock(), threading.Event()
        self._has_run = False

    def subscribe(
        self,
        topic: str,
        publish_to: str | None = None,
        schema: SchemaLike | None = None,
        batch_size: int = 10_000,
        output_key: Expr | str | None = None,
        partition_key: str | None = None,
        dead_letter: str | None = None,
        on_error: OnError = "raise",
        processing_guarantee: Guarantee | None = None,
        *,
        name: str | None = None,
        input_format: Format = "json",
        output_format: Format = "json",
        retry_on: type[Exception] | Sequence[type[Exception]] = (),
        on_gap: OnGap = "raise",
    ) -> Callable[[Handler], Handler]:
        """Return a decorator that subscribes a handler to a topic and leaves the handler unchanged.

        `name` replaces the handler's own name in the names of its checkpoint and consumer group.
        """
        if callable(topic):
            raise ExpressionError('subscribe needs a topic, as in @app.subscribe("requests")')
        if "avro" in (input_format, output_format) and self._registry is None:
            raise ExpressionError("Avro needs Turbine(brokers, schema_registry=url)")
        options: dict[str, Any] = {
            "topic": topic,
            "publish_to": publish_to,
            "schema": None if schema is None else dtypes.resolve_schema(schema),
            "batch_size": batch_size,
            "output_key": None if output_key is None else as_expr(output_key),
            "dead_letter": dead_letter,
            "on_error": on_error,
            "partition_key": partition_key,
            "processing_guarantee": processing_guarantee,
            "retry_on": tuple(retry_on) if isinstance(retry_on, list | tuple) else (retry_on,),
            "on_gap": on_gap,
        }
        formats: dict[str, Any] = {"input_format": input_format, "output_format": output_format}

        def register(handler: Handler) -> Handler:
            subscription = Subscription(
                handler, name or name_of(handler), **options, **formats, registry=self._registry
            )
            if (identity := (topic, subscription.name)) in self._subscriptions:
                raise ExpressionError(f"{subscription} is subscribed already; give one a name=")
            self._subscriptions[identity], self._counts[identity] = subscription, Counter()
            with contextlib.suppress(TypeError):  # not every callable can be a weak key
                SUBSCRIBED_OPTIONS[handler] = options
            return handler

        return register

    def run(self, until_end: bool = False) -> None:
        """Process messages until `stop`, SIGTERM or Ctrl-C. Open windows wait for the next run.

        With `until_end`, read what the topics hold now, emit every open window, and return.
        """
        from turbine.streaming import loop

        if not self._subscriptions:
            raise TurbineError(
                "there is nothing to run; decorate a handler with @app.subscribe(topic)"
            )
        if WARMING in os.environ and not until_end:
            raise TurbineError(
                "turbine-compile --warm needs a script that ends; give it one that sends sample "
                "messages through turbine.testing.Harness"
            )
        if not self._running.acquire(blocking=False):
            raise TurbineError("this app is running already")
        consumers: list[Consumer] = []
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(self._end_run)
            since_signal = cleanup.enter_context(loop.stopping_on_signals(self._stopping))
            transport, consumer_class = self._connect()
            cleanup.callback(transport.close)
            with loop.responsive_while_compiling(consumers, since_signal):
                consumers += self._start(transport, consumer_class, cleanup)
                if self._endpoint:
                    endpoint = monitoring.prometheus_endpoint(*self._endpoint, self._counts)
                    cleanup.enter_context(endpoint)
                cleanup.enter_context(monitoring.status_line(self.metrics))
                cleanup.enter_context(loop.watching_lag(consumers))
                loop.run(consumers, self._stopping, transport.wait, until_end=until_end)

    def _start(
        self,
        transport: Any,
        consumer_class: "Callable[..., Consumer]",
        cleanup: contextlib.ExitStack,
    ) -> "list[Consumer]":
        """Make a consumer for each subscription, and register its closing with `cleanup`."""
        from turbine.streaming.checkpoints.store import StateFolder, check_same_script
        from turbine.streaming.consumer import ConsumerContext

        consumers, backoff = [], Backoff(self._stopping)
        for topic in {topic for each in self._subscriptions.values() for topic in each.outputs}:
            transport.sink(topic)  # this may create a topic that another subscription reads
        for identity, subscription in self._subscriptions.items():
            # Another subscription of this app would count the duplicates that a crash can cause.
            if subscription.processing_guarantee is None and self._reads(subscription.publish_to):
                subscription = dataclasses.replace(
                    subscription, processing_guarantee="exactly_once"
                )
            folder = StateFolder(self.state_dir, self.app_id or subscription.name, backoff)
            if self._script and not self._has_own_id:
                check_same_script(folder, *identity, self._script)
            context = ConsumerContext(
                folder,
                self._has_own_id,
                self._origin_of(identity, folder.app_id),
                self._counts[identity],
                self._interval_seconds,
                backoff,
                cleanup,
            )
            consumers.append(consumer_class(subscription, transport, context))
            _log.info("started %s, with its state in %s", subscription, folder.path)
        for consumer in consumers:
            cleanup.push(consumer.close)
        cleanup.callback(self._stopping.set)  # so that closing does not wait for an outage to end
        return consumers

    def _reads(self, topic: str | None) -> bool:
        return any(each.topic == topic for each in self._subscriptions.values())

    def _origin_of(self, identity: tuple[str, str], app_id: str) -> Origin | None:
        """Return the origin that tells a subscription's messages from those of other writers.

        None means that its messages are not labelled, and the empty origin that only revisions are.
        """
        topic = self._subscriptions[identity].publish_to
        writers = sorted(
            key for key, each in self._subscriptions.items() if each.publish_to == topic
        )
        # A file has no headers, so its lines carry an origin only if this app reads them again.
        if self.brokers is None and not self._reads(topic):
            return None
        if self.brokers is None and len(writers) == 1:
            return ()
        if len(writers) == 1:
            return origins.of_writer(app_id, *identity)
        return *origins.of_writer(self.app_id or ""), (writers.index(identity), len(writers))

    def _connect(self) -> "tuple[Any, Callable[..., Consumer]]":
        """Return the transport, and the class of consumer that works with it."""
        if self.brokers is None:
            from turbine.streaming.files.consumer import FileConsumer
            from turbine.streaming.files.topics import FileTransport

            return FileTransport(self.directory), FileConsumer
        from turbine.streaming.kafka.consumer import KafkaConsumer
        from turbine.streaming.kafka.topics import KafkaTransport

        return KafkaTransport(self.brokers, self._kafka_config, self._stopping), KafkaConsumer

    def _end_run(self) -> None:
        self._stopping, self._has_run = threading.Event(), True
        self._running.release()

    def stop(self) -> None:
        """Ask `run` to take a checkpoint and return. A handler or any thread may call this."""
        # The thread that calls `run` may not have started it yet.
        if self._running.locked() or not self._has_run:
            self._stopping.set()

    def metrics(self) -> dict[str, int]:
        """Return the counts of all subscriptions since the app was made and the current `lag`."""
        parts = list(self._counts.values())
        return {
            name: sum(p[name] for p in parts) for name in monitoring.COUNTERS | monitoring.GAUGES
        }

    def __repr__(self) -> str:
        where = repr(self.brokers) if self.brokers else f"directory={str(self.directory)!r}"
        return f"Turbine({where}, app_id={self.app_id!r})"


def _registry_at(settings: str | Mapping[str, Any]) -> Any:
    try:
        from turbine.formats.avro import Registry
    except ImportError:
        raise TurbineError("schema_registry needs the extra turbine-jit[avro]") from None
    return Registry({"url": settings} if isinstance(settings, str) else settings)


def _script() -> Path | None:
    """Return the path of the main script, or None in a notebook, at a prompt or on stdin."""
    script = Path(getattr(sys.modules.get("__main__"), "__file__", None) or "<none>")
    return None if script.name.startswith("<") else script.absolute()


def _name_of_script(script: Path | None) -> str | None:
    """Return the default app id: the script's name, or its folder's for a `__main__.py`."""
    if script is None:
        return None
    return script.parent.name if script.stem == "__main__" else script.stem
