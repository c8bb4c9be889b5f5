"""A stand-in for Google's Data Lineage API, and for the endpoint that issues its tokens."""

import asyncio
import json
import secrets
import time
from functools import cache

import jwt
from aiohttp import web
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.backend import Backend

ACCOUNT = "gateway@orchard.iam.gserviceaccount.com"


@cache
def _private_key(name):
    return rsa.generate_private_key(65537, 2048)


def error(code, status, message):
    body = {"error": {"code": code, "message": message, "status": status}}
    return web.json_response(body, status=code)


class Google(Backend):
    type = "google"
    path = "/v1/projects/orchard/locations/eu:processOpenLineageRunEvent"

    def __init__(self):
        super().__init__()
        self.tokens = {}
        """When each issued token expires."""
        self.token_seconds = 3600
        self.token_requests = 0
        self.issuing = asyncio.Event()
        """While it is clear, requests for a token hang."""
        self.issuing.set()
        self.request_ids = []
        """Of every authorized request."""
        self._carried_out = set()

    def key(self, name="known"):
        """A service account's key file. Only the one named `known` is honoured."""
        pem = _private_key(name).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        account = {"type": "service_account", "project_id": "orchard", "client_email": ACCOUNT}
        return json.dumps(account | {"private_key": pem.decode(), "token_uri": f"{self.url}/token"})

    def target(self, **settings):
        own = {"project": "orchard", "location": "eu", "service_account_key": self.key()}
        return super().target(**own | settings)

    def add_routes(self, app):
        super().add_routes(app)
        app.router.add_post("/token", self.issue_token)

    async def issue_token(self, request):
        self.token_requests += 1
        await self.issuing.wait()
        form = await request.post()
        try:
            claims = jwt.decode(
                form["assertion"],
                _private_key("known").public_key(),
                ["RS256"],
                audience="https://oauth2.googleapis.com/token",
                issuer=ACCOUNT,
            )
        except jwt.InvalidTokenError:
            # The echo is what a careless proxy might add.
            said = f"Invalid JWT Signature. {form['assertion']}"
            return web.json_response(
                {"error": "invalid_grant", "error_description": said}, status=400
            )
        if claims["scope"] != "https://www.googleapis.com/auth/cloud-platform":
            return web.json_response({"error": "invalid_scope"}, status=400)
        token = f"ya29.{secrets.token_urlsafe(48)}"
        self.tokens[token] = time.monotonic() + self.token_seconds
        return web.json_response({"access_token": token, "expires_in": self.token_seconds})

    async def receive(self, request):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if self.tokens.get(token, 0) < time.monotonic():
            return error(401, "UNAUTHENTICATED", "Request had invalid authentication credentials.")
        given = request.query.get("requestId", "")
        self.request_ids.append(given)
        if len(await request.read()) > 5_000_000 or len(given) > 36 or not given.isascii():
            return error(400, "INVALID_ARGUMENT", "The message or its requestId is too long.")
        if given not in self._carried_out:
            if (response := await super().receive(request)).status != 200:
                return response
            self._carried_out |= {given} - {""}
        return web.json_response({"process": "processes/1", "run": "processes/1/runs/1"})

    def judge(self, request, document):
        if not {"run", "job", "eventTime", "producer", "schemaURL"} <= document.keys():
            return error(400, "INVALID_ARGUMENT", "This is not a RunEvent.")
        inputs, outputs = (
            {f"{each['namespace']}:{each['name']}" for each in document.get(side, ())}
            for side in ("inputs", "outputs")
        )
        if len(inputs) * len(outputs) > 1000 or any(len(each) > 4000 for each in inputs | outputs):
            return error(400, "INVALID_ARGUMENT", "Too many links, or too long a name.")
        return None
