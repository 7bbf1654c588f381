"""Masks tokens, keys and passwords in what comes from clusters.

A secret is known by its own shape, or by the name that it is given. Every record passes `masked` on its way to Kafka,
whatever its source. It walks every field, so a new type of part needs nothing here.

Each repetition below either has a bound or consumes what it reads, which keeps the time linear in the text.
"""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any, Literal, TypeVar, cast

from msgspec import Struct, structs

from pipeline.model.patterns import lazy_pattern, linear_pattern
from pipeline.model.records import LogText

_MASK = "[masked]"
# Each level of quoting, such as JSON inside a klog value, adds backslashes.
_QUOTE = r"""\\{0,7}["']"""
_BREAK = r"(?:\r?\n|\\{1,4}n)"
_REST_OF_LINE = r"""(?:[^\r\n\\"]|\\(?![n\\"]))++"""
_IS = r"""\\{0,7}["']?[ \t]{0,20}+[=:]>?[ \t]{0,40}"""
_GAP = rf"(?:{_QUOTE})?(?:[ \t,]|{_BREAK}){{1,80}}+"

# --- Secrets that are known by their shape. The last group that matches is the secret.

_WEBHOOKS = (
    r"(?:hooks\.slack(?:-gov)?\.com|discord(?:app)?\.com/api(?:/v\d\d?)?/webhooks|office(?:365)?\.com/webhook(?:b2)?"
    r"|pagerduty\.com/(?:integration|x-ere)|hooks\.zapier\.com|api\.telegram\.org)/"
)
# fmt: off
_SHAPES = [lazy_pattern(pattern) for pattern in [
    # A private key has headers if it is encrypted, and no end if the message was cut.
    r"(?m)PRIVATE KEY(?: BLOCK)?-----"
    r"((?:[\w+/=:, ]|\\{1,4}[rn]|-(?!-)|\r?\n(?= *+(?:[\w+/=]*+|[\w-]++: \S++)\r?$))++)",
    # These are JSON and PEM in base64: a JWT, a registry's login, or a key in a kubeconfig.
    r"(?<![A-Za-z0-9])(eyJ[\w+/=-]{8,}+(?:\.[\w-]++)*+(?<=[\w+/=.-]{24})|LS0tLS1CRUdJT[\w+/=]++)",
    # GitHub, npm, Hugging Face, Stripe, Docker Hub, DigitalOcean and Grafana begin a token with these.
    r"(?<![A-Za-z0-9])((?:gh[opsur]|github_pat|npm|hf|[rs]k_(?:live|test)|whsec|dckr_pat|do[pr]_v1|glsa|glc)"
    r"_(?=[a-z_]{0,40}[A-Z0-9])[\w-]{20,}+)",
    # GitLab, Slack, OpenAI and Anthropic use dashes. A capital letter tells their tokens from the names of pods.
    r"(?<![A-Za-z0-9])((?:gl[a-z]{2,5}|xapp|xwfp|sk)-(?=[a-z0-9_-]{0,60}[A-Z])[\w-]{20,}+(?:\.[\w-]++)*+)",
    # The others are Slack, Vault, Google, AWS, OpenShift, SendGrid, age, and hashed passwords.
    r"(?<![A-Za-z0-9])((?:xox[a-z]-\d|hv[bsr]\.|AIza|ya29\.|GOCSPX-|sha256~|SG\.|AGE-SECRET-KEY-)[\w-]{16,}+"
    r"(?:\.[\w-]++)*+|A[KS]IA[0-9A-Z]{16}|\$(?:2[aby]|apr1|[56])\$[\w$./]{20,}+)",
    rf"""{_WEBHOOKS}([^\s"'\\<>,)}}\[\]]++)|/hooks/(?=[a-zA-Z]{{0,30}}\d)(\w{{24,}}+)""",
    # A URL's user is the secret if it is long, or has no real password. An image's digest also follows an @.
    r"""://(?!git@)(?:[^\s/:@"]{0,19}+:(?!@|x-oauth-basic@|\d{1,5}/)([^\s@"]{1,300}+(?:@[^\s/@"]{0,99}+(?=@)){0,9})"""
    r"""|([^\s/@"?]{1,600}+))@(?!sha256:)""",
    r""":([^\s:@"]{1,200}+)@(?:tcp|unix)\(|:thin:\w{1,99}+/([^\s@"]{1,200}+)@""",
    r"""(?i:(?:[?&;]|\\u0026)(?:sig|key)|azurewebsites[^\s?]{0,200}+\?code|signature)=([^\s"'\\&;,)}\[\]]{6,}+)""",
    rf"""(?i:authorization){_IS}\[?(?:{_QUOTE})?"""
    rf"""(?:(?:(?i:basic|bearer|token) |\w{{1,20}}+ (?=[\w.~+/=:-]{{16}})(?=\S{{0,40}}\d))([\w.~+/=:-]++)"""
    rf"""|Digest [^\n]{{0,500}}?response={_QUOTE}(\w++))""",
    r"Bearer (?![a-z]{1,20}\b(?![.~+/=-]\w))([\w.~+/=-]{12,}+)",
    rf"""(?i:cookie){_IS}\[?(?:{_QUOTE})?([\w.-]{{1,99}}+=[^\s"'\\;\]]*+(?:; ?[\w.-]{{1,99}}+=[^\s"'\\;\]]*+)*+)""",
    # These programs take a password after a flag of one letter.
    r"""curl\b[^\n]{0,200}?[ "'](?:-u|--user)[ =\\"',]{1,9}+[^\s:"]{0,99}+:([^\s"'\\\[\]]++)""",
    r"""(?:mysql[^\n]{0,200}?[ "']-p|sshpass -p ?)["']?([^\s"'\\\[\]]++)""",
]]
# fmt: on

