"""Tells a web page, such as a proxy's sign-in form, from an API's acknowledgement."""

import re

from gateway.clients.transport import Reply

_PAGE_TYPES = ("text/html", "application/xhtml+xml")
# White space, and the bytes of a byte order mark in UTF-8 or UTF-16.
_PADDING = b" \t\r\n\f\xef\xbb\xbf\xfe\xff"
_HTML_TAG = re.compile(
    rb"<(?:!doctype\s+html|html|head|body|title|meta|link|script|style|form|input|iframe"
    rb"|div|span|center|table|h[1-6]|br|a|p)[\s/>]",
    re.IGNORECASE,
)


def is_web_page(reply: Reply) -> bool:
    """The label alone proves nothing: frameworks put text/html on "OK" and on an empty body."""
    # Without its zero bytes, markup in UTF-16 reads as ASCII.
    body = reply.body.replace(b"\0", b"").lstrip(_PADDING)
    if not body or body.startswith((b"{", b"[", b'"')):
        return False
    is_labelled = reply.headers.get("Content-Type", "").lower().startswith(_PAGE_TYPES)
    if is_labelled and body.startswith(b"<!--"):
        return True  # the first tag may lie beyond the part that was read
    return (is_labelled or body.startswith(b"<")) and _HTML_TAG.search(body) is not None
