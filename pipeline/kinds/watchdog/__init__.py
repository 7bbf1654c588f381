"""The declaration of `watchdog`. The fleet stage emits it."""

from pipeline.model.finding import Facts
from pipeline.model.kinds import CauseSpec, KindSpec

PIPELINE_ALIVE = CauseSpec("pipeline_alive", "schedwatch is running")
WATCHDOG = KindSpec("watchdog", (PIPELINE_ALIVE,), Facts)