# --- Secrets that are known by their name.

_WORD = r"(?i:pass|pw|_pat|token|secret|cred|auth|cookie|key)"
_NAME = rf"(?P<name>(?=[\w./-]{{0,120}}?{_WORD})[\w./-]{{1,160}}+)"
# A value in quotes may have lost its end.
_VALUE = lazy_pattern(
    rf"(?:\[(?!masked]))?(?:(?P<quote>{_QUOTE})(?![ ,}}\]])(?P<quoted>[^\r\n]*?)(?:(?<!\\)(?P=quote)|(?=[\r\n])|\Z)"
    rf"|(?P<block>[|>][+-]?{_BREAK}(?P<indent> ++){_REST_OF_LINE}(?:{_BREAK}(?P=indent){_REST_OF_LINE})*+)"
    r"|(?<==)(?P<braced>\{[^\s}]{1,200}+\})"
    # Punctuation belongs to a bare value, unless the next name follows it.
    r"""|(?P<bare>(?![\[{<&]|(?<!=)\()(?:[^\s"'\\,;&)}\]<]|\\(?![nrtu\\"'])"""
    r"""|[,;&)}\]<']{1,9}+(?=\w)(?![\w.-]{1,40}+(?: \w{1,20}+)?[=:]))++))"""
)
_NAME_THEN_VALUE = lazy_pattern(
    rf"(?:(?<![\w./\\-])|(?<=\\n)|(?<=\\t)){_NAME}"
    rf"(?:(?P<pair>{_GAP}(?:{_QUOTE})?[vV]alue{_IS})|(?P<sign>{_IS})"
    rf"|(?P<said>>|(?:{_QUOTE})? (?:is set to|has (?:the )?value|with value) )"
    rf"|(?P<gap>{_GAP}(?:- )?))"
)
# Go's %v prints an EnvVar with no field names.
_ENV_VAR = lazy_pattern(rf"\{{{_NAME} (?P<secret>\S[^\r\n]{{0,500}}?) <?nil>?\}}")
_VALUE_THEN_NAME = lazy_pattern(
    rf"""[vV]alue{_IS}(?P<quote>{_QUOTE})?(?P<secret>(?(quote)(?:(?!(?<!\\)(?P=quote))[^\r\n]){{1,2000}}+"""
    rf"""|[^\s"'\\,]{{1,2000}}+)){_GAP}(?:{_QUOTE})?[nN]ame{_IS}(?:{_QUOTE})?{_NAME}"""
)

