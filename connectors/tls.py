"""Which certificates a client trusts: the same as in Go and Java, so that a CA file that works there works here."""

import ssl


def trusting(ca_file: str | None = None, ca_text: str | None = None) -> ssl.SSLContext:
    """A context that trusts the given authority, or else the system's. Raises OSError if it cannot be loaded."""
    context = ssl.create_default_context(cafile=ca_file, cadata=ca_text)
    # By default OpenSSL trusts only a root, and not an intermediate certificate that is given as the authority.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    # Python 3.13 asks more of an authority than Go does, and those of older clusters do not pass.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
