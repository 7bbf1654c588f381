"""A broker with a listener for each way of logging in."""

import json
import time
from base64 import urlsafe_b64encode

from tests.services.cache import require, run
from tests.services.kafka import Kafka

USER, PASSWORD = "schedwatch", "s3cret-of-the-test"
# The broker ends each OAuth session this soon, as it would when a token expires.
SESSION_SECONDS = 3

_MODULES = "org.apache.kafka.common.security"


def token(lifetime=3600.0):
    """An unsigned JWT, which is what Kafka's built-in validator takes."""
    claims = {"sub": USER, "iat": int(time.time()) - 60, "exp": time.time() + lifetime}
    parts = (urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=").decode() for part in ({"alg": "none"}, claims))
    return ".".join(parts) + "."


def certificate(folder, name, *options):
    run(
        *(require("openssl", "OpenSSL (Debian: openssl)"), "req", "-x509", "-nodes", "-days", 2),
        *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-subj", f"/CN={name}"),
        *("-keyout", f"{name}.key", "-out", f"{name}.crt", *options),
        cwd=folder,
    )


def secure_broker(folder):
    """Its folder has ca, other-ca, broker and client, each as .crt and .key."""
    for authority in ("ca", "other-ca"):
        certificate(folder, authority, "-addext", "keyUsage=critical,keyCertSign")
    signed = ("-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE")
    certificate(folder, "broker", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    certificate(folder, "client", *signed)
    (folder / "broker.pem").write_text((folder / "broker.key").read_text() + (folder / "broker.crt").read_text())
    scram = f"{_MODULES}.scram.ScramLoginModule required;"
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.crt",
        "listener.name.mtls.ssl.client.auth": "required",
        "listener.name.sasl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "listener.name.sasl.plain.sasl.jaas.config": (
            f'{_MODULES}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
        ),
        "listener.name.sasl.scram-sha-512.sasl.jaas.config": scram,
        "listener.name.clear.sasl.enabled.mechanisms": "SCRAM-SHA-256",
        "listener.name.clear.scram-sha-256.sasl.jaas.config": scram,
        "listener.name.oauth.sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.oauth.oauthbearer.connections.max.reauth.ms": SESSION_SECONDS * 1000,
        "listener.name.oauth.oauthbearer.sasl.jaas.config": (
            f'{_MODULES}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";'
        ),
    }
    users = [f"--add-scram=SCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]" for bits in (256, 512)]
    listeners = {"TLS": "SSL", "MTLS": "SSL", "SASL": "SASL_SSL", "CLEAR": "SASL_PLAINTEXT", "OAUTH": "SASL_SSL"}
    return Kafka(folder, listeners=listeners, properties=properties, format_arguments=users)