# These patterns read a name as its words, in lower case with a space before each.
_WORD_START = lazy_pattern(r"[\W_]+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|(?<=[A-Za-z])(?=\d)")
_PASSWORD = lazy_pattern(r"pass ?(?:words?|wd|phrase|code)\b|pwd\b|. pw$|(?<!by)(?<!com)pass\b")
_OTHER_SECRET = lazy_pattern(
    r"(?:token|secret|credentials?| creds|auth(?:orization)?(?: header| string)?$|. pat$|cookie|key ?data"
    r"|(?:api|app|access|account|secret|private|shared|signing|encryption|master|licen[cs]e|routing|integration"
    r"|subscription|client|session|auth|ssh|tls|hmac) ?keys?)\b"
)
# Such a name is about a secret: it says where that is, or how it is used.
_ABOUT_A_SECRET = lazy_pattern(
    r" (?:names?|namespace|refs?|file|path|dir|ur[il]|endpoint|host|port|user|username|type|kind|mode|method|class"
    r"|providers?|source|policy|version|enabled|ttl|seconds|timeout|expiry|expiration|length|count|reviews?|requests?"
    r"|kubeconfig|error|failure|failed)$|topology key|public key"
)
_RANDOM = lazy_pattern(r"(?=.{0,99}\d)(?:(?=.{0,99}[A-Z])(?=.{0,99}[a-z])[\w+/=-]{16}|[0-9a-fA-F]{32})")
# These values are a mask, a switch, a word of a sentence, a variable, a path, a taint's end, a flag, or the words
# that Kyverno puts after a rule's name.
_NO_SECRET = lazy_pattern(
    r"\[masked].*|(?i:true|false|null|nil|none|yes|no|is|must|and|or|not|flag|enabled|disabled|required)"
    r"|\$[({]\w+[)}]?|(?:/[a-z.][a-z0-9._-]*+)++/?|[\w.-]*+:(?:NoSchedule|PreferNoSchedule|NoExecute)\W?|--?[a-z-]++"
    r"|(?i:basic|bearer|digest)|validation (?:error|failure).*"
)
_PLAIN_WORD = lazy_pattern(r"[A-Z]?[a-z']++(?:[A-Z][a-z]++)*+[.:]?|[\w.-]++:|[a-z-]++/[a-z0-9.-]++|\d++(?:/\d++)?")
_SENTENCE_BEFORE = lazy_pattern(r"[a-z\"] \Z")
_SENTENCE_AFTER = lazy_pattern(r" (?![\w-]{1,40}+[=:])\S")
_LABELS_BEFORE = lazy_pattern(r"(?i:taint|tolerat|label|selector|affinity)[^\n;]*\Z")
_LABEL_VALUE = lazy_pattern(r"[a-z]++(?:[.-][a-z]++)*+(?:-?\d{1,2})?\.?")
_LINE_BEFORE = lazy_pattern(rf"{_BREAK}[ -]*\Z")
_LINE = lazy_pattern(_REST_OF_LINE)

# --- Nearly all text has none of these clues, and the secrets above come with one.

