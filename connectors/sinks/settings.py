from msgspec import Struct


class SinkSettings(Struct, frozen=True, forbid_unknown_fields=True):
    pass
