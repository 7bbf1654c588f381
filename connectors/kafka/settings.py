from msgspec import Struct


class TopicSettings(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class WorkerSettings(Struct, frozen=True, forbid_unknown_fields=True):
    pass
