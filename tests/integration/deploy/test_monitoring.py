"""The alert rules and the dashboard, against promtool and the real gateway's /metrics."""

import json
import re
from functools import partial

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.integration.deploy.chart import CHART, Release, run
from tests.integration.kafka.plain_topics import Topic
from tests.standins.marquez import Marquez
from tests.support.events import ROOT
from tests.support.waiting import until
from tests.verify.support import last_check

ALERTS = CHART / "files/alerts.yaml"
RULES = {rule["alert"]: rule for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]}
PANELS = json.loads((CHART / "files/dashboard.json").read_text())["panels"]
QUERIES = [query for panel in PANELS for query in panel.get("targets", [])]
FROM_PROMETHEUS = {"job", "namespace", "instance"}

SERIES = r"lineage_gateway_\w+"
HEALTHY = {
    "up": "1x300",
    "delivering": "1x300",
    "buffer_writable": "1x300",
    "buffer_lost_events": "0x300",
    "buffer_salvaged_timestamp_seconds": "0x300",
    "buffer_bytes": "95x300",
    "buffer_history_bytes": "20x300",
    "buffer_latest_bytes": "10x300",
    'verify_differences{target="hub",kind="missing_job"}': "0x300",
    'verify_failed{target="hub"}': "0x99 1x99 0x100",
    "buffer_max_bytes": "100x300",
    **{f'backlog_bytes{{target="{name}"}}': "10x300" for name in ("hub", "marquez")},
    **{f'dead_letter_bytes{{target="{name}"}}': "0x300" for name in ("hub", "marquez")},
    'oldest_pending_seconds{target="hub"}': "60x300",
    'target_state{target="hub",state="paused"}': "0x300",
    'events_dropped_total{target="hub"}': "4x300",
    'events_dead_total{target="hub",reason="poison"}': "4x300",
    'events_refused_total{reason="invalid"}': "0x9 1x290",
    'acknowledgement_seconds_bucket{le="0.5"}': "0+100x300",
    'acknowledgement_seconds_bucket{le="5"}': "0+100x300",
    'acknowledgement_seconds_bucket{le="+Inf"}': "0+100x300",
    "config_last_reload_successful": "1x300",
    "config_restart_required": "0x300",
    'receiver_state{receiver="spark",state="ok"}': "1x300",
    'receiver_lag_records{receiver="spark"}': "5x300",
    'receiver_records_lost_total{receiver="spark"}': "4x300",
    'discovery_failures_total{metalake="lake"}': "0x9 1x290",
}
FULL = {"buffer_history_bytes": "15x300"}
LATE = {'oldest_pending_seconds{target="hub"}': "400000x300"}
PAUSED = {'target_state{target="hub",state="paused"}': "1x300"}
# Each situation: how it differs from HEALTHY, and every alert that then fires with its target.
SITUATIONS = {
    "healthy, with a buffer full of history": ({}, []),
    "down": ({"up": "0x300"}, ["Down", "ReplicaDown"]),
    "awaiting a migration": ({"delivering": "0x300"}, ["NotDelivering"]),
    "refusing": ({"buffer_writable": "0x300"}, ["BufferNotWritable"]),
    "damaged": ({"buffer_salvaged_timestamp_seconds": "0x239 14400x60"}, ["BufferDamaged"]),
    "damaged long ago": (
        {"buffer_salvaged_timestamp_seconds": "60x300", "buffer_lost_events": "7x300"},
        [],
    ),
    "filled by a backlog": (
        {**FULL, 'backlog_bytes{target="hub"}': "60x300"},
        ["BufferFilling hub"],
    ),
    "filled by dead letters": (
        {**FULL, 'dead_letter_bytes{target="marquez"}': "50x300"},
        ["BufferFilling marquez"],
    ),
    "filled by two targets that lead in turn": (
        {**FULL, 'backlog_bytes{target="hub"}': "9 11 " * 150},
        ["BufferFilling hub", "BufferFilling marquez"],
    ),
    "behind": ({'oldest_pending_seconds{target="hub"}': "1000x300"}, ["TargetBehind hub"]),
    "paused": (LATE | PAUSED, ["TargetLeftPaused hub"]),
    "dropping": ({'events_dropped_total{target="hub"}': "0x240 1x60"}, ["EventsDropped hub"]),
    "a new dead letter": (
        {'events_dead_total{target="hub",reason="poison"}': "0x220 1x80"},
        ["DeadLetters hub"],
    ),
    "a catalog that has lost jobs": (
        {'verify_differences{target="hub",kind="missing_job"}': "0x200 3x100"},
        ["CatalogDiffers hub"],
    ),
    "no right to read": ({'verify_failed{target="hub"}': "1x300"}, ["CatalogUnreadable hub"]),
    "refusals": ({'events_refused_total{reason="invalid"}': "0+1x300"}, ["EventsRefused"]),
    "slow": ({'acknowledgement_seconds_bucket{le="0.5"}': "0+90x300"}, ["SlowToAcknowledge"]),
    "newly unresolved": (
        {'unresolved_datasets{target="hub"}': "7x200 8x100"},
        ["UnresolvedRising hub"],
    ),
    "as unresolved as before a restart": (
        {'unresolved_datasets{target="hub"}': "7x100 NaN NaN 5x100 7x100"},
        [],
    ),
    "a new job without outputs": (
        {'jobs_without_outputs{writes="table"}': "0x200 1x100"},
        ["JobsWithoutOutputsRising"],
    ),
    "as many jobs without outputs as before a restart": (
        {'jobs_without_outputs{writes="stream"}': "2x100 NaN NaN 1x100 2x100"},
        [],
    ),
    "a bad config": ({"config_last_reload_successful": "0x300"}, ["ReloadFailed"]),
    "a new port": ({"config_restart_required": "1x300"}, ["RestartRequired"]),
    "no brokers": (
        {
            'receiver_state{receiver="spark",state="ok"}': "0x300",
            'receiver_lag_records{receiver="spark"}': "NaN " * 300,
        },
        ["ReceiverNotReading"],
    ),
    "a lagging receiver": (
        {'receiver_lag_records{receiver="spark"}': "2000x300"},
        ["ReceiverBehind"],
    ),
    "deleted unread": (
        {'receiver_records_lost_total{receiver="spark"}': "0x240 3x60"},
        ["ReceiverLostRecords"],
    ),
    "deleted unread, and found before the first scrape": (
        {'receiver_records_lost_total{receiver="spark"}': "_x240 3x60"},
        ["ReceiverLostRecords"],
    ),
    "no filesets": ({'discovery_failures_total{metalake="lake"}': "0+1x300"}, ["DiscoveryFailing"]),
}


