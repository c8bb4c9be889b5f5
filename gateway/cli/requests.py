"""The commands' HTTP requests: TLS, trying again, and the words for a failure."""

import ssl
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import aiohttp

from gateway.cli import output
from gateway.cli.errors import BadConfig, Failure, why_failed
from gateway.cli.text import one_line

# Imported late: most commands never ask again.
if TYPE_CHECKING:
    import tenacity

MAY_PASS = frozenset({408, 429, 500, 502, 503, 504})
"""The statuses after which a command asks again."""
_END_OF_CERTIFICATE = "-----END CERTIFICATE-----"


class NotNow(Exception):
    """The request failed, but the same one may succeed later."""

    def __init__(self, text: str, *, uses_patience: bool = True) -> None:
        super().__init__(text)
        self.uses_patience = uses_patience


@dataclass
class Patience:
    """Repeats the requests to one server while they raise `NotNow`."""

    server: str
    notice: str
    """What the user is told, once for each new cause."""
    longest_pause: float
    seconds: float | None = None
    was_reached: bool = False
    _failing_since: float = 0
    _last_told: str = ""

    async def repeat(
        self, attempt: Callable[..., Awaitable[bytes]], *arguments: object
    ) -> tuple[bytes, bool]:
        """Return the answer, and whether it took more than one attempt."""
        import tenacity

        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(NotNow),
            wait=tenacity.wait_exponential(multiplier=0.25, max=self.longest_pause),
            stop=self._has_run_out,
            before_sleep=self._tell_once,
            reraise=True,
        )
        self._failing_since = time.monotonic()
        try:
            answer: bytes = await retrying(attempt, *arguments)
        except NotNow as error:
            raise Failure(f"gave up on {self.server}: {error}") from error
        return answer, retrying.statistics["attempt_number"] > 1

    def _has_run_out(self, state: "tenacity.RetryCallState") -> bool:
        # A URL that has never answered is more likely wrong than briefly down.
        usual = 60 if self.was_reached else 3
        error = state.outcome.exception() if state.outcome else None
        if isinstance(error, NotNow) and not error.uses_patience:
            self._failing_since = time.monotonic()
        limit = usual if self.seconds is None else self.seconds
        return time.monotonic() - self._failing_since >= limit

    def _tell_once(self, state: "tenacity.RetryCallState") -> None:
        if state.outcome and (cause := str(state.outcome.exception())) != self._last_told:
            self._last_told = cause
            output.note(f"{self.notice} after: {cause}")


async def exchange(
    session: aiohttp.ClientSession, method: str, url: str, server: str, **details: Any
) -> tuple[int, bytes]:
    """Return the status and body of any answer. No answer is `NotNow`, unless TLS failed."""
    try:
        async with session.request(method, url, allow_redirects=False, **details) as response:
            return response.status, await response.read()
    except aiohttp.ClientSSLError as error:
        raise Failure(f"TLS with {server} failed: {describe(error)}") from error
    except (aiohttp.ClientError, TimeoutError) as error:
        raise NotNow(describe(error)) from error


def describe(error: Exception) -> str:
    """Say why a request failed, without the library's wrapping."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return one_line(str(error.certificate_error))
    return why_failed(error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error)


def client_tls(
    ca_file: Path | None,
    *,
    pinned: Path | None = None,
    cert_file: Path | None = None,
    key_file: Path | None = None,
) -> ssl.SSLContext:
    """Trust `ca_file`, or else only the listener's own certificate, or else the system's CAs."""
    try:
        if pinned and not ca_file:
            # It names the gateway as producers see it, not as 127.0.0.1.
            text = pinned.read_text("ascii", "ignore")
            own = text.partition(_END_OF_CERTIFICATE)[0] + _END_OF_CERTIFICATE
            context = ssl.create_default_context(cadata=own)
            context.check_hostname = False
            context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
        else:
            context = ssl.create_default_context(cafile=ca_file)
        if cert_file:
            context.load_cert_chain(cert_file, key_file)
    except OSError as error:
        files = ", ".join(str(file) for file in (ca_file or pinned, cert_file, key_file) if file)
        raise BadConfig(f"cannot use {files} for TLS; are they PEM? ({error})") from error
    return context
