"""The log of a long-running command, on stderr."""

import logging
import time

_OWN_PACKAGES = ("schedwatch", "connectors", "pipeline")


def start_logging() -> None:
    formatter = logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    formatter.converter = time.gmtime
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    for package in _OWN_PACKAGES:
        logging.getLogger(package).setLevel(logging.INFO)
    # aiokafka logs every retry, ten times a second. Its failures are reported where they take effect.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
