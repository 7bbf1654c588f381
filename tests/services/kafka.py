"""Apache Kafka in KRaft mode, from its Maven artifacts."""

import asyncio
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

from aiokafka.conn import create_conn
from aiokafka.protocol.metadata import MetadataRequest

from tests.services.cache import MissingPrerequisite, installed, require, run
from tests.services.processes import LOOPBACK, Service, free_port, wait_until

VERSION = os.environ.get("TEST_KAFKA_VERSION", "4.0.2")

_JAVA_ADVICE = "Java 17 or later (Debian: default-jre-headless)"
_CLUSTER_ID = "c2NoZWR3YXRjaC10ZXN0cw"
# Kafka's artifacts bring no logging backend.
_POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>schedwatch</groupId><artifactId>test-broker</artifactId><version>1</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{}</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>"""


def install(version=VERSION):
    """The broker's class path."""
    banner = subprocess.run([require("java", _JAVA_ADVICE), "-version"], capture_output=True, text=True).stderr
    if not (major := re.search(r'version "(\d+)', banner)) or int(major[1]) < 17:
        raise MissingPrerequisite(f"`java` is too old or does not run: install {_JAVA_ADVICE}")

    def download(folder):
        maven = require("mvn", "Maven (Debian: maven)")
        (folder / "pom.xml").write_text(_POM.format(version))
        run(maven, "--batch-mode", "--quiet", "dependency:copy-dependencies", "-DoutputDirectory=libs", cwd=folder)

    return installed(f"kafka-{version}", download) / "libs" / "*"


class Kafka(Service):
    """`address` is always a plaintext listener.

    `listeners` adds others, as {name: security protocol}, such as {"SCRAM": "SASL_SSL"}; `addresses` has each by name.
    `properties` adds or replaces broker properties. `format_arguments` go to the storage tool, such as `--add-scram`.
    `quorum` makes it one of several: its own index, and the address of each one's controller.
    """

    def __init__(self, folder, *, listeners=None, properties=None, format_arguments=(), java_options=(), quorum=None):
        super().__init__(folder)
        self._java = [
            *("java", "-cp", install(), "-Xmx512m"),
            # A short-lived broker starts sooner, and leaves the cores to the tests, with the simplest compiler and GC.
            *("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.showDateTime=true"),
            *java_options,
        ]
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"} | (listeners or {})
        self.addresses = {name: f"{LOOPBACK}:{free_port()}" for name in protocols}
        self.address = self.addresses["PLAINTEXT"]
        self._index, self._controllers = quorum or (0, [self.addresses["CONTROLLER"]])
        self.addresses["CONTROLLER"] = self._controllers[self._index]
        self._config = self.folder / "server.properties"
        settings = self._properties(protocols) | (properties or {})
        self._config.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        run(*self._java, "kafka.tools.StorageTool", "format", "-t", _CLUSTER_ID, "-c", self._config, *format_arguments)

    def _properties(self, protocols):
        listeners = ",".join(f"{name}://{address}" for name, address in self.addresses.items())
        return {
            "process.roles": "broker,controller",
            "node.id": self._index + 1,
            "controller.quorum.voters": ",".join(f"{n}@{each}" for n, each in enumerate(self._controllers, 1)),
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAINTEXT",
            "listeners": listeners,
            "advertised.listeners": listeners,
            "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in protocols.items()),
            "log.dirs": self.folder / "data",
            "auto.create.topics.enable": "false",
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": len(self._controllers),
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.replication.factor": 1,
            "log.cleaner.dedupe.buffer.size": 8 << 20,
        }

    def command(self):
        return [*self._java, "kafka.Kafka", self._config]

    def is_ready(self):
        return "Kafka Server started" in self.child.log

    async def count_brokers(self):
        connection = await create_conn(LOOPBACK, int(self.address.rpartition(":")[2]))
        try:
            return len((await connection.send(MetadataRequest([]))).brokers)
        finally:
            connection.close()


class KafkaCluster:
    """Three brokers, of which any one can be lost."""

    def __init__(self, folder):
        controllers = [f"{LOOPBACK}:{free_port()}" for _ in range(3)]
        properties = {"min.insync.replicas": 2, "broker.session.timeout.ms": 4000, "broker.heartbeat.interval.ms": 500}
        self.brokers = [
            Kafka(folder / f"broker-{index}", properties=properties, quorum=(index, controllers)) for index in range(3)
        ]
        self.address = ",".join(broker.address for broker in self.brokers)

    def start(self):
        # None is ready until a second one has joined it.
        with ThreadPoolExecutor() as threads:
            list(threads.map(Kafka.start, self.brokers))
        # A topic made before then would get fewer replicas.
        wait_until(lambda: all(asyncio.run(each.count_brokers()) == 3 for each in self.brokers), "all brokers to join")

    def kill(self):
        for broker in self.brokers:
            if broker.child:
                broker.kill()
