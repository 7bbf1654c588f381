from itertools import product

import pytest
from msgspec import Struct

from pipeline.model.records import IntendedConfig, Node
from pipeline.model.secrets import mask, masked
from tests.commands.running import RECORDED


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
