"""TLS and SASL, in the forms that aiokafka and Faust take."""

import ssl
from typing import Any

from aiokafka.errors import KafkaConnectionError, SaslAuthenticationFailed, UnsupportedSaslMechanismError

from connectors.errors import UsageError
from connectors.kafka.credentials import AwsSigner, ClientCredentials, TokenError, TokenFile, TokenSource, read_secret
from connectors.kafka.settings import KafkaSecurity
from connectors.tls import trusting


def login_arguments(security: KafkaSecurity) -> dict[str, Any]:
    context = _tls_context(security)
    transport = "SSL" if context else "PLAINTEXT"
    if not security.mechanism:
        return {"security_protocol": transport, "ssl_context": context}
    common = {"security_protocol": f"SASL_{transport}", "ssl_context": context}
    password = read_secret(security.password_file, "password_file") if security.password_file else security.password
    if tokens := _token_source(security, password):
        return common | {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": tokens}
    account = {"sasl_plain_username": security.username, "sasl_plain_password": password}
    return common | {"sasl_mechanism": security.mechanism, **account}


def _token_source(security: KafkaSecurity, password: str | None) -> TokenSource | None:
    if security.aws_region:
        return AwsSigner(security.aws_region)
    if security.token_file:
        return TokenFile(security.token_file, security.token_extensions)
    if security.token_url:
        client = security.username or "", password or ""
        return ClientCredentials(security.token_url, *client, security.token_scope, security.token_extensions)
    return None


def faust_credentials(security: KafkaSecurity) -> object:
    from faust import auth

    login = login_arguments(security)
    context = login["ssl_context"]
    if "sasl_oauth_token_provider" in login:
        return auth.OAuthCredentials(oauth_cb=login["sasl_oauth_token_provider"], ssl_context=context)
    if security.mechanism:
        account = {"username": security.username, "password": login["sasl_plain_password"]}
        return auth.SASLCredentials(**account, mechanism=security.mechanism, ssl_context=context)
    return auth.SSLCredentials(context) if context else None


def explain_refusal(error: Exception) -> str | None:
    """Why a broker refused the connection, or None if no broker answered."""
    match error:
        case TokenError():
            return str(error)
        case ssl.SSLCertVerificationError():
            return f"its certificate is not trusted ({error.verify_message}): check kafka_security.ca_file"
        case SaslAuthenticationFailed():
            return "it refused the credentials in kafka_security"
        case UnsupportedSaslMechanismError():
            return "it does not offer the mechanism in kafka_security"
        case KafkaConnectionError() | ssl.SSLError() | ConnectionResetError() | BrokenPipeError():
            return "it closed the connection: check that kafka_security has the TLS, certificate and login it asks for"
        case OSError():
            return None
    return f"{type(error).__name__}: check that kafka_security matches its listener"


def _tls_context(security: KafkaSecurity) -> ssl.SSLContext | None:
    if not security.uses_tls:
        return None
    try:
        context = trusting(security.ca_file)
    except OSError as error:
        raise UsageError(f"kafka_security.ca_file {security.ca_file}: {_unusable(error)}") from error
    if security.cert_file:
        try:
            # With no passphrase given, OpenSSL would ask the terminal for one.
            context.load_cert_chain(security.cert_file, security.key_file, password="")
        except OSError as error:
            problem = _unusable(error, "a certificate with its unencrypted key")
            raise UsageError(f"kafka_security.cert_file and key_file: {problem}") from error
    return context


def _unusable(error: OSError, expected: str = "a certificate") -> str:
    return f"not {expected} in PEM form" if isinstance(error, ssl.SSLError) else str(error.strerror)
