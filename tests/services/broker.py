"""A real Apache Kafka broker on loopback. `python -m tests.services.broker` runs one on 9092."""

import base64
import contextlib
import hashlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import platformdirs
import pytest
import trustme
from cryptography.hazmat.primitives import serialization

POM = Path(__file__).with_name("broker-pom.xml")
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
# The quick compiler alone starts soonest, and leaves the cores to the code under test.
JAVA = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dlog4j2.level=WARN"]
PASSWORD = "correct-horse-battery"  # of "admin", who may do anything, and "guest", who needs ACLs

PROPERTIES = """
process.roles=broker,controller
node.id={node}
log.dirs={folder}/data
listeners={listeners}
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL
controller.listener.names=CONTROLLER
controller.quorum.voters={voters}
auto.create.topics.enable=false
group.min.session.timeout.ms=1000
group.max.session.timeout.ms=600000
default.replication.factor={replicas}
min.insync.replicas={in_sync}
offsets.topic.num.partitions=1
offsets.topic.replication.factor={replicas}
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor={replicas}
transaction.state.log.min.isr={in_sync}
log.cleaner.dedupe.buffer.size=4000000
num.network.threads=1
num.io.threads=2
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS;User:admin
ssl.keystore.type=PEM
ssl.keystore.location={folder}/broker.pem
ssl.truststore.type=PEM
ssl.truststore.location={folder}/ca.pem
ssl.client.auth=required
ssl.principal.mapping.rules=RULE:^.*CN=([a-z]+).*$/$1/,DEFAULT
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512,OAUTHBEARER
listener.name.sasl_ssl.plain.sasl.jaas.config=\\
  org.apache.kafka.common.security.plain.PlainLoginModule required \\
  user_admin="{password}" user_guest="{password}";
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=\\
  org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.sasl_ssl.oauthbearer.sasl.jaas.config=\\
  org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required \\
  unsecuredLoginStringClaim_sub="admin";
"""
SHORT_WAITS = """
group.initial.rebalance.delay.ms=0
transaction.abort.timed.out.transaction.cleanup.interval.ms=500
broker.session.timeout.ms=3000
broker.heartbeat.interval.ms=500
"""


class Broker:
    """One KRaft node that keeps its data, log and certificates in `folder`.

    `address` is its plaintext listener. `addresses` also has "SSL", which wants `admin.pem`, and
    "SASL_SSL", which takes PLAIN, SCRAM-SHA-512 and unsigned OAUTHBEARER tokens. `ca.pem` signs the
    broker's certificate.
    """

    def __init__(self, folder, port=None):
        self.folder = Path(folder)
        names = ["PLAINTEXT", "SSL", "SASL_SSL", "CONTROLLER"]
        self._ports = dict(zip(names, free_ports(len(names)), strict=True))
        if port:
            self._ports["PLAINTEXT"] = port
        self.addresses = {name: f"127.0.0.1:{port}" for name, port in self._ports.items()}
        self.address = self.addresses["PLAINTEXT"]
        self._java = [*JAVA, "-cp", f"{_jars()}/*"]
        self._properties = self.folder / "server.properties"

    def __enter__(self):
        self.format([self], _new_cluster_id())
        self.start()
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)

    def start(self):
        self.launch()
        self.await_listening()

    def launch(self):
        with (self.folder / "broker.log").open("a") as output:
            command = [*self._java, "kafka.Kafka", self._properties]
            self.process = subprocess.Popen(command, stdout=output, stderr=output)

    def await_listening(self):
        log, deadline = self.folder / "broker.log", time.monotonic() + 180
        while not _listening(self._ports["PLAINTEXT"]):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.stop(signal.SIGKILL)
                raise RuntimeError(f"the broker did not start:\n{log.read_text()[-3000:]}")
            time.sleep(0.1)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        self.process.wait()

    def _write_certificates(self):
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.folder / "ca.pem")
        for name in ("broker", "admin"):
            issued = authority.issue_cert("127.0.0.1", "localhost", common_name=name)
            chain = b"".join(pem.bytes() for pem in issued.cert_chain_pems)
            (self.folder / f"{name}.pem").write_bytes(_pkcs8(issued.private_key_pem) + chain)

    def format(self, nodes, cluster_id, waits=SHORT_WAITS):
        self._write_certificates()
        voters = (f"{at}@{each.addresses['CONTROLLER']}" for at, each in enumerate(nodes, 1))
        listeners = ",".join(f"{name}://{address}" for name, address in self.addresses.items())
        self._properties.write_text(
            (PROPERTIES + waits).format(
                folder=self.folder,
                listeners=listeners,
                node=nodes.index(self) + 1,
                voters=",".join(voters),
                replicas=len(nodes),
                in_sync=len(nodes) // 2 + 1,
                password=PASSWORD,
            )
        )
        arguments = [
            *("format", f"--cluster-id={cluster_id}"),
            *("--config", self._properties),
            *("--add-scram", f"SCRAM-SHA-512=[name=admin,password={PASSWORD}]"),
        ]
        tool = [*self._java, "kafka.tools.StorageTool"]
        subprocess.run([*tool, *arguments], check=True, stdout=subprocess.DEVNULL)


class Brokers:
    """Three nodes, each a broker and a controller. Topics have three copies, and need two."""

    def __init__(self, folder, waits=SHORT_WAITS):
        self._waits = waits
        self.nodes = {number: Broker(Path(folder) / f"node-{number}") for number in (1, 2, 3)}
        self.address = ",".join(node.address for node in self.nodes.values())

    def __enter__(self):
        nodes, cluster_id = list(self.nodes.values()), _new_cluster_id()
        for node in nodes:
            node.folder.mkdir()
            node.format(nodes, cluster_id, self._waits)
        for node in nodes:  # none is ready before there is a quorum
            node.launch()
        try:
            for node in nodes:
                node.await_listening()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node in self.nodes.values():
            node.stop(signal.SIGKILL)


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """A broker shared by all tests: give topics and groups names of their own."""
    if not (shutil.which("java") and shutil.which("mvn")) and not os.environ.get("CI"):
        pytest.skip("the broker needs Java and Maven")
    with Broker(tmp_path_factory.mktemp("broker")) as running:
        yield running


def free_ports(count):
    with contextlib.ExitStack() as stack:
        servers = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
        return [stack.enter_context(server).getsockname()[1] for server in servers]


def _new_cluster_id():
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


def _listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _pkcs8(pem):
    """The only form of private key that Kafka reads."""
    key = serialization.load_pem_private_key(pem.bytes(), password=None)
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def _jars():
    """The folder of Kafka's jars, which Maven fills once for each version of the POM."""
    version = hashlib.sha256(POM.read_bytes()).hexdigest()[:12]
    folder = platformdirs.user_cache_path("stream-cp-tests", ensure_exists=True) / version
    if not (folder / "complete").exists():
        command = ["mvn", "-q", "-B", "-f", POM, COPY_JARS, f"-DoutputDirectory={folder}"]
        subprocess.run(command, check=True)
        (folder / "complete").touch()
    return folder


if __name__ == "__main__":
    if _listening(9092):
        raise SystemExit("Port 9092 is already in use.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as scratch, Broker(scratch, port=9092) as local:
        print(f"Kafka is ready on {local.address}. Ctrl-C stops it and deletes its data.")
        with contextlib.suppress(KeyboardInterrupt):
            local.process.wait()
