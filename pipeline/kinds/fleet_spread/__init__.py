"""The declaration of `fleet_spread`. The fleet stage emits it, and its cause is the kind of its members."""

from pipeline.kinds.fleet_incident import FleetFacts
from pipeline.model.kinds import KindSpec

FLEET_SPREAD = KindSpec("fleet_spread", (), FleetFacts)
