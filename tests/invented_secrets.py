"""Invented secrets of each kind, in the text in which a denial or an error would quote them.

`«…»` marks what must be masked, and `§` a random body. No token is written out, so no scanner takes this for a leak.
"""

import random
import re
import string

_DASHES = "-" * 5
_KEY = "PRIVATE KEY"

# fmt: off
QUOTED = {
    "url": 'Post "https://robot:«§!»@extender.internal/filter": EOF',
    "url with no user": "redis://:«§»@cache:6379/0",
    "url with no password": "https://«§»@git.example.com/shop.git",
    "url with an empty password": "https://«§:»@git.example.com/shop.git",
    "url with a token as its user": "https://«§:x-oauth-basic»@git.example.com",
    "url with odd characters": "postgres://app:«a/§@b#c»@db:5432/shop",
    "go dsn": "app:«§»@tcp(db:3306)/shop",
    "query token": "https://api.example.com/v1?access_token=«§»&pod=web",
    "query key": "https://maps.example.com/v1?key=«§»",
    "azure sas": "https://a.blob.core.windows.net/c?sv=2024-01-01&sig=«§%3D»&sp=r",
    "azure sas in json": r"https://a.example.com/c?sv=1\u0026sig=«§»\u0026sp=r",
    "azure function": "https://a.azurewebsites.net/api/run?code=«§»",
    "presigned": "https://b.s3.amazonaws.com/o?X-Amz-Expires=60&X-Amz-Signature=«§»",
    "snake": "aws_secret_access_key=«/§+x»",
    "upper": "STRIPE_KEY=«§» SECRET_KEY_BASE=«§» DB_PASS=«§» DB_PASSWORD_2=«§» PGPASSWORD=«§»",
    "camel": "clientSecret: «§» keyPassphrase: «§»",
    "dotted": "spring.datasource.password=«§»",
    "short password": "password=«abc»",
    "plain word": "client_secret=«swordfish» and password: «swordfish» too",
    "punctuation": "DB_PASSWORD=«p&§,x)y;z» next",
    "aligned": "password   = «§»",
    "opening bracket": "password=«(§»",
    "after a word on labels": "no label app, and API_TOKEN=«swordfish»",
    "short names": "DB_PW=«§» GITHUB_PAT=«§» API_KEYS=«§»",
    "redis": "redis-server --requirepass «§» --masterauth «§»",
    "oracle": "jdbc:oracle:thin:app/«§»@db:1521",
    "other scheme": "Authorization: SSWS «§»",
    "digest": 'Authorization: Digest username="app", response="«§»"',
    "other webhook": "https://chat.example.com/hooks/«§»",
    "unknown key": "mailgun_key=«§»",
    "annotation": "example.com/api-token: «§»",
    "json": '{"password": "«two § words»", "user": "app"}',
    "json with a quote": r'{"apiKey":"«a\"§»"}',
    "escaped json": r'err="body {\"token\":\"«§»\"}"',
    "twice escaped json": r'\"{\\\"secret\\\":\\\"«§»\\\"}\"',
    "python": "{'api_key': '«§»'}",
    "xml": "<password>«§»</password>",
    "registry login": '{"auths":{"r.example.com":{"auth":"«§==»"}}}',
    "yaml": "db:\n  password: «correct § battery»\n  host: db",
    "escaped yaml": r"db:\n  password: «§»\n  host: db",
    "yaml block": "token: «|\n  §\n  §»\nhost: db",
    "pair": '{"name":"DB_PASSWORD","value":"«§»"}',
    "reversed pair": '{"value":"«§ x»","name":"API_TOKEN"}',
    "escaped pair": r'{\"name\": \"DB_PASSWORD\", \"value\": \"«§»\"}',
    "escaped reversed pair": r'{\"value\":\"«§»\",\"name\":\"DB_PASSWORD\"}',
    "yaml pair": "- name: DB_PASSWORD\n  value: «§»\n- name: MODE\n  value: production",
    "reversed yaml pair": "- value: «§»\n  name: DB_PASSWORD",
    "go %v": "[{MODE production nil} {DB_PASSWORD «§» nil} {API_KEY «§» <nil>}]",
    "go %+v": "{Name:DB_PASSWORD Value:«§» ValueFrom:nil}",
    "go %#v": 'v1.EnvVar{Name:"DB_PASSWORD", Value:"«§»", ValueFrom:(*v1.EnvVarSource)(nil)}',
    "go String": "&EnvVar{Name:DB_PASSWORD,Value:«§»,ValueFrom:nil,}",
    "go map": "map[name:DB_PASSWORD value:«§»]",
    "sentence": 'env "API_TOKEN" is set to "«§»", and the password \'«§»\' is weak',
    "storage account": "AccountName=shop;AccountKey=«§==»;EndpointSuffix=core.windows.net",
    "service bus": "SharedAccessKeyName=root;SharedAccessKey=«§=»",
    "odbc": "Server=db;Uid=app;Pwd=«§»;User Id=app;PWD=«{a;§}»",
    "flag": "server --password «§» --port 80 --api-key '«§»' -token «§»",
    "flag in a list": '["--db-password","«§»"] [--token «§»]',
    "flag in yaml": "- --password\n- «§»",
    "curl": "curl -s -u app:«§» https://example.com",
    "mysql": "mysql -h db -p«§» shop",
    "bearer": "sent Bearer «§»",
    "authorization": "authorization: token «§»",
    "go header": "map[Authorization:[Basic «§=»] X-Api-Key:[«§»]]",
    "cookie": "Cookie: «theme=dark; sid=§»",
    "private key": f"{_DASHES}BEGIN EC {_KEY}{_DASHES}«\n§\n§=\n»{_DASHES}END EC {_KEY}{_DASHES}",
    "encrypted key": rf"BEGIN RSA {_KEY}{_DASHES}«\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,0A\n\n§\n»{_DASHES}",
    "key in base64": "data «LS0tLS1" + "CRUdJT§»",
    "jwt": "got «ey" + "J§.§.§»",
    "hashed password": "admin:«$2y" + "$10$§»",
    "slack webhook": "https://hooks.slack" + ".com/«services/T01/B01/§»",
    "discord webhook": "https://discord" + ".com/api/webhooks/«123/§»",
    "teams webhook": "https://shop.webhook.office" + ".com/webhookb2/«a@b/IncomingWebhook/§/c»",
    "pagerduty": "https://events.pagerduty" + ".com/integration/«§/enqueue»",
    "telegram": "https://api.telegram" + ".org/«bot12:§/sendMessage»",
    "aws key id": "id «AS" + "IA" + "Q7" * 8 + "»",
} | {
    f"prefix {prefix}": f"found «{prefix}§» there"
    for prefix in (
        "ghp_", "ghs_", "github_pat_", "glpat-", "glrt-", "xoxb-1", "xapp-1-", "AIza", "ya29.", "GOCSPX-", "sk_live_",
        "rk_test_", "whsec_", "npm_", "hvs.", "hvb.", "hf_", "sk-proj-", "dckr_pat_", "sha256~", "SG.",
        "gho_", "ghu_", "ghr_", "gldt-", "glagent-", "glsa_", "glc_", "dop_v1_", "dor_v1_", "xoxp-1", "xwfp-",
    )
}
# fmt: on


def invent(template):
    """The text, the text as it must be masked, and the random bodies in it."""
    rng, bodies = random.Random(template), []

    def body(_):
        bodies.append("Zq7" + "".join(rng.choices(string.ascii_letters + string.digits, k=21)))
        return bodies[-1]

    expected = re.sub("«[^»]*»", lambda secret: "[masked]" + "\n" * secret[0].count("\n"), template)
    return re.sub("§", body, re.sub("[«»]", "", template)), expected, bodies
