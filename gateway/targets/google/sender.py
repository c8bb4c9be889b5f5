"""Authorized requests to the Data Lineage API."""

from yarl import URL

from gateway.targets.base import Finding
from gateway.targets.cloud.request_ids import request_id
from gateway.targets.google.adapter import GoogleAdapter
from gateway.targets.google.config import GoogleTarget
from gateway.targets.google.credentials import GoogleCredentials
from gateway.targets.http.probe import probe_http
from gateway.targets.http.sender import HttpSender


class GoogleSender(HttpSender):
    def __init__(self, target: GoogleTarget, adapter: GoogleAdapter) -> None:
        super().__init__(target, adapter, GoogleCredentials(target))

    def _address(self, body: bytes, replay: str | None) -> tuple[URL, None]:
        return self._url.update_query(requestId=request_id(body, replay)), None


async def probe(target: GoogleTarget, adapter: GoogleAdapter) -> Finding:
    advice = "the credentials were refused; enable the API, and grant roles/datalineage.producer"
    # Text that is not JSON might be refused before the token is looked at. This is no event.
    credentials = GoogleCredentials(target)
    return await probe_http(target, adapter, credentials, body=b"{}", when_refused=advice)
