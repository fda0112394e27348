"""Health checks in real instances."""

import json
import os
import resource

import pytest

from fluxres.model import IdSet
from fluxres.modules.resource.health.verdicts import FLAPPING
from tests.instance import wait_for
from tests.modules.resource.queries import await_status, configured, events, order, reasons, status
from tests.schemas.test_schemas import validator

# Each rank runs the script that is named after its socket, and counts its runs.
CHECK = "me=$0/${FLUXRES_URI##*-}; echo >>$me.runs; if [ -e $me ]; then . $me; fi"


class Site:
    def __init__(self, instance, folder):
        self.folder, self._instance = folder, instance

    def configure(self, **keys):
        table = {"command": ["sh", "-c", CHECK, str(self.folder)], "period": "0.1s"} | keys
        lines = [f"{key.replace('_', '-')} = {json.dumps(value)}\n" for key, value in table.items()]
        (self.folder / "site.toml").write_text("".join(["[health]\n", *lines]))

    def start(self, *flags, size=2, config=None, **keys):
        self.configure(**keys)
        flags += ("--config", config or self.folder / "site.toml", *configured(f"n[0-{size - 1}]"))
        self.running = self._instance("--size", size, *flags)
        self.client = self.running.client()
        return self.client

    def script(self, rank, text):
        (self.folder / "new").write_text(text)
        (self.folder / "new").rename(self.folder / str(rank))

    def gate(self, rank, then=""):
        """The rank's check waits until the returned function is called."""
        gate = self.folder / f"{rank}.open"
        self.script(rank, f"until [ -e {gate} ]; do sleep 0.02; done; {then}")
        return gate.touch

    def runs(self, rank):
        path = self.folder / f"{rank}.runs"
        return path.stat().st_size if path.exists() else 0

    def await_verdict(self, rank):
        """Of a check that starts after this call."""
        enough = self.runs(rank) + 2
        wait_for(lambda: self.runs(rank) >= enough)

    def story(self, rank):
        found = [e for e in events(self.client) if "idset" in e["context"]]
        return [e["name"] for e in found if rank in IdSet.parse(e["context"]["idset"])]


@pytest.fixture
def site(instance, tmp_path):
    return Site(instance, tmp_path)


def test_a_node_is_pending_then_drained_then_up_and_an_admins_drain_stays(site):
    text = "=cmd()\n\x1b[2Jé"
    release = site.gate(1, f"printf '{text}\\n' >&2; exit 1")
    client = site.start()
    await_status(client, up="0", pending="1")
    release()
    await_status(client, pending="")
    assert reasons(client) == {"1": text}
    assert "up" not in site.story(1)
    for command in ("drain", "health"):
        assert "=cmd()\\n\\x1b[2Jé" in site.running.cli("resource", command).stdout

    order(client, "drain", "0-1", "new fan")
    site.script(1, "")
    wait_for(lambda: "undrain" in site.story(1))
    site.await_verdict(0)
    assert (reasons(client), status(client)["up"]) == ({"0-1": "new fan"}, "")


def test_a_check_may_use_its_own_broker(site):
    site.script(1, 'fluxres resource drain -f "$(fluxres getattr rank)" "$FLUX_URI"')
    client = site.start(period="1h")
    await_status(client, online="0-1", pending="")
    assert reasons(client) == {"1": site.running.uri_of(1)}


def test_a_check_that_hangs_is_killed_with_its_children(site):
    pids = site.folder / "pids"
    site.script(0, f"setsid sleep 600 & echo $$ $! >>{pids}; trap '' TERM; wait")
    client = site.start(size=1, timeout="0.3s")
    wait_for(lambda: reasons(client) == {"0": "health check timed out after 300ms"})
    first = wait_for(lambda: pids.exists() and pids.read_text().split()[:2])
    wait_for(lambda: not any(os.path.exists(f"/proc/{pid}") for pid in first))


def test_nodes_that_have_never_passed_get_no_job_whatever_the_cap(site):
    client = site.start(size=3, command=["/no/nhc"])
    await_status(client, online="0-2", pending="")
    [reason] = set(reasons(client).values())
    assert reason.startswith("health check: cannot run '/no/nhc': No such file")
    assert "up" not in {event["name"] for event in events(client)}
    health = client.rpc("resource.health")
    assert (health["never_passed"], health["drained"], health["capped"]) == ("0-2", "0-2", "")
    assert "never passed      3 n[0-2]" in site.running.cli("resource", "health").stdout
    assert "cap" not in site.running.cli("resource", "status").stderr


def test_nhc_without_its_config_has_not_passed(site):
    (program := site.folder / "nhc").write_text("#!/bin/sh\n")
    program.chmod(0o755)
    client = site.start(size=1, command=[str(program), "-c", "/no/nhc.conf"])
    expected = "health check: NHC checked nothing, since '/no/nhc.conf' is missing"
    wait_for(lambda: reasons(client) == {"0": expected})


