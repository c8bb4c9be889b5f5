import asyncio
import os
import signal

import pytest

from gateway.config.document import ConfigError
from gateway.config.root import Config
from gateway.service.reloading import _keep_fixed_settings
from tests.support.events import run_event
from tests.support.load import Load, assert_in_order
from tests.support.ports import free_port
from tests.support.waiting import until


async def reloaded(process, result="ok", *, hang_up=True, **config):
    """Change the config and wait until the gateway has reacted."""
    before = await process.metric("config_reloads_total", result=result)
    if config:
        process.write_config(**config)
    if hang_up:
        process.process.send_signal(signal.SIGHUP)

    async def has_reacted():
        return await process.metric("config_reloads_total", result=result) > before

    await until(has_reacted)


def keys(*secrets):
    return {"api_keys": [{"name": f"key-{n}", "key": key} for n, key in enumerate(secrets)]}


async def test_twenty_reloads_under_load_refuse_and_lose_nothing(gateway, backend):
    steady, moving, visitor = await backend(), await backend(), await backend()

    def config(turn):
        targets = {
            "steady": steady.target(),
            "moving": moving.target(concurrency=1 + turn % 5, env=f"env-{turn}"),
            **({"visitor": visitor.target()} if turn % 2 == 0 else {}),
        }
        return {"targets": targets, "auth": keys("the-key-that-stays", f"the-key-of-turn-{turn}")}

    process = await gateway(**config(0))
    async with Load(process, jobs=10, key="the-key-that-stays") as load:
        for turn in range(1, 21):
            await reloaded(process, **config(turn))
            await load.more(20)
    await process.drained()
    assert load.failures == []
    for each in (steady, moving):
        assert each.numbers() == {job: list(range(n)) for job, n in load.accepted.items()}
    for numbers in visitor.numbers().values():
        assert numbers == sorted(numbers)
    assert "env-20" in str(moving.events[-1])
    assert (await process.post(run_event(), "the-key-of-turn-19")).status == 401


async def test_a_corrected_url_takes_the_backlog_at_once(gateway, backend):
    target = await backend()
    retry = {"initial_seconds": 3600, "max_seconds": 3600}
    wrong = target.target(url=f"http://127.0.0.1:{free_port()}", retry=retry)
    process = await gateway(targets={"a": wrong})
    await process.accept(*(run_event(number=n) for n in range(3)))
    await until(lambda: process.metric("target_state", state="retrying"))
    await reloaded(process, hang_up=False, targets={"a": target.target(retry=retry)})
    await process.drained()
    assert_in_order(target.numbers(), {"press_pears": 3})


async def test_an_edit_during_start_up_is_not_missed(gateway, backend, tmp_path):
    target, key_file = await backend(), tmp_path / "key"
    os.mkfifo(key_file)
    auth = {"api_keys": [{"name": "a", "key_file": str(key_file)}]}
    process = await gateway(start=False, auth=auth)
    starting = asyncio.create_task(process.start())
    # The pipe opens once the gateway has read its config, and holds it there until it is closed.
    with await asyncio.to_thread(key_file.open, "w") as pipe:
        process.write_config(targets={"a": target.target()})
        pipe.write("the-key-from-a-pipe")
    await starting
    await until(lambda: process.metric("config_reloads_total", result="ok"))
    await process.accept(run_event())
    await until(lambda: target.events)


async def test_a_secret_swapped_the_way_kubernetes_does_is_picked_up(gateway, tmp_path):
    def publish(version):
        (tmp_path / version).mkdir()
        (tmp_path / version / "key").write_text(f"the-key-of-{version}\n")
        (tmp_path / "..data_tmp").symlink_to(version)
        (tmp_path / "..data_tmp").replace(tmp_path / "..data")

    publish("monday")
    (tmp_path / "key").symlink_to("..data/key")
    process = await gateway(auth={"api_keys": [{"name": "a", "key_file": str(tmp_path / "key")}]})
    await process.accept(run_event(), key="the-key-of-monday")
    publish("friday")

    async def new_key_works():
        return (await process.post(run_event(), "the-key-of-friday")).status == 200

    await until(new_key_works)
    assert (await process.post(run_event(), "the-key-of-monday")).status == 401
    assert "the-key-of" not in process.log_file.read_text()


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"concurency": 2}, "concurrency"),
        ({"url": "https://127.0.0.1", "tls": {"ca_file": __file__}}, "targets.a"),
    ],
)
async def test_a_bad_file_leaves_all_of_the_old_config_running(gateway, backend, bad, cause):
    target = await backend()
    process = await gateway(targets={"a": target.target()})
    await reloaded(process, "failed", targets={"a": target.target(**bad)}, auth=keys("x" * 20))
    assert await process.metric("config_last_reload_successful") == 0
    assert any(cause in line.get("error", "") for line in process.logs())
    await process.accept(run_event())
    await until(lambda: target.events)
    await reloaded(process, targets={"a": target.target()})
    assert await process.metric("config_last_reload_successful") == 1


async def test_a_change_that_needs_a_restart_says_so_and_the_rest_applies(gateway, backend):
    target = await backend()
    process = await gateway()
    changes = {"server": {"port": free_port()}, "buffer": {"path": "elsewhere", "max_bytes": 10**7}}
    await reloaded(process, targets={"a": target.target()}, **changes)
    assert await process.metric("config_restart_required") == 1
    assert await process.metric("buffer_max_bytes") == 10**7
    warnings = [line.get("warning") for line in process.logs()]
    assert "a restart is needed to change server.port, buffer.path" in warnings
    await process.accept(run_event())
    await until(lambda: target.events)


def test_keys_are_not_dropped_while_the_old_public_host_stays_in_force():
    running = Config(server={"host": "0.0.0.0"}, auth=keys("x" * 20))
    with pytest.raises(ConfigError, match=r"server\.host.*allow_anonymous"):
        _keep_fixed_settings(running, Config())
