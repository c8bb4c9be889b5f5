import pytest

from tests.integration.deploy.cluster import Cluster
from tests.integration.deploy.pod import Pod
from tests.integration.kafka_broker import KafkaBroker


@pytest.fixture
async def pod(tmp_path):
    """`pod(mode, **values)` lays out the volumes of a rendered pod, which can then be started."""
    made = []

    def make(mode, kind=Pod, **values):
        made.append(kind(tmp_path / f"pod-{len(made)}", mode, **values))
        return made[-1]

    yield make
    for each in made:
        await each.close()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    made = Cluster(tmp_path_factory.mktemp("cluster"))
    try:
        made.start()
        yield made
    finally:
        made.stop()


@pytest.fixture
def namespace(cluster):
    return cluster.new_namespace()


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with KafkaBroker(tmp_path_factory.mktemp("broker")) as started:
        yield started
