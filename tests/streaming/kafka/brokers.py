"""Brokers of our own on 127.0.0.1: real Apache Kafka, or librdkafka's mock of it.

`python -m tests.streaming.kafka.brokers JARS COMMAND...` runs a command, with Kafka's address
in place of `{}`.
"""

import contextlib
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

USER, PASSWORD = "tester", "correct-horse-battery"
QUIET = {"log_level": 0}
REQUESTS = {"produce": 0, "list offsets": 2, "commit": 8}  # as the protocol numbers them


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Broker(contextlib.AbstractContextManager):
    address: str
    settings: dict  # for an app, so that rebalances are quick

    def producer(self, **settings):
        return Producer({"bootstrap.servers": self.address, "linger.ms": 50, **QUIET, **settings})

    def send(self, topic, messages):
        """Produce messages, each of which is a dict of arguments to the producer's `produce`."""
        failures = []
        producer = self.producer(
            **{"enable.idempotence": True, "delivery.report.only.error": True},
            on_delivery=lambda error, _: failures.append(error),
        )
        for number, message in enumerate(messages, 1):
            producer.produce(topic, **message)
            if number % 50_000 == 0:
                producer.flush(60)
        assert (producer.flush(60), failures) == (0, [])

    def consumer(self, group="reader"):
        settings = {"group.id": group, "enable.partition.eof": True, "enable.auto.commit": False}
        settings |= {"isolation.level": "read_committed"}
        settings |= {"bootstrap.servers": self.address, "fetch.wait.max.ms": 20, **QUIET}
        return contextlib.closing(Consumer(settings))

    def committed(self, group, topic, partitions):
        with self.consumer(group) as consumer:
            return consumer.committed([TopicPartition(topic, p) for p in range(partitions)], 60)

    def read(self, topic):
        """Return every message in a topic, as a `read_committed` reader sees it."""
        with self.consumer() as consumer:
            unread = set(consumer.list_topics(topic, timeout=30).topics[topic].partitions)
            consumer.assign([TopicPartition(topic, partition, 0) for partition in unread])
            messages, deadline = [], time.monotonic() + 60
            while unread:
                assert time.monotonic() < deadline
                for message in consumer.consume(10_000, 0.05):
                    if message.error() is None:
                        messages.append(message)
                    else:
                        assert message.error().code() == KafkaError._PARTITION_EOF, message.error()
                        unread.discard(message.partition())
            return messages


class MockBroker(Broker):
    is_real = False

    @property
    def settings(self):
        """Use short sessions, since each of the mock's rebalances takes nearly a whole one."""
        return {"session.timeout.ms": 1200, "heartbeat.interval.ms": 50}

    def __init__(self):
        script = Path(__file__).with_name("mock_cluster.py")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen([sys.executable, script], text=True, **pipes)
        self.address = self._process.stdout.readline().strip()

    def _ask(self, *words):
        print(*words, file=self._process.stdin, flush=True)
        assert self._process.stdout.readline() == "0\n"

    def create_topic(self, topic, partitions=1):
        self._ask("topic_create", topic, partitions, 1)

    def forbid_topic(self, topic):
        """Hide a topic. Otherwise the mock creates any topic that it is asked about."""
        self._ask("topic_set_error", topic, KafkaError.UNKNOWN_TOPIC_OR_PART)

    def fail(self, request, *errors):
        """Answer the next requests of a kind with these errors."""
        for error in errors:
            self._ask("push_request_errors", REQUESTS[request], 1, error)

    def stop(self):
        self._ask("broker_set_down", 1)

    def start(self):
        self._ask("broker_set_up", 1)

    def __exit__(self, *error):
        self._process.communicate()


