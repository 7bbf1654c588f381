"""Commands in a terminal session. A prompt can be anything, so a command is known by its own words."""

from pipeline.model.patterns import lazy_pattern

_FLAGS = r"(?: +-\S{1,253}(?: +[^\s-]\S{0,253})??){0,6}"
_CHANGES = r"apply|create|delete|scale|run|rollout|patch|edit|set|install|upgrade"
KUBECTL = rf"(?<![^\s$#%>])(?:kubectl|oc|k|helm){_FLAGS} +"
COMMAND = lazy_pattern(
    rf"{KUBECTL}(?:get|describe|logs|events|top|{_CHANGES})\b"
    r"|[$#%>] (?:sudo )?(?:docker|crictl|journalctl|systemctl|cat) "
)
CHANGING_COMMAND = lazy_pattern(rf"{KUBECTL}(?:{_CHANGES})\b")
