"""The `[kafka]` table of the config."""

import os
import uuid
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct, field

from stream_cp.errors import ConfigError

TopicName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,220}\Z")]
OUTPUTS = ("predictions", "outcomes", "alarms", "incidents", "rejected")


class Secret(Struct, frozen=True, forbid_unknown_fields=True):
    """Where a value is kept, so that the config need not hold it."""

    env: str | None = None
    file: str | None = None

    def __post_init__(self) -> None:
        if (self.env is None) == (self.file is None):
            raise ValueError('a secret is either { env = "NAME" } or { file = "PATH" }')


def reveal(value: Any) -> Any:
    """The text of a secret. Any other value stands for itself."""
    if not isinstance(value, Secret):
        return value
    try:
        if value.file is not None:
            return Path(value.file).read_text(encoding="utf-8").rstrip("\r\n")
        return os.environ[str(value.env)]
    except KeyError:
        raise ConfigError(f"the environment variable {value.env} is not set") from None
    except OSError as error:
        raise ConfigError(f"cannot read the secret in {value.file}: {error.strerror}") from None


class SchemaRegistry(Struct, frozen=True, forbid_unknown_fields=True):
    """Where the schemas of the input are kept."""

    url: str
    username: str | Secret | None = None
    password: str | Secret | None = None
    ca_file: str | None = None


class OAuth(Struct, frozen=True, forbid_unknown_fields=True, eq=False):
    """Where OAUTHBEARER's tokens come from: an OIDC provider, or Amazon MSK's IAM."""

    token_url: str | None = None
    client_id: str | Secret | None = None
    client_secret: str | Secret | None = None
    scope: str | None = None
    ca_file: str | None = None
    extensions: dict[str, str] = field(default_factory=dict)
    aws_region: str | None = None

    def __post_init__(self) -> None:
        login = self.token_url, self.client_id, self.client_secret
        if any(login) if self.aws_region else not all(login):
            raise ValueError("give either token_url, client_id and client_secret, or aws_region")
        url = urlsplit(self.token_url or "https:")
        if url.scheme != "https" and (url.scheme, url.hostname) not in _LOCAL_URLS:
            raise ValueError("token_url must be https, since the client's secret is sent to it")


class KafkaSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The cluster, the topics and the service's timing. docs/kafka.md explains each setting."""

    bootstrap_servers: Annotated[str, Meta(min_length=1)] = "127.0.0.1:9092"
    group: Annotated[str, Meta(min_length=1)] = "stream-cp"
    predictions_topic: TopicName = "predictions"
    labels_topic: TopicName = "labels"
    output_prefix: TopicName = "stream-cp"
    client: Literal["confluent", "kafka-python"] = "confluent"

    repartition: bool = False
    change_stream: bool | None = None
    followers: bool = True
    history_file: str | None = None
    forget_unknown_intervals: bool = False
    commit_interval_ms: Annotated[int, Meta(ge=1, le=1000)] = 100
    session_timeout_ms: Annotated[int, Meta(ge=2000, le=900_000)] = 15_000
    schema_registry: SchemaRegistry | None = None

    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] | None = None
    sasl_username: str | Secret | None = None
    sasl_password: str | Secret | None = None
    oauth: OAuth | None = None
    ssl_ca_file: str | None = None
    ssl_certificate_file: str | None = None
    ssl_key_file: str | None = None
    ssl_key_password: str | Secret | None = None

    # Handed to the client as they are, under its own names.
    common: dict[str, Any] = field(default_factory=dict)
    consumer: dict[str, Any] = field(default_factory=dict)
    producer: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for topic in self.user_topics:
            if topic in self.own_topics:
                raise ValueError(f"the input topic {topic} is also one that the service writes")
        # Credentials that the protocol ignores would leave a connection less safe than it looks.
        for kind, names in (("SASL", _SASL_SETTINGS), ("SSL", _SSL_SETTINGS)):
            for name in names:
                if getattr(self, name) is not None and kind not in self.security_protocol:
                    raise ValueError(f"{name} needs a security_protocol with {kind}")
        login = self.sasl_username, self.sasl_password
        if (self.sasl_mechanism == "OAUTHBEARER") != bool(self.oauth):
            raise ValueError('sasl_mechanism = "OAUTHBEARER" and [kafka.oauth] need each other')
        if self.oauth and any(login):
            raise ValueError("OAUTHBEARER takes no sasl_username or sasl_password")
        if self.sasl_mechanism and not self.oauth and None in login:
            raise ValueError("sasl_mechanism needs sasl_username and sasl_password")

    def topic(self, name: str) -> str:
        """The full name of one of the service's own topics."""
        return f"{self.output_prefix}.{name}"

    def new_transactional_id(self) -> str:
        """One for each process, with the group as a prefix for ACLs to match."""
        return f"{self.group}-{uuid.uuid4()}"

    @property
    def user_topics(self) -> list[str]:
        """The one or two topics that events arrive on, predictions first."""
        return list(dict.fromkeys([self.predictions_topic, self.labels_topic]))

    @property
    def private_topics(self) -> list[str]:
        """The topics that only the service reads."""
        extra = ["repartitioned"] if self.repartition else []
        return [self.topic(name) for name in ("state", "commands", *extra)]

    @property
    def own_topics(self) -> list[str]:
        """The topics that the service creates and writes."""
        return [*map(self.topic, OUTPUTS), *self.private_topics]


_LOCAL_URLS = {("http", host) for host in ("localhost", "127.0.0.1", "::1")}
_SASL_SETTINGS = ("sasl_mechanism", "sasl_username", "sasl_password")
_SSL_SETTINGS = ("ssl_ca_file", "ssl_certificate_file", "ssl_key_file", "ssl_key_password")