# What each replica says of itself, and what all say alike. Only the one that delivers has the rest.
OF_A_REPLICA = ("up", "buffer_writable", "config_", "acknowledgement_", "events_refused")
OF_THE_BUFFER = ("buffer_", "backlog_", "dead_letter", "oldest_pending", "events_dropped", "verify")


def at(instance, series):
    name, _, labels = series.rstrip("}").partition("{")
    return f'{name}{{instance="{instance}",{labels}}}'


def with_a_follower(changes):
    """Adds replica b, which shares the buffer and is itself healthy."""
    state = HEALTHY | changes
    shared = {k: v for k, v in state.items() if k.startswith(OF_THE_BUFFER)}
    own = {k: v for k, v in HEALTHY.items() if k.startswith(OF_A_REPLICA)}
    follower = shared | own | {"delivering": "0x300"}
    return changes | {at("b", series): values for series, values in follower.items()}


def write_rules(path, groups):
    path.write_text(yaml.safe_dump({"groups": groups}))
    return path


def scraped(series):
    name, _, labels = series.rstrip("}").partition("{")
    name = name if name == "up" else f"lineage_gateway_{name}"
    instance = "" if "instance" in labels else 'instance="a",'
    return f'{name}{{job="lineage-gateway",namespace="default",{instance}{labels}}}'


def promtool_test(tmp_path, rule_file, changes, interval="1m", **checks):
    series = [{"series": scraped(k), "values": v.strip()} for k, v in (HEALTHY | changes).items()]
    case = {"interval": interval, "input_series": series, **checks}
    tests = {"rule_files": [str(rule_file)], "evaluation_interval": interval, "tests": [case]}
    (tmp_path / "test.yaml").write_text(yaml.safe_dump(tests))
    run("promtool", "test", "rules", tmp_path / "test.yaml")


@pytest.fixture(scope="module")
def rendered_rules(tmp_path_factory):
    groups = Release("shared").find("PrometheusRule")["spec"]["groups"]
    return write_rules(tmp_path_factory.mktemp("rules") / "rules.yaml", groups)


def firing(minute, *alerts):
    """The check that just these alerts fire then, each once."""
    samples = [
        {
            "labels": f'{{alertname="LineageGateway{name}"{target and f",target={target!r}"}}}',
            "value": 1,
        }
        for name, _, target in (alert.partition(" ") for alert in alerts)
    ]
    expression = 'count by (alertname, target) (ALERTS{alertstate="firing"})'
    return {"expr": expression, "eval_time": f"{minute}m", "exp_samples": samples}


