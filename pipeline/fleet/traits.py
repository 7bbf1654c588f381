"""What sets the affected clusters of a fleet incident apart from the healthy ones."""

from collections import Counter
from collections.abc import Collection
from math import comb
from typing import NamedTuple

from pipeline.model.digest import ClusterProfile
from pipeline.model.times import HOUR

VERSION, UPGRADE, RECONFIGURATION = "scheduler_version", "recent_upgrade", "recent_config_change"

# A change this long before a problem can be its cause.
_RECENT = 2 * HOUR
_NEARLY_ALL = 0.9
# A trait that healthy clusters have too counts only if so many affected ones would rarely all have it by chance.
_CHANCE = 0.01
_MOST_TRAITS = 5

Traits = dict[str, str | bool]


class Distinction(NamedTuple):
    name: str
    value: str | bool
    affected: int
    healthy: int
    healthy_known: int

    @property
    def words(self) -> str:
        named = {VERSION: f"scheduler {self.value}", UPGRADE: "a recent upgrade"}
        return (named | {RECONFIGURATION: "a recent configuration change"}).get(self.name, f"{self.name}={self.value}")


def traits_of(profile: ClusterProfile, since: float) -> Traits:
    """A cluster's traits, for a problem that began then."""
    traits: Traits = dict(profile.labels)
    if profile.scheduler_version:
        traits[VERSION] = profile.scheduler_version
    for name, changed in ((UPGRADE, profile.upgraded_at), (RECONFIGURATION, profile.reconfigured_at)):
        if changed and changed >= since - _RECENT:
            traits[name] = True
    return traits


def distinctions(affected: Collection[Traits], healthy: Collection[Traits]) -> list[Distinction]:
    """The clearest first."""
    found = []
    for (name, value), count in Counter(trait for traits in affected for trait in traits.items()).items():
        # A cluster whose version is unknown may well run this one.
        sick, well = ([traits for traits in side if name != VERSION or name in traits] for side in (affected, healthy))
        sharing = sum(traits.get(name) == value for traits in well)
        if not well or count < max(_NEARLY_ALL * len(sick), len(affected) / 2) or sharing > len(well) / 2:
            continue
        if sharing == 0 or comb(count + sharing, count) / comb(count + len(well), count) <= _CHANCE:
            found.append(Distinction(name, value, count, sharing, len(well)))
    found.sort(key=lambda trait: (trait.name != VERSION, trait.healthy / trait.healthy_known, trait.name))
    return found[:_MOST_TRAITS]
