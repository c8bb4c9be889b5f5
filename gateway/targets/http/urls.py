"""From a target's base URL to the URL that events are posted to."""


def endpoint_url(base: str, endpoint: str) -> str:
    """Add the endpoint's path, or as much of it as the base does not end with already.

    DataHub's own example ends the base with /openapi/openlineage/, so part of the path counts, but
    not one segment alone: /api is as likely to be a proxy's prefix.
    """
    path, _, own_query = endpoint.partition("?")
    segments = [segment for segment in path.split("/") if segment]
    if not segments:
        return base
    root, _, query = base.partition("?")
    root = without_path(root, path)
    query = "&".join(filter(None, (query, own_query if own_query not in query else "")))
    return f"{root}/{path.lstrip('/')}" + (f"?{query}" if query else "")


def without_path(base: str, path: str) -> str:
    """Return the base without the path, or the first two or more of its segments, at its end."""
    root, mark, query = base.partition("?")
    scheme, _, rest = root.partition("://")
    host, *present = rest.rstrip("/").split("/")
    wanted = path.strip("/").split("/")
    for length in range(len(wanted), min(2, len(wanted)) - 1, -1):
        if present[-length:] == wanted[:length]:
            del present[-length:]
            break
    return f"{scheme}://{'/'.join([host, *present])}{mark}{query}"
