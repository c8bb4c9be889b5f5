"""Why a request got no answer. The messages are for operators and hold no secret."""

import os
import ssl
from collections.abc import Iterator
from enum import StrEnum

import aiohttp
from yarl import URL


class Stage(StrEnum):
    """How far a request got."""

    DNS = "dns"
    CONNECTION = "connection"
    TLS = "tls"
    CREDENTIALS = "credentials"
    PATH = "path"
    ANSWER = "answer"


class NoAnswer(Exception):
    def __init__(self, stage: Stage, detail: str) -> None:
        super().__init__(stage, detail)
        self.stage = stage
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


class Unreachable(NoAnswer):
    """The name, the connection, TLS or getting a token failed."""


class Broken(Unreachable):
    """A new connection took the request and gave nothing readable back; the body may be why."""


class TimedOut(NoAnswer):
    """The request went out, and no answer came in time."""


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error and those that led to it."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def explain(error: Exception, url: URL, proxy: URL | None, seconds: float, sent: bool) -> NoAnswer:
    """Put aiohttp's error in our words, since its own may show the request's headers."""
    server = f"{_address(url)} through the proxy {_address(proxy)}" if proxy else _address(url)
    # Under TLS 1.3, a refused client certificate shows only when the answer is read.
    if refusals := [each for each in causes(error) if isinstance(each, ssl.SSLError)]:
        return Unreachable(Stage.TLS, f"TLS with {server} failed: {_tls_reason(refusals[-1])}")
    if proxy and isinstance(error, aiohttp.ClientHttpProxyError):
        return proxy_refusal(url, proxy, error.status)
    if isinstance(error, aiohttp.ClientConnectorDNSError | aiohttp.InvalidURL):
        name = f"the proxy {proxy.host}" if proxy else url.host
        reason = error.description if isinstance(error, aiohttp.InvalidURL) else error.os_error
        reason = getattr(reason, "strerror", None) or reason
        return Unreachable(Stage.DNS, f"cannot resolve {name}: {reason}")
    if not sent:
        return _not_connected(error, url, server, seconds)
    if isinstance(error, TimeoutError):
        return TimedOut(Stage.ANSWER, f"no answer from {server} within {seconds:g} s")
    if isinstance(error, ValueError):
        return Unreachable(Stage.CREDENTIALS, "a header holds a control character")
    if isinstance(error, aiohttp.ClientResponseError):
        return Broken(Stage.ANSWER, f"the answer from {server} is not valid HTTP")
    return Broken(Stage.ANSWER, f"{server} closed the connection without answering")


def proxy_refusal(url: URL, proxy: URL, status: int) -> Unreachable:
    said = f"the proxy {_address(proxy)} answered HTTP {status}"
    if status == 407:
        return Unreachable(Stage.CREDENTIALS, f"{said}; check the user and password in proxy")
    return Unreachable(Stage.CONNECTION, f"{said} when asked for a tunnel to {_address(url)}")


def _address(url: URL) -> str:
    return f"{url.host}:{url.port}"


def _not_connected(error: Exception, url: URL, server: str, seconds: float) -> Unreachable:
    if isinstance(error, TimeoutError):
        return Unreachable(Stage.CONNECTION, f"cannot connect to {server} within {seconds:g} s")
    if isinstance(error.__cause__, ConnectionResetError) and url.scheme == "https":
        return Unreachable(Stage.TLS, f"{server} hung up during the TLS handshake")
    if isinstance(error, aiohttp.ClientConnectorError):
        cause = os.strerror(error.errno) if error.errno else str(error.os_error)
    else:
        cause = "it hung up, or did not answer in HTTP"
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        server = f"the proxy {error.host}:{error.port}"
    return Unreachable(Stage.CONNECTION, f"cannot connect to {server}: {cause}")


def _tls_reason(error: ssl.SSLError) -> str:
    reason: str = getattr(error, "verify_message", None) or ""
    reason = reason or (getattr(error, "reason", None) or str(error)).lower().replace("_", " ")
    if "self-signed" in reason or "issuer" in reason:
        reason += "; name the server's authority in tls.ca_file"
    elif reason in ("wrong version number", "record layer failure"):
        reason += "; if the server has no TLS, use an http:// url"
    return reason
