import pytest
from pydantic import ValidationError

from gateway.config.sections.clients import Remote

OAUTH2 = {
    "type": "oauth2",
    "token_url": "http://id.example/token",
    "client_id": "gateway",
    "client_secret": "pippin",
}


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"url": "http://ada:pippin@a.example"}, "use auth: {type: basic"),
        ({"url": "http://pippin@a.example"}, "use auth: {type: basic"),
        ({"url": "http://ada:pippin/x@a.example"}, "use auth: {type: basic"),
        ({"url": "http://a.example/?api_key=pippin"}, "use auth or headers"),
        ({"url": "a.example:8080"}, "http:// or https://"),
        ({"url": "ftp://a.example"}, "http:// or https://"),
        ({"url": "http://"}, "http:// or https://"),
        ({"url": "http://a.example:99999"}, "http:// or https://"),
        ({"url": "http://a.example\n"}, "control character"),
        ({"url": "http://a.example/#/search"}, "fragment"),
        ({"auth": OAUTH2 | {"token_url": "http://ada:pippin@id.example"}}, "must not hold cred"),
        ({"auth": OAUTH2 | {"client_secret": "pippin\n"}}, "echo -n"),
        ({"auth": OAUTH2 | {"client_secret": ""}}, "at least 1"),
        ({"auth": OAUTH2 | {"tls": {}}}, "no effect on an http:// token_url"),
        ({"auth": {"type": "bearer", "token": "pippin\n"}}, "echo -n"),
        ({"auth": {"type": "bearer", "token": " "}}, "empty"),
        ({"auth": {"type": "bearer", "token": "Bearer pippin"}}, "token alone"),
        ({"auth": {"type": "basic", "username": "ada:pippin"}}, "as password"),
        ({"auth": {"type": "basic", "username": "ada", "password": "pippin\n"}}, "echo -n"),
        ({"headers": {"X-Key": "pippin\r\nX: y"}}, "value of X-Key holds a line break"),
        ({"headers": {"X-Key": "pippin\udcff"}}, "UTF-8"),
        ({"headers": {"X-Key: pippin": ""}}, "Name: value"),
        ({"headers": {"Content-Length": "1"}}, "remove it"),
        ({"headers": {"X-Key": "a", "x-key": "b"}}, "twice"),
        ({"headers": {"authorization": "pippin"}, "auth": OAUTH2}, "keep one"),
        ({"tls": {"ca_file": "ca.pem"}}, "use https://"),
        ({"timeout_seconds": 0}, "greater than 0"),
        ({"timeout_seconds": float("inf")}, "finite"),
    ],
)
def test_a_refusal_names_the_fix_and_no_secret(settings, advice):
    with pytest.raises(ValidationError) as caught:
        Remote(**{"url": "http://a.example", **settings})
    assert advice in str(caught.value)
    assert "pippin" not in str(caught.value)


@pytest.mark.parametrize(
    "url", ["https://[::1]:8443/prefix/", "http://data_hub", "http://a.example/@team?tenant=7"]
)
def test_a_url_is_kept_as_written(url):
    assert Remote(url=url).url == url