_NAME_END = (
    r"""[\w./-]{0,40}(?:[ \t=:,>\r\n]|\\{1,7}[n =:]|\\{0,7}["'](?: {0,20}[=:,]| [vVihw]|\\|\r?\n|[}\]]|$)|[}\]]|$)"""
)
_CAPITAL = r"[\w-]{0,60}[A-Z]"
# RE2 jumps from one occurrence of a clue's first letter to the next, so a few rare letters serve all the secrets.
_CLUES = [
    rf"k(?:(?:ey|en|ie){_NAME_END}|-{_CAPITAL}|_(?:live|test)_|s[./]|(?:b2)?/)",
    rf"""r(?:(?:e[td]|auth){_NAME_END}|e=|er [\w.~+/=-]{{12}}|l[ "'\\,]{{1,9}}(?:-|http)|_v1_|ewebsites)""",
    rf"p(?:(?:ass|wd){_NAME_END}|(?:w|at)\\{{0,7}}[\"']? ?[=:,]|m_|at_|_v1_)",
    rf"""h(?:(?:orization|.header){_NAME_END}|\\{{0,7}}["']? {{0,20}}[=:]|v[bsr]\.|a256~|[fopsur]_\w{{20}}|sec_)""",
    rf"g(?:=|l[a-z]{{2,5}}-{_CAPITAL}|l(?:sa|c)_|/bot)",
    r"x(?:ox[a-z]|app|wfp)-",
    r"y(?:J|a29\.|sql|\.com/)",
    rf"K(?:(?i:ey|en|ie){_NAME_END}|IA|EY-)",
    rf"R(?:E[TD]{_NAME_END}|UdJT|E=)",
    rf"P(?:(?i:ass|wd){_NAME_END}|(?i:w|at)\b|X-)",
    rf"A(?:(?i:uth){_NAME_END}|Iza|SIA)",
    r"G[=.]",
    r"\$\w{1,4}\$",
    r"\\n {0,40}name:",
    "@",
]
_ANY_CLUE = lazy_pattern("|".join(_CLUES))
_LONG_TEXT = 32_000
_MOST_PASSES = 4

_Value = TypeVar("_Value")
_Span = tuple[int, int]


def mask(text: str) -> str:
    """Keeps every line break. Masking the result changes nothing."""
    # No message is this long, so it is a batch of log entries.
    if len(text) >= _LONG_TEXT and text.endswith("\n"):
        return _mask_entries(text)
    if not _ANY_CLUE.search(text):
        return text
    # A mask changes what stands beside the next secret, so that one may show only in a further pass.
    for _ in range(_MOST_PASSES):
        if text == (text := _without(text, [*_by_shape(text), *_by_name(text), *_by_place(text)])):
            break
    return text


def _mask_entries(text: str) -> str:
    """Each line is masked by itself, and only if it has a clue."""
    data = text.encode(errors="replace")
    lines: set[_Span] = set()
    # A call of RE2 costs more than a look for one letter.
    for clue in (clue for clue in _CLUES if clue.removeprefix("\\")[0] in text):
        pattern, end = linear_pattern(clue.encode()), 0
        while end < len(data) and (found := pattern.search(data, end)):
            end = (data.find(b"\n", found.start()) + 1) or len(data)
            lines.add((data.rfind(b"\n", 0, found.start()) + 1, end))
    if not lines:
        return text
    pieces, done = [], 0
    for start, end in sorted(lines):
        line = data[start:end].decode()
        pieces += [data[done:start].decode(), mask(line.removesuffix("\n")), "\n" * line.endswith("\n")]
        done = end
    return "".join([*pieces, data[done:].decode()])


def _without(text: str, spans: list[_Span]) -> str:
    """Spans that overlap become one mask."""
    pieces, done = [], 0
    for start, end in sorted(spans):
        if end > done and text[start:end].strip():
            pieces += [text[done:start], _MASK] if start >= done else []
            pieces += re.findall(r"[\r\n]", text[max(start, done) : end])
            done = end
    return "".join([*pieces, text[done:]])


def _by_shape(text: str) -> Iterator[_Span]:
    return (found.span(found.lastindex or 0) for shape in _SHAPES for found in shape.finditer(text))


def _by_place(text: str) -> Iterator[_Span]:
    for pattern in (_ENV_VAR, _VALUE_THEN_NAME):
        for found in pattern.finditer(text):
            if _is_secret(found["name"], found["secret"]):
                yield found.span("secret")


