"""Opens the files of every `tls` block, for `check`, for the start and for each reload."""

from gateway.clients.tls import client_context
from gateway.config.document import ConfigError, dotted
from gateway.config.root import Config
from gateway.config.sections.base import tls_blocks
from gateway.ingest.http.tls import ListenerTls


def check_certificates(config: Config) -> None:
    """Loading leaves them closed: most commands may run where the gateway's keys are not."""
    for path, tls in tls_blocks(config):
        is_listener = tls is config.server.tls
        try:
            if is_listener:
                ListenerTls(tls)
            else:
                client_context(tls)
        except ValueError as error:
            place = "" if is_listener else f"{dotted(path[:-1])}: "
            raise ConfigError(f"{place}{error}") from error
