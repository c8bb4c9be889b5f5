"""One spelling for each place in a file system or an object store, whoever reported it."""

import re

_BUCKET_STORES = frozenset(
    {"s3", "s3a", "s3n", "gs", "abfs", "abfss", "wasb", "wasbs", "adl", "oss", "cosn", "obs"}
)
STORES = _BUCKET_STORES | {"file", "hdfs", "viewfs", "webhdfs", "dbfs", "gvfs"}
BARE_NAMESPACES = STORES | {"bigquery", "pubsub", "unity-catalog"}
"""The single words that producers use as a namespace. Any other word may be a metalake."""

_FOLDED = {"s3a": "s3", "s3n": "s3", "abfs": "abfss", "wasb": "wasbs"}
_URI = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*):(?://([^/]*)|(?=/))(.*)", re.DOTALL)
# A user alone is no credential: in abfss://container@account it is part of the place.
_PASSWORD = re.compile(r"(?<=://)[^/@:]*:(?!\d+/).*@")
_PARAMETERS = re.compile(r"\?[^/]*=.*", re.DOTALL)


def scheme_of(namespace: str) -> str:
    """Return the scheme in lower case; a bare word is its own scheme."""
    return namespace.partition(":")[0].lower()


def is_store_uri(text: str) -> bool:
    scheme, separator, _ = text.partition(":/")
    return bool(separator) and scheme.lower() in STORES


def path_uri(namespace: str, name: str) -> str | None:
    """Return the URI of a dataset that is a path, also one already named by its URI."""
    scheme = scheme_of(namespace)
    if is_store_uri(name):
        return normal_uri(name)
    if scheme not in STORES and not name.startswith("/"):
        return None
    if namespace.rstrip(":/").lower() == scheme and scheme in STORES:
        root = f"{scheme}:/" if scheme in _BUCKET_STORES else f"{scheme}:"
    else:
        root = namespace.rstrip("/")
    joined = f"{root}/{name.lstrip('/')}"
    return normal_uri(joined) if _URI.match(joined) else joined.rstrip("/") or "/"


def normal_uri(text: str) -> str | None:
    """Spell a URI or a local absolute path as `path_uri` does; None if the text is neither."""
    match = _URI.match(f"file:/{text.lstrip('/')}" if text.startswith("/") else text)
    if not match:
        return None
    scheme, authority, path = match[1].lower(), match[2], match[3].strip("/")
    scheme = _FOLDED.get(scheme, scheme)
    return f"{scheme}://{authority}/{path}".rstrip("/") if authority else f"{scheme}:/{path}"


def split_root(uri: str) -> tuple[str, str]:
    """Split a URI after its scheme and authority. Any other text is all path."""
    match = _URI.match(uri)
    return (uri[: match.start(3)], match[3]) if match else ("", uri)


def is_within(path: str, directory: str) -> bool:
    return bool(directory) and f"{path}/".startswith(f"{directory.rstrip('/')}/")


def without_credentials(location: str) -> str:
    return _PARAMETERS.sub("", _PASSWORD.sub("", location))
