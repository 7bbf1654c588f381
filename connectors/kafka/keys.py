"""From the settings `signing` to a keyring. No error message here contains a secret or a key."""

import re
from pathlib import Path

from connectors.errors import UsageError
from connectors.kafka.settings import Brokers, SigningSettings
from pipeline.model.text import listing
from pipeline.stream.signing import Key, Keyring

_SHORTEST_SECRET = 32
MAKE_A_SECRET = "write one with `openssl rand -hex 32`, and set signing.secret_file"


def keyring_of(settings: SigningSettings) -> Keyring:
    secrets = (*settings.secrets, *_lines(settings.secret_file, "secret_file"))
    if any(len(secret) < _SHORTEST_SECRET for secret in secrets):
        raise UsageError(f"a signing secret needs {_SHORTEST_SECRET} characters or more: {MAKE_A_SECRET}")
    if any(map(Key.parse, secrets)):
        raise UsageError("signing has a cluster's key in place of the hub's secret: give a key as signing.key_file")
    keys = [Key.parse(text) for text in (*settings.keys, *_lines(settings.key_file, "key_file"))]
    if not all(key and key.cluster for key in keys):
        raise UsageError("signing has a key that is not one: give the whole line that `schedwatch key CLUSTER` prints")
    newest = {key.cluster: key for key in sorted(filter(None, keys))}
    revoked = {cluster: moment.timestamp() for cluster, moment in settings.revoked_before.items()}
    return Keyring(secrets, newest, revoked, settings.unsigned_until.timestamp() if settings.unsigned_until else 0.0)


def hub_keyring(brokers: Brokers) -> Keyring:
    """For a command that acts on what it reads. Logins show that not everyone who reaches Kafka is trusted."""
    keyring = keyring_of(brokers.signing)
    if brokers.has_logins and brokers.signing.required and not keyring.secrets:
        why = "Kafka has logins, so the hub needs a secret by which it knows each cluster's records"
        raise UsageError(f"{why}: {MAKE_A_SECRET}. With signing.required: false, any collector speaks for all")
    return keyring


def check_keys(brokers: Brokers, clusters: list[str]) -> None:
    """Raises UsageError if a collector has keys, but none for one of its clusters."""
    keyring = keyring_of(brokers.signing)
    if keyring.keys and not keyring.secrets and (lacking := [name for name in clusters if name not in keyring.keys]):
        have = f"signing has a key for {listing(keyring.keys)}, and none for {listing(lacking)}"
        raise UsageError(f"{have}: correct --cluster, or issue one with `schedwatch key`")


def _lines(path: str | None, setting: str) -> list[str]:
    if path is None:
        return []
    try:
        lines = re.sub(r"(?m)^\s*#.*", "", Path(path).read_text(encoding="utf-8-sig")).split()
    except OSError as error:
        raise UsageError(f"signing.{setting} {path}: {error.strerror}") from error
    except UnicodeError:
        raise UsageError(f"signing.{setting} {path}: not UTF-8 text") from None
    if not lines:
        raise UsageError(f"signing.{setting} {path}: the file is empty")
    return lines
