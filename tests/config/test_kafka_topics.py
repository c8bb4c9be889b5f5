"""Receivers and `kafka` targets, as far as they can be tested without a broker."""

import json
import sys

import pytest
import yaml

from gateway.config.document import ConfigError
from gateway.config.loading import load
from tests.support.events import run_event
from tests.support.ports import free_port
from tests.support.waiting import until


def topic(name="lineage", servers="kafka-0:9092", **more):
    return {"type": "kafka", "bootstrap_servers": servers, "topic": name, **more}


@pytest.fixture
def loaded(tmp_path):
    def write_and_load(**config):
        (path := tmp_path / "gateway.yaml").write_text(yaml.safe_dump(config))
        return load(path)

    return write_and_load


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (
            {"receivers": {"in": topic()}, "targets": {"out": topic(servers="a:1, KAFKA-0:9092")}},
            "targets.out.topic.*receiver in reads this topic",
        ),
        (
            {
                "receivers": {"in": topic(servers="localhost:9092")},
                "targets": {"out": topic(servers="127.0.0.1:9092")},
            },
            "round in a circle",
        ),
        ({"receivers": {"a": topic(group="g"), "b": topic(group="g")}}, "each gets a part"),
        ({"receivers": {"anonymous": topic()}}, "know a key by this name"),
        (
            {
                "receivers": {"spark": topic()},
                "auth": {"api_keys": [{"name": "spark", "key": "k"}]},
            },
            "know a key by this name",
        ),
        ({"receivers": {"a b": topic()}}, "a receiver's name must be"),
        ({"receivers": {"in": topic("a,b")}}, "must name one topic"),
        ({"receivers": {"in": topic(job_namespaces=[])}}, "every record would be refused"),
        ({"receivers": {"in": topic(servers="kafka://a:1")}}, "host:port with no scheme"),
    ],
)
def test_a_config_that_cannot_work_is_refused(loaded, config, message):
    with pytest.raises(ConfigError, match=message):
        loaded(**config)


def test_the_same_topic_at_other_addresses_is_warned_about(loaded):
    config = {"receivers": {"in": topic()}, "targets": {"out": topic(servers="kafka-1:9092")}}
    [warning] = loaded(**config).warnings
    assert "unless their bootstrap_servers are different clusters" in warning


def test_filters_know_a_receiver_by_its_name(loaded):
    out = topic("out", filter={"include": {"key_names": ["spark", "flink"]}})
    [warning] = loaded(receivers={"spark": topic()}, targets={"out": out}).warnings
    assert "'flink' matches no key name; there are anonymous, spark" in warning


@pytest.mark.parametrize("section", ["receivers", "targets"])
def test_the_missing_extra_is_named(loaded, monkeypatch, section):
    monkeypatch.setitem(sys.modules, "aiokafka", None)
    with pytest.raises(ConfigError, match="its `kafka` extra"):
        loaded(**{section: {"lineage": topic()}})


async def test_brokers_that_are_away_at_the_start_stop_nothing_and_are_not_ok(gateway, backend):
    nowhere, sink = f"127.0.0.1:{free_port()}", await backend()
    running = await gateway(
        receivers={"in": topic("a", nowhere)},
        targets={"out": topic("b", nowhere), "sink": sink.target()},
        server={"shutdown_seconds": 1},
    )
    await running.accept(run_event())
    await until(lambda: sink.events)
    await until(lambda: running.metric("receiver_state", receiver="in", state="retrying"))
    await until(lambda: running.metric("target_state", target="out", state="retrying"))
    assert f"in: Kafka at {nowhere} is not available" in (await running.run("status")).stdout

    done = await running.run("check", "--probe", "--json")
    report = json.loads(done.stdout)
    assert done.returncode == 1
    assert report["receivers"]["in"]["probe"]["stage"] == "connection"
    assert report["targets"]["out"]["probe"]["stage"] == "connection"
    assert await running.stop() == 0
