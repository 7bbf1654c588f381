"""The log of a long-running command: on stderr, one line of `key=value` pairs (logfmt) for each entry."""

import json
import logging
from datetime import UTC, datetime

_OWN_PACKAGES = ("schedwatch", "connectors", "pipeline")


class _Logfmt(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        # Quoting keeps line breaks and terminal escapes in a cluster's text from forging an entry.
        line = f"time={time} level={record.levelname} logger={record.name} msg={json.dumps(record.getMessage())}"
        return f"{line} error={json.dumps(self.formatException(record.exc_info))}" if record.exc_info else line


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Logfmt())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    for package in _OWN_PACKAGES:
        logging.getLogger(package).setLevel(logging.INFO)
    # aiokafka logs every retry, ten times a second. Its failures are reported where they take effect.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    # Faust warns at every rebalance that it has no monitor.
    logging.getLogger("faust.app").addFilter(lambda record: "Missing sensor state" not in record.getMessage())
