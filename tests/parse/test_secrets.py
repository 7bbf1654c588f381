import json
import random
import re
import time
from itertools import product

import pytest
from msgspec import Struct

from pipeline.model.records import IntendedConfig, LogText, Node
from pipeline.model.secrets import mask, masked
from tests.commands.running import RECORDED
from tests.invented_secrets import QUOTED, invent


@pytest.mark.parametrize(
    "text",
    [
        "bad token {eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJ4eXoifQ.c2ln} here",
        "Authorization: Bearer {abcdef.0123456789abcdef}\n",
        "Authorization: Basic {dXNlcjpwYXNzd29yZA==}",
        'Post "https://robot:{s3cr3t!}@extender.internal/filter": EOF',
        "https://extender.internal/filter?access_token={abc123def}&pod=web",
        r'err="decoding {{\"password\":\"{hunter2hunter2}\"}}"',
        "API_TOKEN={0123456789} DB_PASSWORD={0123456789} AWS_SECRET_ACCESS_KEY={0123456789}",
        "client-key-data: {LS0tLS1CRUdJTg==}",
        r"tlsConfig:\n  keyData: {LS0tLS1CRUdJTg==}\n",
        "apiKey={0123456789} api-key: {0123456789} client_secret={0123456789}",
        r"-----BEGIN RSA PRIVATE KEY-----{\nMIIEowIBAAKCAQEA\nabc=\n}-----END",
        "key {AKIAIOSFODNN7EXAMPLE}",
    ],
)
def test_the_secret_in_braces_is_masked_and_nothing_else(text):
    pieces = text.replace("{{", "\0").replace("}}", "\1").replace("}", "{").split("{")
    braces = str.maketrans("\0\1", "{}")
    expected = "".join("[masked]" if index % 2 else piece for index, piece in enumerate(pieces))
    assert mask("".join(pieces).translate(braces)) == mask(expected.translate(braces)) == expected.translate(braces)


def test_a_long_text_is_masked_as_its_lines_are():
    filler = "I0302 08:00:00.000000       1 a.go:1] nothing \u00e9\n" * 1000
    names = ["token", "accessToken", "passwd", "password", "client-secret", "clientSecret", "api_key", "key-data"]
    for name, quote, space, sign in product(names, ["", '"', "'", '\\"', "\\"], ["", " "], "=:"):
        line = f"{name}{quote}{space}{sign}{space}{quote}hunter2222"
        assert "hunter" not in mask(line)
        assert mask(filler + line) == filler + mask(line)
        assert mask(f"{filler}{line}\n") == f"{filler}{mask(line)}\n"


def test_real_logs_and_the_names_of_secrets_are_left_alone():
    named = 'secrets "db-password" not found; --token-auth-file=/etc/token; taint {key: dedicated}; tokenreviews'
    for text in [named, *(path.read_text() for path in RECORDED.glob("*/*.log"))]:
        assert mask(text) == text


def test_a_type_of_part_that_does_not_exist_yet_is_masked_at_any_depth():
    class Inner(Struct, frozen=True):
        note: str

    class Later(Struct):
        notes: dict[str, list[tuple[Inner, int]]]

    assert masked(Later({"a": [(Inner("password=hunter2222"), 1)]})) == Later({"a": [(Inner("password=[masked]"), 1)]})


def test_a_configuration_loses_its_secret_settings_and_keeps_the_rest():
    extender = {"urlPrefix": "https://robot:s3cr3t@extender/", "tlsConfig": {"keyData": "abc"}, "weight": 5}
    document = {"extenders": [extender], "args": {"apiToken": "abc", "topologyKey": "zone"}}
    assert masked(IntendedConfig(source="a", document=document)).document == {
        "extenders": [{"urlPrefix": "https://robot:[masked]@extender/", "weight": 5}],
        "args": {"topologyKey": "zone"},
    }


def test_a_label_that_is_named_like_a_secret_stays():
    node = Node(source="a", name="token", labels={"token": "blue", "example.com/secret": "true"})
    assert masked(node) == node


def test_a_configuration_loses_the_value_of_a_secret_variable():
    env = [{"name": "DB_PASSWORD", "value": "abc"}, {"name": "MODE", "value": "fast"}]
    document = masked(IntendedConfig(source="a", document={"env": env, "secretName": "db"})).document
    assert document == {"env": [{"name": "DB_PASSWORD"}, env[1]], "secretName": "db"}


@pytest.mark.parametrize("kind", QUOTED)
def test_each_kind_of_secret_is_masked_and_nothing_beside_it(kind):
    text, expected, _ = invent(QUOTED[kind])
    assert mask(text) == mask(expected) == expected


@pytest.mark.parametrize("kind", QUOTED)
def test_each_kind_is_masked_in_a_log_entry_that_quotes_it(kind):
    text, _, bodies = invent(QUOTED[kind])
    other = "I0302 08:00:00.000000       1 a.go:1] nothing \u00e9\n"
    entry = f'E0302 08:00:00.000000       1 a.go:1] "Failed" err={json.dumps(text)} pod="shop/web"\n'
    safe = masked(LogText(source="a", text=other + entry + other, origin="a", position=0, near=0)).text
    assert not [body for body in bodies if body in safe]
    assert safe == other + mask(entry) + other
    assert safe.endswith(f'" pod="shop/web"\n{other}')


