"""Access tokens, from google-auth."""

import math
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any

from gateway.clients.renewal import Grant, bearer_grant
from gateway.targets.cloud.credentials import LibraryCredentials
from gateway.targets.google.config import GoogleTarget, read_key

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


class GoogleCredentials(LibraryCredentials):
    provider = "Google"
    logger = "google.auth"

    def __init__(self, target: GoogleTarget) -> None:
        super().__init__(target)
        self._key = target.service_account_key

    def ask_library(self) -> Grant:
        import google.auth
        import requests
        from google.auth.transport.requests import Request
        from google.oauth2 import service_account

        ask = self.request_for_library

        class _Request(Request):
            def __call__(  # type: ignore[override]
                self,
                url: str,
                method: str = "GET",
                body: Any = None,
                headers: Any = None,
                **more: Any,
            ) -> Any:
                # A metadata server or a sidecar must be asked directly, in the library's own way.
                if not url.startswith("https:") or "metadata-flavor" in map(
                    str.lower, headers or ()
                ):
                    directly: Any = super().__call__
                    return directly(url, method, body, headers, **more)
                reply = ask(method, url, headers or {}, body)
                return SimpleNamespace(status=reply.status, headers=reply.headers, data=reply.body)

        with requests.Session() as session:
            session.trust_env = False
            request = _Request(session)
            if self._key:
                read: Any = service_account.Credentials.from_service_account_info
                found = read(read_key(self._key), scopes=_SCOPES)
            else:
                found, _ = google.auth.default(_SCOPES, request)
            found.refresh(request)
        seconds = math.inf
        if found.expiry:
            seconds = (found.expiry.replace(tzinfo=UTC) - datetime.now(UTC)).total_seconds()
        billed = {"X-Goog-User-Project": found.quota_project_id} if found.quota_project_id else {}
        return bearer_grant(str(found.token), seconds, billed)
