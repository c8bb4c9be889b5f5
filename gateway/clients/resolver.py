"""DNS look-ups that wait for no other."""

import asyncio
import socket
from concurrent.futures import Future
from threading import Thread

from aiohttp.abc import AbstractResolver, ResolveResult


class ThreadResolver(AbstractResolver):
    """The system's resolver, in a new thread for each look-up.

    A few slow names would fill the event loop's pool, and any executor is waited for at exit.
    aiohttp asks for a name only once at a time, which bounds the threads.
    """

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        found: Future[list[ResolveResult]] = Future()
        found.set_running_or_notify_cancel()

        def look_up() -> None:
            try:
                found.set_result(_addresses(host, port, family))
            except OSError as error:
                found.set_exception(error)
            except ValueError as error:  # a name that IDNA cannot encode
                found.set_exception(OSError(str(error)))

        try:
            Thread(target=look_up, name="dns", daemon=True).start()
        except RuntimeError as error:
            raise OSError(str(error)) from None
        return await asyncio.wrap_future(found)

    async def close(self) -> None:
        pass


def _addresses(host: str, port: int, family: int) -> list[ResolveResult]:
    return [
        ResolveResult(
            hostname=host,
            # Unlike address[0], this keeps the interface of a link-local address.
            host=socket.getnameinfo(address, socket.NI_NUMERICHOST | socket.NI_NUMERICSERV)[0],
            port=port,
            family=kind,
            proto=proto,
            flags=socket.AI_NUMERICHOST | socket.AI_NUMERICSERV,
        )
        for kind, _, proto, _, address in socket.getaddrinfo(host, port, family, socket.SOCK_STREAM)
    ]
