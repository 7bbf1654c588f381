"""`schedwatch key`: issues the key with which one cluster's collector signs its records."""

import time
from datetime import UTC, datetime
from typing import Annotated

from typer import Argument

from connectors.errors import UsageError
from schedwatch.commands import options
from schedwatch.notices import notice


def key(
    name: Annotated[str, Argument(metavar="CLUSTER", help="The name that its collector gives with --cluster.")],
    config: options.Config = None,
) -> None:
    """Print a new key for one cluster's collector. It needs the hub's secret, and no network."""
    from connectors.kafka.keys import MAKE_A_SECRET, keyring_of
    from pipeline.stream.signing import Key

    keyring = keyring_of(options.settings_from(locals()).signing)
    if not keyring.secrets:
        raise UsageError(f"keys come from the hub's secret: {MAKE_A_SECRET}")
    if not 0 < len(name.encode(errors="replace")) <= 253 or "~" in name or not name.isprintable():
        raise UsageError("a cluster's name has 1 to 253 printable characters, and no ~")
    # A key is good from the moment of its issue, whatever has been revoked.
    issued = int(max(time.time(), keyring.revoked_before.get(name, 0.0)) + 1)
    print(Key.derive(keyring.secrets[0], name, issued))
    moment = datetime.fromtimestamp(issued, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    notice(f"once its collector has this key, revoke older ones with signing.revoked_before: {{{name}: {moment}}}")
