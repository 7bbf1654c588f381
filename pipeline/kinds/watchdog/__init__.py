"""The declaration of `watchdog`. The fleet stage emits it."""

from pipeline.model.kinds import CauseSpec, Facts, KindSpec

PIPELINE_ALIVE = CauseSpec("pipeline_alive", "schedwatch is running")
WATCHDOG = KindSpec("watchdog", (PIPELINE_ALIVE,), Facts)
