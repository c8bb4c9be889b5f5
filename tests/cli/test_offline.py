"""The commands that need no gateway: `check`, `preview` and `config schema`."""

import json

from tests.support.events import facet, run_event
from tests.support.ports import free_port

REWRITE = {"metalake": "lake", "sources": [{"namespace": "postgres://db.*", "catalog": "pg"}]}


def plain(**settings):
    return {"type": "openlineage", "url": f"http://127.0.0.1:{free_port()}", **settings}


async def test_check_sums_up_targets_and_warnings_without_secrets(cli, gateway):
    target = plain(auth={"type": "bearer", "token": "s3cret"}, headers={"X-Key": "s3cret"})
    unstarted = await gateway(
        start=False,
        rewrite=REWRITE,
        redact={"enabled": False, "keys": ["pin"]},
        targets={"a": target, "b": plain(identifiers="original")},
    )
    shown = await cli(unstarted, "check")
    assert f"a (openlineage) {target['url']}/api/v1/lineage" in shown.stdout
    assert "no effect while enabled is false" in shown.stdout
    as_json = await cli(unstarted, "check", "--json")
    [report] = as_json.lines
    assert [(t["identifiers"], t["auth"]) for t in report["targets"].values()] == [
        ("gravitino", "bearer"),
        ("original", None),
    ]
    assert "s3cret" not in shown.output + as_json.output
    assert not (unstarted.directory / "data").exists()


async def test_a_kafka_buffer_is_refused_with_the_command_that_moves_it(cli, gateway):
    buffer = {"type": "kafka", "bootstrap_servers": f"127.0.0.1:{free_port()}", "partitions": 1}
    unstarted = await gateway(start=False, buffer=buffer, targets={"a": plain()})
    command = f"lineage-gateway migrate --from {unstarted.config_file} --config NEW.yaml"
    assert command in (await cli(unstarted, "check", exits=2)).stderr
    assert "lineage-gateway migrate" in (await cli(unstarted, "status", exits=2)).stderr
    served = await unstarted.run("serve")
    assert served.returncode == 2
    assert command in served.stderr


async def test_a_bad_config_exits_2_naming_file_and_key(cli, gateway, events_file):
    unstarted = await gateway(start=False, targets={"a": plain(concurency=2)})
    file = events_file(run_event())
    for command in (["check"], ["status"], ["preview", file], ["send", file]):
        refused = await cli(unstarted, *command, exits=2)
        assert "gateway.yaml" in refused.stderr
        assert "concurency" in refused.stderr


async def test_check_finds_certificates_that_would_stop_the_gateway(cli, gateway, events_file):
    junk = str(events_file("not a certificate"))
    for config in (
        {"server": {"tls": {"cert_file": junk, "key_file": junk}}},
        {"targets": {"a": plain(url=f"https://127.0.0.1:{free_port()}", tls={"ca_file": junk})}},
    ):
        assert junk in (await cli(await gateway(start=False, **config), "check", exits=2)).stderr


async def test_a_probe_tells_faults_apart_and_writes_nothing(cli, gateway, backend):
    well = await backend()
    targets = {"well": well.target(), "astray": well.target(endpoint="/nope"), "down": plain()}
    unstarted = await gateway(start=False, targets=targets)
    [report] = (await cli(unstarted, "check", "--probe", "--json", exits=1)).lines
    stages = {name: target["probe"]["stage"] for name, target in report["targets"].items()}
    assert stages == {"well": "ok", "astray": "path", "down": "connection"}
    assert "failed (connection)" in (await cli(unstarted, "check", "--probe", exits=1)).stdout
    unstarted.write_config(targets={"well": well.target()})
    await cli(unstarted, "check", "--probe")
    assert well.events == []


async def test_preview_shows_what_is_then_delivered(cli, gateway, backend, events_file):
    target = await backend()
    shaped = target.target(
        carry_datasets=True, throttle={"running_seconds": 60}, facets={"drop": ["plan"]}
    )
    running = await gateway(rewrite=REWRITE, targets={"t": shaped})
    job = {"namespace": "orchard", "name": "press_pears", "facets": {"plan": facet(steps=3)}}
    file = events_file(
        {**run_event(number=0, event_type="start"), "job": job, "count": 10**30},
        run_event(number=1, event_type="RUNNING"),
        run_event(number=2, event_type="RUNNING"),
        run_event(number=3, inputs=[], outputs=[], note="jdbc:mysql://db?password=hunter2"),
    )
    previewed = await cli(running, "preview", file, "--json")
    assert target.events == []
    await cli(running, "send", file)
    await running.drained()

    sent = [line for line in previewed.lines if "skipped" not in line]
    assert [line["body"] for line in sent] == target.events
    assert {line["url"] for line in sent} == {target.url + target.path}
    assert ["skipped" in line for line in previewed.lines] == [False, False, True, False]
    assert sent[-1]["body"]["inputs"][0]["name"] == "pg.public.pears"
    shown = (await cli(running, "preview", file)).stdout
    for words in ("Repaired:", "Redacted:", "Edited:", "t: skipped", str(10**30)):
        assert words in shown
    assert "hunter2" not in shown


async def test_explain_names_the_rule_and_the_missing_setting(cli, gateway, events_file):
    unstarted = await gateway(start=False, rewrite=REWRITE, targets={"a": plain(), "b": plain()})
    file = events_file(run_event(outputs=[{"namespace": "mysql://shop:3306", "name": "s.jam"}]))
    [line] = (await cli(unstarted, "preview", file, "--explain", "--json", "-t", "b")).lines
    resolved, unresolved = line["names"]
    assert (resolved["old_name"], resolved["name"]) == ("orchard.public.pears", "pg.public.pears")
    assert "sources" in unresolved["hint"]
    shown = (await cli(unstarted, "preview", file, "--explain")).stdout
    for words in (resolved["old_name"], resolved["name"], resolved["rule"], unresolved["hint"]):
        assert words in shown
    assert "are: a, b" in (await cli(unstarted, "preview", file, "-t", "c", exits=2)).stderr


async def test_preview_goes_past_what_would_be_refused_or_dead(cli, gateway, events_file):
    unstarted = await gateway(
        start=False,
        server={"max_body_bytes": 5000},
        auth={"api_keys": [{"name": name, "key": name * 9} for name in ("dbt", "spark")]},
        targets={
            "small": plain(max_event_bytes=1024),
            "spark": plain(filter={"include": {"key_names": ["spark"]}}),
        },
    )
    file = events_file("{}", run_event(pad="x" * 6000), run_event(pad="x" * 2000))
    previewed = await cli(unstarted, "preview", file, "--json", exits=1)
    assert "line 1: refused with 400" in previewed.stderr
    assert "line 2: refused with 413" in previewed.stderr
    assert [line["dead_letter"] for line in previewed.lines] == [True, False]
    as_spark = await cli(unstarted, "preview", file, "--json", "--key-name", "spark", exits=1)
    assert "body" in as_spark.lines[1]


async def test_the_schema_is_printed_whatever_the_config(cli):
    printed = await cli(None, "config", "schema", "--config", "missing.yaml")
    assert "targets" in json.loads(printed.stdout)["properties"]
