"""What the types share whose credentials come from a cloud provider's library.

The library's search for credentials blocks, so it runs away from the event loop.
"""

import asyncio
import logging
import re
from abc import abstractmethod
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import replace
from hashlib import sha256
from importlib.util import find_spec
from threading import Thread
from time import monotonic
from typing import ClassVar, Self
from uuid import UUID

from pydantic import model_validator
from yarl import URL

from gateway.clients.failures import NoAnswer, Stage, Unreachable
from gateway.clients.renewal import Grant, RenewedCredentials
from gateway.clients.replies import MASK, excerpt
from gateway.clients.tls import client_context
from gateway.clients.transport import Reply, Transport
from gateway.config.sections.base import Misplaced
from gateway.config.sections.clients import read_proxy
from gateway.targets.base import KeepsOriginalNames
from gateway.targets.http.adapter import HttpTarget

# A library's error may quote keys and tokens that it read itself, and that we never saw.
_LIKE_A_KEY = re.compile(r"[\w+/=-]{32,}", re.ASCII)
_KINDS_IN_A_KEY = (str.isupper, str.islower, str.isdigit)
_SAID_CHARACTERS = 500
_MAX_ANSWER_BYTES = 256 * 1024


class CloudTarget(KeepsOriginalNames, HttpTarget):
    """Its library is in the extra that is named as the type."""

    modules: ClassVar[tuple[str, ...]]
    """What the extra installs."""
    credentials_come_from: ClassVar[str]

    @model_validator(mode="after")
    def _can_authenticate(self) -> Self:
        if not all(map(_is_installed, self.modules)):
            raise Misplaced(
                ("type",),
                f"install the gateway with its `{self.type}` extra: pip install '.[{self.type}]'",
            )
        if self.auth or "authorization" in map(str.lower, self.headers):
            raise Misplaced(
                ("auth" if self.auth else "headers",),
                f"must not set Authorization: credentials come from {self.credentials_come_from}",
            )
        return self


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:  # its parent is missing
        return False


class LibraryCredentials(RenewedCredentials):
    """Each has a thread of its own: a pool's would be shared, and be waited for at exit."""

    provider: str
    logger: str
    """The library's logger. It is silenced, since it quotes errors with nothing masked."""

    def __init__(self, target: CloudTarget) -> None:
        proxy = read_proxy(target.proxy)
        super().__init__(*(proxy.secrets if proxy else ()))
        self._seconds = target.timeout_seconds
        self._proxy, self._tls = proxy, target.tls
        self._transport: Transport | None = None
        self._asking: Future[tuple[Grant, float] | str] | None = None
        logging.getLogger(self.logger).setLevel(logging.CRITICAL)

    @abstractmethod
    def ask_library(self) -> Grant:
        """Find the credentials anew, so that a replaced key is seen. May block, and raise."""

    def request_for_library(
        self, method: str, url: str, headers: Mapping[str, str], body: str | bytes | None
    ) -> Reply:
        """From the library's thread, make a request with the target's proxy, TLS and timeout."""
        assert self._transport is not None
        data = body.encode() if isinstance(body, str) else body
        asking = self._transport.exchange(method, URL(url), headers, data, _MAX_ANSWER_BYTES)
        return asyncio.run_coroutine_threadsafe(asking, self._loop).result()

    async def close(self) -> None:
        await super().close()
        if self._transport:
            await self._transport.close()

    async def fetch(self) -> Grant:
        self._loop = asyncio.get_running_loop()
        self._transport = self._transport or Transport(
            connections=1,
            timeout_seconds=self._seconds,
            tls=client_context(self._tls),
            proxy=self._proxy,
        )
        try:
            # A thread cannot be stopped, so the next attempt waits for the same one.
            asking = self._asking = self._asking or self._start_asking()
            async with asyncio.timeout(self._seconds):
                result = await asyncio.wrap_future(asking)
            self._asking = None
        except TimeoutError:
            result = f"none came within {self._seconds:g} s"
        except RuntimeError as error:  # no thread could be started
            result = str(error)
        if isinstance(result, str):
            raise Unreachable(Stage.CREDENTIALS, f"no {self.provider} credentials: {result}")
        grant, found_at = result
        return replace(grant, seconds=grant.seconds - (monotonic() - found_at))

    def _start_asking(self) -> Future[tuple[Grant, float] | str]:
        found: Future[tuple[Grant, float] | str] = Future()
        found.set_running_or_notify_cancel()

        def ask() -> None:
            try:
                found.set_result((self.ask_library(), monotonic()))
            except Exception as error:
                found.set_result(self._explain(error))

        Thread(target=ask, name="credentials", daemon=True).start()
        return found

    def _explain(self, error: Exception) -> str:
        if isinstance(error, NoAnswer):
            return error.detail
        # google-auth puts the token endpoint's whole answer after its message.
        message = error.args[0] if error.args and isinstance(error.args[0], str) else str(error)
        said = excerpt(message.encode(errors="replace"), self.secrets)
        said = " ".join(_LIKE_A_KEY.sub(_mask_key, said).split())
        return f"{type(error).__name__}: {said[:_SAID_CHARACTERS]}"


def _mask_key(word: re.Match[str]) -> str:
    return MASK if all(any(map(is_kind, word[0])) for is_kind in _KINDS_IN_A_KEY) else word[0]


def request_id(body: bytes, replay: str | None) -> str:
    """Return the id by which a service knows a request that it has already carried out.

    It is the same for a retry, also after a crash or from another replica. A replay is meant to
    take effect again, and so gets another.
    """
    digest = sha256(f"{replay or ''}\n".encode(errors="replace"))
    digest.update(body)
    return str(UUID(bytes=digest.digest()[:16], version=4))