def test_a_secret_name_is_known_in_any_style():
    names = ["db password", "db pass", "db pwd", "api token", "client secret", "api key", "private key", "git creds"]
    names += ["redis auth", "key passphrase", "aws credentials", "session cookie", "secret value", "license key"]
    names += ["authorization", "auth header"]
    for name, joint, case in product(names, ["_", "-", ".", ""], [str.lower, str.upper, str.title]):
        if joint or case is str.title:
            styled = case(name).replace(" ", joint)
            for form in ("{}={}", '"{}": "{}"', "--{} {}", '{{"name":"{}","value":"{}"}}', "{{{} {} nil}}"):
                assert mask(form.format(styled, "hunter2222")) == form.format(styled, "[masked]")


@pytest.mark.parametrize(
    "text",
    [
        'secrets "foo" not found; secret "db-password" not found; couldn\'t find key password in Secret shop/db',
        'User "system:serviceaccount:auth:default" cannot list resource "secrets" in API group ""',
        "system:serviceaccount:secret-store:controller, system:serviceaccount:shop:token-minter",
        'cannot create resource "serviceaccounts/token": serviceaccounts/token: forbidden',
        'No API token found for service account "builder", retry after the token is automatically created',
        "secretName: database-login secretKeyRef: {name: database, key: password} imagePullSecrets: registry",
        '{"name":"DB_PASSWORD","valueFrom":{"secretKeyRef":{"name":"database","key":"password"}}}',
        "{DB_PASSWORD  &EnvVarSource{FieldRef:nil,}} Secret:&SecretVolumeSource{SecretName:database,} Secret:nil",
        "automountServiceAccountToken: false, DB_PASSWORD=$(DB_SECRET) PWD=/home/app tokenExpirationSeconds=360000",
        "PASSWORD_FILE=run/db-login --token-auth-file tokens.csv --authentication-kubeconfig=scheduler.conf",
        "1 node(s) had untolerated taint {secret: workloads}, 2 node(s) had untolerated taint {token-pool: general}",
        "no-automount: check-token: 'validation error: Mounting the token is not allowed'",
        "insufficient quota for cpu in flavor token-pool: 100000 more needed; bypass=always-on",
        "token=payments:NoSchedule",
        "kubectl label node a-1 auth-tier=frontend",
        "example.com/secret=restricted key=dedicated topologyKey: topology.kubernetes.io/zone",
        "missing required label, topology key: kubernetes.io/hostname",
        'key="shop/web-7d9f8b6c5d-x2v4q" podKey="0b6c1c1e-53c1-4f0e-9d35-6a1c5e3f7a10"',
        "exceeded quota: secret-quota, requested: count/secrets=1, used: secrets=100000, limited: secrets=100000",
        "failed quota: token-budget: must specify limits.cpu",
        "FailedScheduling shop/auth: 0/5000 nodes are available",
        "Deployment shop/password-reset: FailedCreate pods is forbidden",
        'error looking up service account shop/token: serviceaccount "token" not found',
        'failed to get token: Unauthorized; error getting secret: secrets "foo" not found',
        "failed to refresh credentials: NoCredentialProviders: no valid providers in chain",
        "ExpiredToken: Security token is expired. AuthFailure: Credentials could not be validated",
        'Post "https://auth:8443/token": dial tcp: lookup auth.example.com:443; https://token-service.shop.svc:443/a',
        "the flag --password is required; Bearer authentication failed",
        "docker-pullable://nginx@sha256:0123456789abcdef ssh://git@example.com/shop https://a:443/b@c",
        "pods sk-learn-training-7d9f8b6c5d-x2v4q, xapp-1-monitor-7d9f8b6c5d-x2v4q; npm_config_registry_mirror_address",
    ],
)
def test_what_a_diagnosis_needs_is_left_alone(text):
    assert mask(text) == text


def test_masking_any_mixture_twice_changes_nothing_and_keeps_its_line_breaks():
    rng = random.Random(1)
    texts = [invent(template)[0] for template in QUOTED.values()]
    pieces = [piece for text in texts for piece in re.split(r"(\W)", text)] + ["[masked]", "\r\n"]
    for _ in range(5000):
        parts = [rng.choice(rng.choice([texts, pieces]))[: rng.randrange(80)] for _ in range(rng.randrange(1, 8))]
        safe = mask(text := "".join(parts))
        assert mask(safe) == safe, text
        assert re.findall("[\r\n]", safe) == re.findall("[\r\n]", text)


# fmt: off
HOSTILE = [
    "key", "token=", "token=a ", "token: ", 'password="', "secretName=", "://a:", "://", "a:@", "\\", "eyJ", "-sk-",
    "value:", 'value:"', "value:a,", "{token a ", "--token ", "cookie:a=", "curl ", "mysql ", "token: |\n ", "_a", " ",
    "PRIVATE KEY-----\n", "\n", "token=/a", "label token=abcdef ", "Bearer ", "key=a,", "key={", "ghp_", "@\n",
]
# fmt: on


@pytest.mark.parametrize("unit", HOSTILE)
def test_the_time_is_linear_in_a_hostile_text(unit):
    def seconds(length):
        text, began = "@ token=" + unit * (length // len(unit)), time.process_time()
        mask(text)
        return time.process_time() - began

    assert seconds(320_000) < 24 * seconds(40_000) + 0.05
