"""The settings for other shippers' records."""

from msgspec import Struct


class ShipperSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    pass
