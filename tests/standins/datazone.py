"""A stand-in for DataZone's PostLineageEvent. It checks signatures without botocore."""

import hashlib
import hmac
import re
from datetime import UTC, datetime
from urllib.parse import quote

from aiohttp import web

from tests.support.backend import Backend

DOMAIN = "dzd_4orchard"
REGION = "eu-west-1"
KEY_ID = "AKIDORCHARDTEST"
SECRET = "quince/Medlar+0123456789/TestOnlyTestOnly"
_AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=([0-9a-f]{64})"
)


def error(status, kind, message):
    headers = {"x-amzn-ErrorType": f"{kind}Exception"}
    return web.json_response({"message": message}, status=status, headers=headers)


def _sha256(data):
    return hashlib.sha256(data).hexdigest()


class DataZone(Backend):
    type = "datazone"
    path = f"/v2/domains/{DOMAIN}/lineage/events"

    def __init__(self):
        super().__init__()
        self.keys = {KEY_ID: (SECRET, None)}
        """Each key id's secret and session token."""
        self.request_ids = []
        """Of every signed request."""
        self._carried_out = set()

    def target(self, **settings):
        return super().target(**{"domain": DOMAIN, "region": REGION, **settings})

    async def receive(self, request):
        body = await request.read()
        if (refusal := self._check_signature(request, body)) is not None:
            return refusal
        token = request.headers.get("Client-Token")
        self.request_ids.append(token)
        if len(body) > 300_000 or not re.fullmatch(r"[!-~]{1,128}", token or "none"):
            return error(400, "Validation", "a member fails its constraint")
        if token not in self._carried_out:
            if (response := await super().receive(request)).status != 200:
                return response
            self._carried_out |= {token} - {None}
        return web.json_response({"id": _sha256(body)[:14], "domainId": DOMAIN})

    def judge(self, request, document):
        if not {"run", "job", "eventTime", "producer"} <= document.keys():
            return error(400, "Validation", "only run events are supported")
        return None

    def _check_signature(self, request, body):
        headers = request.headers
        if not (found := _AUTHORIZATION.fullmatch(headers.get("Authorization", ""))):
            return error(403, "MissingAuthenticationToken", "Missing Authentication Token")
        key_id, scope, names, signature = found.groups()
        secret, session_token = self.keys.get(key_id, (None, None))
        if not secret or headers.get("X-Amz-Security-Token") != session_token:
            return error(403, "UnrecognizedClient", "The security token is invalid")
        time = headers["X-Amz-Date"]
        age = datetime.now(UTC) - datetime.strptime(time, "%Y%m%dT%H%M%S%z")
        needed = {"host"} | {each for each in map(str.lower, headers) if each.startswith("x-amz-")}
        if abs(age.total_seconds()) > 300 or not needed <= set(names.split(";")):
            return error(403, "InvalidSignature", "Signature expired, or a header is not signed")
        if scope != f"{time[:8]}/{REGION}/datazone/aws4_request":
            return error(403, "InvalidSignature", "Credential should be scoped to a valid region")
        query = sorted((quote(k, safe=""), quote(v, safe="")) for k, v in request.query.items())
        canonical = "\n".join(
            [
                request.method,
                quote(request.rel_url.raw_path),
                "&".join(map("=".join, query)),
                *(f"{name}:{' '.join(headers[name].split())}" for name in names.split(";")),
                *("", names, _sha256(body)),
            ]
        )
        signed = f"AWS4-HMAC-SHA256\n{time}\n{scope}\n{_sha256(canonical.encode())}"
        digest = f"AWS4{secret}".encode()
        for part in (*scope.split("/"), signed):
            digest = hmac.digest(digest, part.encode(), "sha256")
        if digest.hex() != signature:
            # As AWS does, this quotes the request, session token and all.
            return error(403, "InvalidSignature", f"The canonical string should be '{canonical}'")
        return None
