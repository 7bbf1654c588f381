"""The settings of the live sources."""

from msgspec import Struct


class LiveSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    pass
