"""Bodies are stored as one zstd frame each."""

import threading

import zstandard


class _Contexts(threading.local):
    """A zstd context is costly to make and must not be shared between threads."""

    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=1)
        self.quick_compressor = zstandard.ZstdCompressor(level=-1)
        self.decompressor = zstandard.ZstdDecompressor()


_contexts = _Contexts()


def pack(body: bytes) -> bytes:
    return _contexts.compressor.compress(body)


def pack_quickly(body: bytes) -> bytes:
    """In a third less time, to a fifth more bytes."""
    return _contexts.quick_compressor.compress(body)


def unpack(packed: bytes) -> bytes:
    return _contexts.decompressor.decompress(packed)
