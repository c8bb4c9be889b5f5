from hashlib import sha256
from uuid import UUID


def request_id(body: bytes, replay: str | None) -> str:
    """Return the id by which a service knows a request that it has already carried out.

    It is the same for a retry, also after a crash or from another replica. A replay is meant to
    take effect again, and so gets another.
    """
    digest = sha256(f"{replay or ''}\n".encode(errors="replace"))
    digest.update(body)
    return str(UUID(bytes=digest.digest()[:16], version=4))
