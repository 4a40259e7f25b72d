"""The Kafka runtime's settings. Nothing here imports a Kafka library."""

import ssl
from collections.abc import Iterator
from typing import Any, Literal

from topology.settings import Problem, Settings, setting, split_address, split_words

_PREFIX = "topology.kafka"


class KafkaSettings(Settings):
    broker_list: tuple[str, ...] = setting(
        f"{_PREFIX}.brokers",
        (),
        "`HOST:PORT` of one or more brokers. Setting it selects the Kafka runtime.",
    )
    components: tuple[str, ...] = setting(
        f"{_PREFIX}.components", (), "Run only these spouts and bolts here, as `--components` does."
    )
    upgrade: bool = setting(
        f"{_PREFIX}.upgrade",
        False,
        "Wait for workers with another graph or other settings to stop, as `--upgrade` does.",
    )
    partitions: int = setting(
        f"{_PREFIX}.partitions",
        16,
        "Partitions of each stream's topic, and so the most workers that run a bolt with a task on "
        "each worker.",
        minimum=1,
        maximum=4096,
    )
    replication: int | None = setting(
        f"{_PREFIX}.replication",
        None,
        "Replicas of each topic. Unset, a new topic gets one on each of up to three brokers, or "
        "the broker's default if that is more.",
        minimum=1,
        maximum=100,
    )
    retention_h: float = setting(
        f"{_PREFIX}.retention.hours",
        1.0,
        "How long new topics keep records. None is of use beyond its tuples' time-out.",
        minimum=0.01,
    )
    session_s: float = setting(
        f"{_PREFIX}.session.secs",
        10.0,
        "Seconds of silence after which a worker's tasks move. It pauses by itself at 80% of that.",
        minimum=2,
        maximum=300,
    )
    connect_s: float = setting(
        f"{_PREFIX}.connect.secs",
        15.0,
        "Seconds to keep trying the brokers at start-up. A later outage is waited out.",
        minimum=0,
    )
    protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = setting(
        f"{_PREFIX}.security.protocol", "PLAINTEXT", "As in Kafka's own clients."
    )
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = setting(
        f"{_PREFIX}.sasl.mechanism", "PLAIN", "How to log in."
    )
    username: str | None = setting(f"{_PREFIX}.sasl.username", None, "The SASL user.")
    password: str | None = setting(f"{_PREFIX}.sasl.password", None, "Its password.", secret=True)
    ca_file: str | None = setting(
        f"{_PREFIX}.tls.ca.file", None, "PEM authorities to trust in place of the system's."
    )
    cert_file: str | None = setting(
        f"{_PREFIX}.tls.cert.file", None, "A PEM client certificate, for mutual TLS."
    )
    key_file: str | None = setting(f"{_PREFIX}.tls.key.file", None, "Its PEM key.")
    key_password: str | None = setting(
        f"{_PREFIX}.tls.key.password", None, "The key's password.", secret=True
    )

    @property
    def brokers(self) -> list[str]:
        return split_words(self.broker_list)

    @property
    def only(self) -> list[str]:
        return split_words(self.components)

    def ssl_context(self) -> ssl.SSLContext | None:
        if not self.protocol.endswith("SSL"):
            return None
        context = ssl.create_default_context(cafile=self.ca_file)
        if self.cert_file:
            # An empty password, since None would have OpenSSL ask on the terminal.
            context.load_cert_chain(self.cert_file, self.key_file, self.key_password or "")
        return context

    def client_options(self) -> dict[str, Any]:
        """The arguments that all of aiokafka's clients share."""
        return {
            "bootstrap_servers": self.brokers,
            "client_id": "fluxcrawl",
            "request_timeout_ms": 15_000,
            "security_protocol": self.protocol,
            "ssl_context": self.ssl_context(),
            "sasl_mechanism": self.mechanism,
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.password,
        }

    def problems(self) -> Iterator[Problem]:
        for key, message in self._faults():
            yield Problem(f"{_PREFIX}.{key}: {message}", key=f"{_PREFIX}.{key}")

    def _faults(self) -> Iterator[tuple[str, str]]:
        for broker in self.brokers:
            try:
                if "/" in broker or not broker.rpartition(":")[0]:
                    raise ValueError
                split_address(broker)
            except ValueError:
                yield "brokers", "write each broker as HOST:PORT, as in localhost:9092."
        if self.only and not self.brokers:
            yield "components", f"splitting a topology needs Kafka. Set {_PREFIX}.brokers."
        if self.upgrade and not self.brokers:
            yield "upgrade", f"taking over from other workers needs Kafka. Set {_PREFIX}.brokers."
        sasl = self.protocol.startswith("SASL")
        if sasl and not (self.username and self.password):
            yield "security.protocol", f"SASL needs {_PREFIX}.sasl.username and .password."
        if self.username and not sasl:
            yield "sasl.username", f"set {_PREFIX}.security.protocol to SASL_SSL or SASL_PLAINTEXT."
        if (self.ca_file or self.cert_file) and not self.protocol.endswith("SSL"):
            yield "security.protocol", "TLS files are given, so set this to SSL or SASL_SSL."
        try:
            self.ssl_context()
        except OSError as error:
            files = ", ".join(filter(None, (self.ca_file, self.cert_file, self.key_file)))
            yield "security.protocol", f"cannot load the TLS files {files}: {error}."
