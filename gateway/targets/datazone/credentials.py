"""Signature Version 4, with what botocore's credential chain finds."""

from collections.abc import Mapping
from io import BytesIO
from typing import Any

from yarl import URL

from gateway.clients.renewal import Grant
from gateway.targets.cloud.credentials import LibraryCredentials
from gateway.targets.datazone.config import DataZoneTarget

# botocore tells only whether credentials outlast a given time. Those that never expire get the
# longest, after which their file is read again.
_LIFETIMES = (900, 600, 300, 60, 10)


class AwsCredentials(LibraryCredentials):
    provider = "AWS"
    logger = "botocore"
    refusals = frozenset({401, 403})  # an expired or withdrawn key gets 403

    def __init__(self, target: DataZoneTarget) -> None:
        super().__init__(target)
        self._region, self._profile = target.region, target.profile
        self._must_be_signed = {
            name: value.get_secret_value()
            for name, value in target.headers.items()
            if name.lower() == "host" or name.lower().startswith("x-amz-")
        }

    def ask_library(self) -> Grant:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import RefreshableCredentials
        from botocore.exceptions import NoCredentialsError
        from botocore.session import Session

        session = Session(profile=self._profile)
        # These are for the clients that the chain makes to assume a role, not for metadata servers.
        session.set_config_variable("region", self._region)
        session.register("before-send", self._send)
        if (found := session.get_credentials()) is None:
            raise NoCredentialsError
        keys = found.get_frozen_credentials()
        expires = isinstance(found, RefreshableCredentials)
        seconds = next((s for s in _LIFETIMES if not (expires and found.refresh_needed(s))), 0)
        signer = SigV4Auth(keys, "datazone", self._region)

        def sign(
            method: str, url: URL, headers: Mapping[str, str], body: bytes | None
        ) -> dict[str, str]:
            request = AWSRequest(method, str(url), {**self._must_be_signed, **headers}, body)
            signer.add_auth(request)
            return dict(request.headers)

        # A key that is not text fails here, where the error is reported, and not in a send.
        sign("POST", URL("https://datazone"), {}, None)
        return Grant(sign, (keys.secret_key, keys.token or ""), seconds)

    def _send(self, request: Any, **_: Any) -> Any:
        from botocore.awsrequest import AWSResponse
        from urllib3 import HTTPResponse

        headers = {
            name: value.decode() if isinstance(value, bytes) else value
            for name, value in request.headers.items()
        }
        reply = self.request_for_library(request.method, request.url, headers, request.body)
        raw = HTTPResponse(BytesIO(reply.body), preload_content=False)
        return AWSResponse(request.url, reply.status, dict(reply.headers), raw)
