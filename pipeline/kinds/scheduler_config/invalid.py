"""A configuration that the scheduler rejects."""

import re
from typing import ClassVar

from pipeline.kinds.exits import ExitDetector, ExitLoop
from pipeline.kinds.scheduler_config import INVALID, KIND, ConfigFacts
from pipeline.model.diagnosis import Fix
from pipeline.model.finding import Advice, Finding
from pipeline.model.observations import ConfigInvalid, Excerpt

_REPAIRS = {
    r"registered for version \"([^\"]+)": "This scheduler does not read {}. "
    "Use the apiVersion of its release: kubescheduler.config.k8s.io/v1 from 1.25 on.",
    r"unknown field:? \"?([^\"]+)": "Correct or remove the field {} in the scheduler's configuration.",
    r"Plugin \"([^\"]+)\" does not exist": "Correct the plugin name {}, or run a scheduler that has it built in.",
    r"([\w.\[\]]+): (?:Invalid|Unsupported|Required|Duplicate) value": "Give {} a value that is allowed.",
    r"unknown flag: (\S+)": "Remove {} from the scheduler's command line: this version does not have it.",
    r"(?:open|stat|read) (\S+): ": "Make {} readable where the scheduler runs. A static pod needs a volume for it.",
}


class InvalidConfigDetector(ExitDetector):
    kind: ClassVar = KIND
    suffix: ClassVar = ".invalid"
    reads: ClassVar = (ConfigInvalid,)

    def observe(self, observation: ConfigInvalid, excerpt: Excerpt) -> None:
        self.add_exit(INVALID.name, observation.detail, excerpt)

    def advise(self, episode: ExitLoop, finding: Finding) -> Advice:
        error = episode.detail
        repairs = (fix.format(named[1]) for wording, fix in _REPAIRS.items() if (named := re.search(wording, error)))
        usual = "Correct what the error names in the scheduler's configuration; it is restarted by itself."
        summary = f"The scheduler exits at start because it rejects its configuration: {error}"
        return Advice(summary, [Fix(next(repairs, usual))], ConfigFacts(error=error, effective=None, intended=None))