def test_a_check_that_breaks_reaches_the_cap_and_says_so(site):
    await_status(client := site.start(size=3), up="0-2")
    site.configure(command=["/no/nhc"])
    client.rpc("config.reload")
    wait_for(lambda: client.rpc("resource.health")["failing"] == "0-2")
    [rank] = reasons(client)
    assert status(client)["up"] == str(IdSet.below(3) - IdSet.parse(rank))
    health = json.loads(site.running.cli("resource", "health", "--json", rank=2).stdout)
    validator("rpc.json#/$defs/resource.health:response").validate(health)
    assert (health["capped"], health["failing"]) == (status(client)["up"], "0-2")
    assert "raise health.max-drained" in site.running.cli("resource", "health").stdout
    assert site.running.cli("dmesg").stdout.count("has reached its cap of 1") == 1
    assert "health cap reached" in site.running.cli("resource", "status").stderr
    assert "health cap reached" in site.running.cli("top").stdout
    [event] = [event for event in events(client) if event["name"] == "health-cap"]
    validator("event.json").validate(event)


def test_a_failure_that_cannot_be_stored_is_shown_and_drains_later(site):
    await_status(client := site.start(), up="0-1")
    resource.prlimit(site.running.pid(0), resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
    site.script(1, "echo bad; exit 1")
    wait_for(lambda: client.rpc("resource.health")["failing"] == "1")
    assert not reasons(client)
    resource.prlimit(site.running.pid(0), resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    wait_for(lambda: reasons(client) == {"1": "bad"})


def test_a_node_comes_back_from_maintenance_through_its_check(site):
    client = site.start()
    await_status(client, up="0-1")
    order(client, "down", "1", "firmware", source="maintenance")
    release = site.gate(1)
    site.await_verdict(0)
    runs = site.runs(1)
    site.await_verdict(0)
    assert site.runs(1) == runs
    order(client, "undrain", "1", source="maintenance")
    wait_for(lambda: site.runs(1) > runs)
    assert (status(client)["up"], status(client)["pending"]) == ("0", "1")
    release()
    await_status(client, up="0-1")
    assert site.story(1)[-6:] == ["drain", "down", "pending", "undrain", "checked", "up"]


def test_the_latch_outlives_a_restart(site):
    site.script(0, "if rm $me.bad 2>&-; then exit 0; fi; touch $me.bad; echo link down; exit 1")
    flags = "--statedir", site.folder / "state"
    client = site.start(*flags, size=1)
    wait_for(lambda: reasons(client) == {"0": FLAPPING + "link down"})
    site.running.stop()
    site.script(0, "")
    client = site.start(*flags, size=1)
    site.await_verdict(0)
    assert client.rpc("resource.health")["flapping"] == "0"
    order(client, "undrain", "0", held=True)
    await_status(client, up="0")


def test_the_flap_count_outlives_a_crash(site):
    flags = "--statedir", site.folder / "state"
    client = site.start(*flags, size=1, max_flaps=1)
    site.script(0, "echo link down; exit 1")
    wait_for(lambda: reasons(client))
    site.script(0, "")
    await_status(client, up="0")
    site.running.kill(0)
    site.running.process.wait()
    site.script(0, "echo link down; exit 1")
    client = site.start(*flags, size=1, max_flaps=1)
    wait_for(lambda: reasons(client) == {"0": FLAPPING + "link down"})


def test_the_conventions_of_nhc(site):
    """It wants to lead its group, and its watchdog signals that group from another, and stays."""
    script = """
        kill -s 0 -- -$$ || exit 0
        exec 3>&1- 4>&2- >/dev/null 2>&1
        trap 'echo "ERROR:  Script timed out" >&3; exit 142' ALRM
        sleep 600 & set -m
        (kill -s ALRM -- -$$; exec sleep 600) &
        wait
    """
    client = site.start(size=1, command=["bash", "-c", script], period="1h")
    wait_for(lambda: reasons(client) == {"0": "ERROR:  Script timed out"})


def test_a_simulated_instance_runs_no_check(site):
    client = site.start("--simulate", size=1, command=["false"])
    await_status(client, up="0")
    assert client.rpc("resource.health")["check"] is None
    assert "a simulated instance runs no health checks" in site.running.cli("dmesg").stdout


def test_a_reload_adds_changes_and_removes_the_check(site, instance):
    (config := site.folder / "site.toml").write_text("")
    site.running = instance("--size", 2, "--config", config, *configured("n[0-1]"))
    client = site.client = site.running.client()
    await_status(client, up="0-1")

    site.script(1, "echo bad; exit 1")
    site.configure(period="1h")
    client.rpc("config.reload")
    wait_for(lambda: reasons(client) == {"1": "bad"})

    site.configure(period="never")
    with pytest.raises(OSError, match=r"health\.period: bad duration"):
        client.rpc("config.reload")
    site.configure(period="1h", command=["sh", "-c", "echo worse; exit 1"])
    client.rpc("config.reload")
    wait_for(lambda: reasons(client) == {"1": "worse"})

    config.write_text("")
    client.rpc("config.reload")
    wait_for(lambda: "fluxres resource undrain --overrule 1" in site.running.cli("dmesg").stdout)
    assert (reasons(client), site.story(0)) == ({"1": "worse"}, ["online", "up"])


def test_a_node_that_is_included_again_comes_through_its_check(site):
    (folder := site.folder / "conf").mkdir()
    (folder / "site.toml").symlink_to(site.folder / "site.toml")
    (folder / "exclude.toml").write_text('resource.exclude = "0"')
    client = site.start(config=folder)
    await_status(client, up="1", pending="")
    site.await_verdict(1)
    assert site.runs(0) == 0
    site.script(0, "exit 1")
    (folder / "exclude.toml").unlink()
    client.rpc("config.reload")
    wait_for(lambda: reasons(client))
    assert "up" not in site.story(0)
