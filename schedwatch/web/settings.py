"""The settings of the fleet page."""

from msgspec import Struct


class WebSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    pass