def _by_name(text: str) -> Iterator[_Span]:
    done = 0
    for head in _NAME_THEN_VALUE.finditer(text):
        name, start = head["name"], head.end()
        if start <= done or not (_secrecy(name) or name.lower().endswith("key")):
            continue
        if head["gap"]:
            # Only a flag takes its value after a gap. In a list, the gap ends with the value's opening quote.
            is_said = _secrecy(name) == "password" and head["gap"] == " " and text.startswith(("'", '"', '\\"'), start)
            if not (name.startswith("-") or is_said):
                continue
        if not (value := _VALUE.match(text, start)):
            continue
        part = next(part for part in ("quoted", "block", "braced", "bare") if value[part] is not None)
        before = text[max(0, head.start() - 200) : head.start()]
        is_bare = part == "bare" and bool(head["sign"])
        done = value.end(part)
        if not _is_secret(name, value[part]) or (is_bare and _is_harmless(before, head, value)):
            continue
        # A value in YAML goes on to the end of its line.
        if is_bare and ":" in head["sign"] and _LINE_BEFORE.search(before) and (line := _LINE.match(text, start)):
            done = max(done, line.end())
        yield value.start(part), done


def _is_secret(name: str, value: str) -> bool:
    if _NO_SECRET.fullmatch(value):
        return False
    if (secrecy := _secrecy(name)) == "password":
        return True
    # Any other key may be a label's or a cache's, and a name with a slash a label's or an object's.
    return len(value) >= 6 if secrecy == "secret" else (secrecy == "maybe" and bool(_RANDOM.match(value)))


def _is_harmless(before: str, head: re.Match[str], value: re.Match[str]) -> bool:
    """Whether `name=value` is a label or a taint, or `name: value` a part of a sentence or of a longer name."""
    if _LABEL_VALUE.fullmatch(head["name"]) and _LABEL_VALUE.fullmatch(value[0]) and _LABELS_BEFORE.search(before):
        return _secrecy(head["name"]) != "password"
    if "=" in head["sign"]:
        return False
    if head["sign"] == ":" and before.endswith((":", "@")):
        return True
    is_in_sentence = _SENTENCE_BEFORE.search(before) or _SENTENCE_AFTER.match(value.string, value.end())
    return _secrecy(head["name"]) != "password" and bool(is_in_sentence and _PLAIN_WORD.fullmatch(value[0]))


@lru_cache(maxsize=4096)
def _secrecy(name: str) -> Literal["password", "secret", "maybe"] | None:
    """What a name says of its value, in any case and style."""
    words = " " + _WORD_START.sub(" ", name).lower().strip()
    if _ABOUT_A_SECRET.search(words):
        return None
    is_password = _PASSWORD.search(words)
    if not (is_password or _OTHER_SECRET.search(words) or name.endswith("_KEY")):
        return "maybe" if words.endswith(" key") else None
    return "maybe" if "/" in name else "password" if is_password else "secret"


def masked(value: _Value) -> _Value:
    """A copy of a record, or of anything in one, with no secret in any text or document."""
    return cast(_Value, _masked(value, in_document=False))


def _masked(value: object, *, in_document: bool) -> object:
    if isinstance(value, str):
        return mask(value)
    if isinstance(value, LogText):
        return structs.replace(value, source=mask(value.source), text=_mask_entries(value.text))
    if isinstance(value, Struct):
        documents = _document_fields(type(value))
        fields = structs.asdict(value).items()
        return structs.replace(value, **{name: _masked(each, in_document=name in documents) for name, each in fields})
    if isinstance(value, dict):
        # Left out and not masked, so that it is never taken for a setting that differs from the one in use.
        kept = [key for key in value if not (in_document and _is_secret_setting(str(key), value))]
        return {key: _masked(value[key], in_document=in_document) for key in kept}
    if isinstance(value, list | tuple | set | frozenset):
        return type(value)(_masked(item, in_document=in_document) for item in value)
    return value


def _is_secret_setting(key: str, document: dict[object, object]) -> bool:
    """In a document, such as a scheduler's configuration, the name decides, whatever the value looks like."""
    name = str(document.get("name")) if key == "value" else key
    return name.lower().endswith("tlsconfig") or _secrecy(name.rpartition("/")[2]) in ("password", "secret")


@cache
def _document_fields(shape: type[Struct]) -> frozenset[str]:
    """Those of no fixed shape. The keys of labels and selectors are names that a user chose, and say nothing."""
    return frozenset(field.name for field in structs.fields(shape) if str(Any) in str(field.type))