@pytest.mark.parametrize("situation", SITUATIONS)
def test_each_situation_fires_its_alerts_and_no_others(tmp_path, rendered_rules, situation):
    changes, alerts = SITUATIONS[situation]
    promtool_test(tmp_path, rendered_rules, changes, promql_expr_test=[firing(245, *alerts)])


# Only SQLite, which has one replica, is ever rebuilt after damage.
@pytest.mark.parametrize("situation", [name for name in SITUATIONS if "damaged" not in name])
def test_a_second_replica_doubles_no_alert_and_hides_none(tmp_path, rendered_rules, situation):
    changes, alerts = SITUATIONS[situation]
    check = firing(245, *(alert for alert in alerts if alert != "Down"))
    promtool_test(tmp_path, rendered_rules, with_a_follower(changes), promql_expr_test=[check])


def test_a_takeover_fires_nothing_and_forgets_nothing(tmp_path, rendered_rules):
    [paused] = PAUSED
    dead = 'events_dead_total{target="hub",reason="rejected"}'
    changes = with_a_follower(LATE) | {
        "delivering": "1x99 0x200",
        at("b", "delivering"): "0x101 1x198",
        paused: "1x99 stale",
        at("b", paused): "_x102 1x198",
        at("b", dead): "_x102 1x198",
    }
    checks = [firing(101), firing(103, "DeadLetters hub"), firing(245, "TargetLeftPaused hub")]
    promtool_test(tmp_path, rendered_rules, changes, promql_expr_test=checks)


def test_a_key_is_quiet_once_no_replica_past_or_present_has_heard_from_it_for_a_day(
    tmp_path, rendered_rules
):
    early, late = 3600, 20 * 3600
    hourly = {
        ("quiet", "a"): f"0 {early}x29",
        ("quiet since before a restart", "a"): f"0 {early}x3 0x25",
        ("quiet since before a rollout", "gone"): f"0 {early}x3 stale",
        ("quiet since before a rollout", "a"): "_x5 0x25",
        ("moved to another replica", "a"): f"0 {early}x29",
        ("moved to another replica", "b"): f"0x19 {late}x10",
        ("heard before a restart", "a"): f"0 {early}x18 {late} 0x9",
        ("never used", "a"): "0x30",
        ("removed", "a"): f"0 {early}x3 stale",
    }
    changes = {
        f'last_event_timestamp_seconds{{key="{key}",instance="{instance}"}}': values
        for (key, instance), values in hourly.items()
    }
    expression = 'count by (key) (ALERTS{alertname="LineageGatewayKeyQuiet",alertstate="firing"})'
    quiet = [
        {"labels": f'{{key="{key}"}}', "value": 1} for key in dict(hourly.keys()) if "quiet" in key
    ]
    checks = [
        {"expr": expression, "eval_time": "26h", "exp_samples": []},
        {"expr": expression, "eval_time": "30h", "exp_samples": quiet},
    ]
    promtool_test(tmp_path, rendered_rules, changes, "1h", promql_expr_test=checks)


def test_every_alert_has_a_situation():
    fired = {alert.split()[0] for _, alerts in SITUATIONS.values() for alert in alerts}
    fired.add("KeyQuiet")  # takes a day, so it has a test of its own
    assert {f"LineageGateway{name}" for name in fired} == RULES.keys()


def test_the_buffer_alert_says_how_full_and_who_holds_it(tmp_path):
    name = "LineageGatewayBufferFilling"
    labels = {"job": "lineage-gateway", "namespace": "default", "target": "hub"}
    summary = "The buffer of lineage-gateway is 70% full, with events for target hub"
    alert = {
        "exp_labels": labels | {"severity": "critical"},
        "exp_annotations": RULES[name]["annotations"] | {"summary": summary},
    }
    check = {"alertname": name, "eval_time": "10m", "exp_alerts": [alert]}
    promtool_test(tmp_path, ALERTS, SITUATIONS["filled by a backlog"][0], alert_rule_test=[check])


def test_the_chart_scopes_the_rules_to_its_release_and_can_leave_some_out():
    release = Release(
        "shared", fullnameOverride="blue", prometheusRule={"disabledAlerts": ["LineageGatewayDown"]}
    )
    rules = release.find("PrometheusRule", "blue")["spec"]["groups"][0]["rules"]
    [endpoint] = release.find("ServiceMonitor", "blue")["spec"]["endpoints"]
    assert len(rules) == len(RULES) - 1
    assert endpoint["relabelings"][0]["replacement"] == "blue"
    for rule in rules:
        for selector in re.findall(rf"(?:{SERIES}|\bup)(\S*)", rule["expr"]):
            assert selector == '{job="blue",'