class RealBroker(Broker):
    is_real = True

    @property
    def settings(self):
        return {
            "session.timeout.ms": 2000,
            "heartbeat.interval.ms": 200,
            "transaction.timeout.ms": 3000,
        }

    def __init__(self, jars, count=1):
        """Node 1 is also the controller, so any other may be stopped while the cluster goes on."""
        self._folder = tempfile.TemporaryDirectory(prefix="turbine-kafka-")
        self._java = ["java", "-Xmx1g", "-XX:TieredStopAtLevel=1", "-cp", f"{Path(jars)}/*"]
        self._processes, self.nodes = {}, range(1, count + 1)
        addresses = [f"127.0.0.1:{free_port()}" for _ in self.nodes]
        self.address = ",".join(addresses)
        self.sasl_address, self.tls_address, control = (
            f"127.0.0.1:{free_port()}" for _ in range(3)
        )
        self.certificate = self._make_certificate()
        for node, address in zip(self.nodes, addresses, strict=True):
            self._format(node, address, control)
        self.admin = AdminClient({"bootstrap.servers": self.address, **QUIET})
        self.start(*self.nodes)

    def _path(self, node, suffix):
        return Path(self._folder.name, f"{node}.{suffix}")

    def _make_certificate(self):
        """Put a TLS key in the key store, and return the path of its self-signed certificate."""
        store = ["-keystore", self._path(1, "p12"), "-storepass", PASSWORD, "-alias", "broker"]
        for command in (
            ["-genkeypair", "-keyalg", "EC", "-dname", "CN=broker", "-ext", "SAN=IP:127.0.0.1"],
            ["-exportcert", "-rfc", "-file", path := self._path(1, "pem")],
        ):
            subprocess.run(["keytool", *command, *store], check=True, capture_output=True)
        return str(path)

    def _format(self, node, address, control):
        listeners = f"PLAINTEXT://{address}"
        if node == 1:
            listeners += f",SASL_PLAINTEXT://{self.sasl_address},SSL://{self.tls_address}"
        security = "org.apache.kafka.common.security"
        settings = {
            "process.roles": "broker" + ",controller" * (node == 1),
            "node.id": node,
            "controller.quorum.voters": f"1@{control}",
            "controller.listener.names": "CONTROLLER",
            "listeners": listeners + f",CONTROLLER://{control}" * (node == 1),
            "advertised.listeners": listeners,
            "listener.security.protocol.map": (
                "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,SSL:SSL"
            ),
            "ssl.keystore.location": self._path(1, "p12").as_posix(),
            "ssl.keystore.password": PASSWORD,
            "ssl.keystore.type": "PKCS12",
            "connections.max.reauth.ms": 3_600_000,  # without this, an expired token goes unnoticed
            "sasl.enabled.mechanisms": "PLAIN,OAUTHBEARER",
            "listener.name.sasl_plaintext.plain.sasl.jaas.config": (
                f'{security}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
            ),
            "listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config": (
                f"{security}.oauthbearer.OAuthBearerLoginModule required "
                f'unsecuredLoginStringClaim_sub="{USER}";'
            ),
            "log.dirs": self._path(node, "data").as_posix(),
            "log.retention.ms": -1,  # tests date their messages long ago
            "offsets.topic.num.partitions": len(self.nodes),
            "offsets.topic.replication.factor": len(self.nodes),
            "transaction.state.log.num.partitions": len(self.nodes),
            "transaction.state.log.replication.factor": len(self.nodes),
            "transaction.state.log.min.isr": 1,
            "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "log.cleaner.backoff.ms": 200,
        }
        if len(self.nodes) > 1:
            settings |= {"broker.heartbeat.interval.ms": 500, "broker.session.timeout.ms": 4000}
        config = self._path(node, "properties")
        config.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        formatting = ["kafka.tools.StorageTool", "format", "-t", "turbine-test-cluster-A"]
        subprocess.run([*self._java, *formatting, "-c", config], check=True, capture_output=True)

    def start(self, *nodes):
        nodes = nodes or [1]
        for node in nodes:
            with self._path(node, "log").open("a") as log:
                command = [*self._java, "kafka.Kafka", self._path(node, "properties")]
                self._processes[node] = subprocess.Popen(
                    command, stdout=log, stderr=log, start_new_session=True
                )
        try:
            self._wait_for(nodes, lambda listed: listed >= set(nodes))
        except BaseException:
            self.__exit__()
            raise

    def _wait_for(self, nodes, is_right):
        deadline = time.monotonic() + 180
        while time.monotonic() < deadline:
            for node in self._processes.keys() & nodes:
                assert self._processes[node].poll() is None, self._path(node, "log").read_text()
            with contextlib.suppress(KafkaException):
                if is_right(self.admin.list_topics(timeout=1).brokers.keys()):
                    return
            time.sleep(0.1)
        raise TimeoutError("the cluster did not list the brokers that it should")

    def stop(self, node=1):
        (process := self._processes.pop(node)).kill()
        process.wait()
        if node != 1:
            self._wait_for([], lambda listed: node not in listed)

    @contextlib.contextmanager
    def slowed(self):
        """Slow a node down, by freezing it for half a second at a time."""

        def stutter():
            while not over.wait(0.02):
                self._processes[1].send_signal(signal.SIGSTOP)
                time.sleep(0.5)
                self._processes[1].send_signal(signal.SIGCONT)

        over = threading.Event()
        (thread := threading.Thread(target=stutter)).start()
        try:
            yield
        finally:
            over.set()
            thread.join()

    def create_topic(self, topic, partitions=1, settings=None, replicas=None):
        """Create a topic. By default each partition is replicated on every node."""
        layout = {"replication_factor": len(self.nodes)}
        if replicas:
            layout = {"replica_assignment": [replicas] * partitions}
        new = NewTopic(topic, partitions, config=settings or {}, **layout)
        self.admin.create_topics([new])[topic].result()
        with self.consumer() as consumer:  # a partition has its leader a moment later
            for partition in range(partitions):
                for _ in range(100):
                    with contextlib.suppress(KafkaException):
                        consumer.get_watermark_offsets(TopicPartition(topic, partition), 5)
                        break
                    time.sleep(0.05)

    def delete_topic(self, topic):
        self.admin.delete_topics([topic])[topic].result()
        while topic in self.admin.list_topics(timeout=30).topics:
            time.sleep(0.05)

    def add_partitions(self, topic, total):
        self.admin.create_partitions([NewPartitions(topic, total)])[topic].result()
        while len(self.admin.list_topics(topic, 30).topics[topic].partitions) < total:
            time.sleep(0.05)

    def cause_rebalance(self, group, topic):
        """Join a group until it has rebalanced, and leave without reading or committing."""
        with self.consumer(group) as visitor:
            joins, deadline = [], time.monotonic() + 120
            visitor.subscribe([topic], on_assign=lambda *_: joins.append(visitor.assign([])))
            while not joins:
                assert time.monotonic() < deadline
                visitor.poll(0.05)

    def forbid_topic(self, topic):
        """Do nothing, since an app that only reads a topic must not create it anyway."""

    def __exit__(self, *error):
        for process in self._processes.values():
            process.kill()
            process.wait()
        self._folder.cleanup()


if __name__ == "__main__":
    print("Starting Apache Kafka on 127.0.0.1", flush=True)
    with RealBroker(sys.argv[1]) as broker:
        sys.exit(subprocess.call([broker.address if arg == "{}" else arg for arg in sys.argv[2:]]))
