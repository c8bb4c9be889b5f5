"""The client's side of TLS."""

import ssl
from typing import NoReturn

from gateway.clients.transport import Reply
from gateway.config.sections.base import Tls

USE_HTTPS = "the server expects TLS on this port; use an https:// url"
# What nginx, Go, Apache httpd and Tomcat put on their error pages.
_COMPLAINTS = {
    b"plain HTTP request was sent to HTTPS port": USE_HTTPS,
    b"Client sent an HTTP request to an HTTPS server": USE_HTTPS,
    b"speaking plain HTTP to an SSL-enabled server port": USE_HTTPS,
    b"combination of host and port requires TLS": USE_HTTPS,
    b"No required SSL certificate was sent": "the server wants a client certificate; set tls",
    b"The SSL certificate error": "the server refused the certificate in tls.cert_file",
}


def client_context(tls: Tls | None) -> ssl.SSLContext | None:
    """None stands for the system's CAs. Raises ValueError, naming the file at fault."""
    if tls is None:
        return None
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
    except OSError as error:
        raise ValueError(f"tls.ca_file {tls.ca_file}: {_fault(error, 'a certificate')}") from None
    if tls.cert_file:
        files = f"tls.cert_file {tls.cert_file} with key_file {tls.key_file or tls.cert_file}"
        try:
            context.load_cert_chain(tls.cert_file, tls.key_file, password=_refuse_passphrase)
        except OSError as error:
            raise ValueError(f"{files}: {_fault(error, 'a certificate and its key')}") from None
    return context


def complaint_about_tls(reply: Reply, sent: bytes) -> str | None:
    """Web servers report some TLS errors as 400, which would otherwise condemn every event."""
    if reply.status == 400:
        for words, meaning in _COMPLAINTS.items():
            if words in reply.body and words not in sent:
                return meaning
    return None


def _refuse_passphrase() -> NoReturn:
    # Without this, OpenSSL would wait for someone to type it.
    raise ValueError("tls.key_file is encrypted; decrypt it with `openssl pkey`")


def _fault(error: OSError, expected: str) -> str | None:
    return f"expected {expected} in PEM form" if isinstance(error, ssl.SSLError) else error.strerror