def test_the_service_monitor_finds_the_admin_port_once():
    release = Release("shared")
    monitor = release.find("ServiceMonitor")["spec"]
    [service] = [
        each
        for each in release.objects
        if each["kind"] == "Service"
        and monitor["selector"]["matchLabels"].items() <= each["metadata"]["labels"].items()
    ]
    assert service["spec"]["ports"][0]["name"] == monitor["endpoints"][0]["port"]


def test_the_chart_ships_the_dashboard_and_its_queries_parse(tmp_path):
    shipped = Release("shared").find("ConfigMap", "lineage-gateway-dashboard")
    assert json.loads(shipped["data"]["lineage-gateway.json"])["panels"] == PANELS
    rules = [
        {"record": f"panel_{number}", "expr": re.sub(r"\$__\w+", "5m", query["expr"])}
        for number, query in enumerate(QUERIES)
    ]
    path = write_rules(tmp_path / "rules.yaml", [{"name": "dashboard", "rules": rules}])
    run("promtool", "check", "rules", path)


@pytest.mark.parametrize(
    ("title", "number", "labels", "value"),
    [
        ("Replicas taking events", 0, "{}", 2),
        ("Replicas delivering", 0, "{}", 1),
        ("Buffer used", 0, "{}", 0.65),
        ("Backlog", 0, '{target="hub"}', 5),
        ("Not delivered", 2, '{target="hub"}', 1),
        ("Space", 0, '{namespace="default"}', 65),
        ("Space", 1, '{namespace="default"}', 30),
        ("Space by target", 0, '{target="hub"}', 10),
        ("Dead letters", 0, '{target="hub"}', 3),
    ],
)
def test_the_dashboard_counts_what_replicas_share_once(tmp_path, title, number, labels, value):
    query = next(panel for panel in PANELS if panel["title"] == title)["targets"][number]
    expression = query["expr"].replace("$job", "lineage-gateway").replace("$namespace", ".*")
    changes = {
        'backlog_events{target="hub"}': "5x300",
        'backlog_bytes{target="marquez"}': "_",
        'dead_letters{target="hub"}': "3x300",
        'events_dropped_total{target="hub"}': "0+60x300",
    }
    check = {
        "expr": expression.replace("$__rate_interval", "5m"),
        "eval_time": "10m",
        "exp_samples": [{"labels": labels, "value": value}],
    }
    promtool_test(tmp_path, ALERTS, with_a_follower(changes), promql_expr_test=[check])


async def test_every_series_and_label_in_use_exists_from_the_start(
    gateway, backend, broker, postgres
):
    server = await backend()
    rewrite = {"metalake": "lake", "discover": {"url": server.url}}
    receivers = {"spark": Topic(broker).receiver()}
    checked = (await backend(Marquez)).target(verify_hours=24, identifiers="original")
    targets = {"hub": server.target(), "checked": checked}
    labels, families = {}, set()
    for buffer in ({}, postgres.buffer()):
        running = await gateway(
            buffer=buffer, rewrite=rewrite, receivers=receivers, targets=targets
        )
        await until(partial(last_check, running, "checked"), what="a check")
        async with running.session.get(f"{running.admin_url}/metrics") as response:
            text = await response.text()
        run("promtool", "check", "metrics", input=text)
        families |= set(re.findall(rf"# TYPE ({SERIES})", text))
        for family in text_string_to_metric_families(text):
            labels |= {sample.name: set(sample.labels) for sample in family.samples}

    for user in [*RULES.values(), *QUERIES]:
        names = set(re.findall(SERIES, user["expr"]))
        assert names <= labels.keys(), user
        groupings = re.findall(r"(?:by|without|ignoring) \(([^)]*)\)", user["expr"])
        used = set(re.findall(r"\w+", " ".join(groupings)))
        used |= set(re.findall(r"(?:\$labels\.|\{\{)(\w+)", str(user)))
        assert used <= FROM_PROMETHEUS.union(*(labels[name] for name in names)), user

    page = (ROOT / "docs/monitoring.md").read_text()
    documented = set(re.findall(r"`(\w+)[`{]", page))
    ours = {name.removeprefix("lineage_gateway_") for name in families}
    assert not [each for each in ours - documented if not re.search("^process_|_created$", each)]
    assert {name.removeprefix("LineageGateway") for name in RULES} - documented == set()
