import pytest

from pipeline.model.secrets import mask
from tests.command.running import RECORDED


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
        "apiKey={0123456789} api-key: {0123456789} client_secret={0123456789}",
        r"-----BEGIN RSA PRIVATE KEY-----{\nMIIEowIBAAKCAQEA\nabc=\n}-----END",
        "key {AKIAIOSFODNN7EXAMPLE}",
    ],
)
def test_the_secret_in_braces_is_masked_and_nothing_else(text):
    pieces = text.replace("{{", "\0").replace("}}", "\1").replace("}", "{").split("{")
    braces = str.maketrans("\0\1", "{}")
    masked = "".join("[masked]" if index % 2 else piece for index, piece in enumerate(pieces))
    assert mask("".join(pieces).translate(braces)) == mask(masked.translate(braces)) == masked.translate(braces)


def test_real_logs_and_the_names_of_secrets_are_left_alone():
    named = 'secrets "db-password" not found; --token-auth-file=/etc/token; taint {key: dedicated}; tokenreviews'
    for text in [named, *(path.read_text() for path in RECORDED.glob("*/*.log"))]:
        assert mask(text) == text
