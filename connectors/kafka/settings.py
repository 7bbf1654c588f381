"""The settings `topics` and `worker` (docs/stream.md), `kafka_security` (operations.md) and `signing` (trust.md)."""

from datetime import datetime
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct

TopicName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,200}$")]
Count = Annotated[int, Meta(ge=1, le=32767)]
Duration = Annotated[float, Meta(gt=0, le=1_000_000)]
Compression = Literal["zstd", "gzip", "snappy", "lz4", "none"]
Moment = Annotated[datetime, Meta(tz=True)]
# RFC 7628 allows no other characters, and keeps the name `auth` for the token.
ExtensionName = Annotated[str, Meta(pattern=r"\A(?!auth\Z)[A-Za-z]+\Z")]
ExtensionValue = Annotated[str, Meta(pattern=r"\A[ -~]+\Z")]


class TopicSettings(Struct, frozen=True, forbid_unknown_fields=True):
    telemetry: TopicName = "schedwatch.telemetry"
    diagnoses: TopicName = "schedwatch.diagnoses"
    snapshots: TopicName = "schedwatch.snapshots"
    fleet: TopicName = "schedwatch.fleet"
    dead_letters: TopicName = "schedwatch.dead-letters"
    # Without these two, an existing topic is taken as it is, and a new one gets a default.
    partitions: Count | None = None
    replication: Count | None = None
    telemetry_retention_hours: Duration = 168.0
    diagnoses_retention_hours: Duration = 72.0
    compression: Compression = "zstd"
    # Kafka's own settings, for every new topic and for a new snapshots topic. An empty value leaves one of ours out.
    config: dict[str, str | bool | int | float] = {}
    snapshots_config: dict[str, str | bool | int | float] = {}

    def __post_init__(self) -> None:
        if len({self.telemetry, self.diagnoses, self.snapshots, self.fleet, self.dead_letters}) < 5:
            raise ValueError("each topic needs a name of its own")


class WorkerSettings(Struct, frozen=True, forbid_unknown_fields=True):
    # The engine counts no more than 10 s of silence for one tick.
    tick_seconds: Annotated[float, Meta(gt=0, le=10)] = 5.0
    snapshot_seconds: Duration = 10.0
    repeat_seconds: Duration = 300.0
    # The lower limit is the broker's default group.min.session.timeout.ms; the upper one is Faust's request timeout.
    session_timeout_seconds: Annotated[float, Meta(ge=6, le=90)] = 15.0


class KafkaSecurity(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    # Any of the three files also turns TLS on.
    tls: bool = False
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"] | None = None
    # With `token_url`, these are the OAuth client's id and secret.
    username: str | None = None
    password: str | None = None
    password_file: str | None = None
    token_file: str | None = None
    token_url: Annotated[str, Meta(pattern=r"^https?://[^@\s]+$")] | None = None
    token_scope: str | None = None
    token_extensions: dict[ExtensionName, ExtensionValue] = {}
    aws_region: Annotated[str, Meta(pattern=r"\A[a-z0-9-]+\Z")] | None = None
    allow_cleartext_secret: bool = False

    @property
    def uses_tls(self) -> bool:
        return bool(self.tls or self.ca_file or self.cert_file or self.aws_region)

    def __post_init__(self) -> None:
        has_password = bool(self.password or self.password_file)
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if self.password and self.password_file:
            raise ValueError("give password or password_file, not both")
        if not self.mechanism and (self.username or has_password):
            raise ValueError("a username or password needs a mechanism")
        if (self.mechanism == "OAUTHBEARER") != bool(self.token_file or self.token_url):
            raise ValueError("the mechanism OAUTHBEARER goes with token_file or token_url")
        if self.token_file and self.token_url:
            raise ValueError("give token_file or token_url, not both")
        if self.token_extensions and self.mechanism != "OAUTHBEARER":
            raise ValueError("token_extensions needs the mechanism OAUTHBEARER")
        if (self.mechanism == "AWS_MSK_IAM") != bool(self.aws_region):
            raise ValueError("the mechanism AWS_MSK_IAM goes with aws_region")
        if self.aws_region and (self.username or has_password):
            raise ValueError("AWS_MSK_IAM takes AWS's own credentials, and no username or password")
        if self.mechanism and not (self.token_file or self.aws_region or (self.username and has_password)):
            raise ValueError(f"{self.mechanism} needs username, and password or password_file")
        if not self.allow_cleartext_secret:
            self._refuse_cleartext()

    def _refuse_cleartext(self) -> None:
        otherwise = "or set allow_cleartext_secret: true if the network is encrypted by other means"
        # SCRAM proves that it knows the password, and never sends it.
        if self.mechanism and not self.mechanism.startswith("SCRAM") and not self.uses_tls:
            raise ValueError(f"{self.mechanism} without TLS sends its secret in the clear: set tls: true, {otherwise}")
        url = urlsplit(self.token_url or "")
        if url.scheme == "http" and url.hostname not in ("localhost", "127.0.0.1", "::1"):
            raise ValueError(f"token_url sends the client's secret in the clear: use https, {otherwise}")

    def __repr__(self) -> str:
        return f"KafkaSecurity(mechanism={self.mechanism!r}, username={self.username!r}, ...)"


class SigningSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    # The hub's secrets, and a collector's keys. A file has one on each line.
    secrets: list[str] = []
    secret_file: str | None = None
    keys: list[str] = []
    key_file: str | None = None
    revoked_before: dict[str, Moment] = {}
    unsigned_until: Moment | None = None
    required: bool = True

    def __repr__(self) -> str:
        return "SigningSettings(...)"


class Brokers(Struct, frozen=True):
    """The brokers' addresses, the login, and the codec and the signature of all that is written."""

    addresses: list[str]
    security: KafkaSecurity = KafkaSecurity()
    compression: Compression = "zstd"
    signing: SigningSettings = SigningSettings()

    @property
    def has_logins(self) -> bool:
        return bool(self.security.mechanism or self.security.cert_file)

    def __str__(self) -> str:
        return ", ".join(self.addresses)
