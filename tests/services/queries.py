"""JSON over HTTP, for asking the services what they hold."""

import json
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

_DIRECT = build_opener(ProxyHandler({}))


def get_json(url):
    """The answer, or None for 404."""
    try:
        with _DIRECT.open(url, timeout=30) as response:
            return json.load(response)
    except HTTPError as error:
        with error:
            if error.code == 404:
                return None
            raise


def answers(url):
    try:
        return get_json(url) is not None
    except OSError:
        return False
