import pytest
import trustme

from tests.integration.kafka.plain_topics import Topic
from tests.integration.kafka_broker import USER, KafkaBroker


@pytest.fixture(scope="session")
def authority():
    return trustme.CA()


@pytest.fixture(scope="session")
def _shared_broker(tmp_path_factory, authority):
    # Those who log in, in any way, are USER and may do only what a test allows them.
    acls = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "ssl.principal.mapping.rules": f"RULE:^.*$/{USER}/",
    }
    directory = tmp_path_factory.mktemp("kafka")
    with KafkaBroker(directory, authority=authority, settings=acls) as broker:
        yield broker


@pytest.fixture
def broker(_shared_broker):
    """The one broker, put back in order after a test that stopped or froze it."""
    yield _shared_broker
    if _shared_broker.process.poll() is None:
        _shared_broker.thaw()
    else:
        _shared_broker.start()


@pytest.fixture
async def topic(broker):
    return await Topic(broker).create()


@pytest.fixture
async def sink(backend):
    return await backend()
