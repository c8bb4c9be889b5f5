import pytest

from gateway.clients.client import Client
from gateway.config.sections.clients import Remote


@pytest.fixture
async def client():
    """`client(server, **settings)` returns a function that posts there, with the `.client` used."""
    made = []

    def make(server, **settings):
        made.append(new := Client(Remote(url=server.url, **settings), 8))

        def post():
            return new.request("POST", server.url + server.path, body=b"{}", max_bytes=1000)

        post.client = new
        return post

    yield make
    for each in made:
        await each.close()
