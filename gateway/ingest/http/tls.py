"""TLS for the ingest port, with certificates that can be replaced while it listens."""

import ssl
from collections.abc import Callable
from typing import NoReturn

from gateway.config.sections.base import Tls


class ListenerTls:
    """Unusable files raise ValueError."""

    def __init__(self, tls: Tls) -> None:
        self.context = self._current = _server_context(tls)
        # A listener keeps its context for good, but this hook runs in every handshake.
        self.context.sni_callback = self._use_current

    def prepare(self, tls: Tls) -> Callable[[], None]:
        """Read the files, and return the call that makes new connections use them."""
        renewed = _server_context(tls)

        def switch() -> None:
            self._current = renewed
            # A connection takes this from the first context, before the hook runs.
            self.context.verify_mode = renewed.verify_mode

        return switch

    def _use_current(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        connection.context = self._current


def _server_context(tls: Tls) -> ssl.SSLContext:
    # Unlike create_default_context's, this one trusts no authority but those in ca_file.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    # A resumed session would let a client in whose authority has since been removed.
    context.options |= ssl.OP_NO_TICKET
    context.num_tickets = 0
    try:
        context.load_cert_chain(str(tls.cert_file), tls.key_file, _refuse_passphrase)
    except OSError as error:
        files = " and ".join(str(file) for file in (tls.cert_file, tls.key_file) if file)
        raise ValueError(
            f"server.tls: cannot load a PEM certificate and its key from {files}: {_cause(error)}"
        ) from None
    if tls.ca_file:
        try:
            context.load_verify_locations(tls.ca_file)
        except OSError as error:
            raise ValueError(
                f"server.tls.ca_file: cannot load PEM certificates from {tls.ca_file}: "
                + _cause(error)
            ) from None
        context.verify_mode = ssl.CERT_REQUIRED
    return context


def _refuse_passphrase() -> NoReturn:
    raise ValueError("server.tls.key_file is encrypted; give the key without a passphrase")


def _cause(error: OSError) -> str:
    if isinstance(error, ssl.SSLError):
        return error.reason.replace("_", " ").lower() if error.reason else "not in PEM form"
    return error.strerror or str(error)
