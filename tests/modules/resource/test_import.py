"""`fluxres resource import`."""

import errno
import json
import time

import pytest

from tests.errors import refused
from tests.instance import error_line
from tests.modules.resource.queries import configured, events, order, reasons, status


def event(timestamp, name, **context):
    return json.dumps({"timestamp": timestamp, "name": name, "context": context})


def drain(timestamp, idset, reason, **more):
    return event(timestamp, "drain", idset=idset, reason=reason, **more)


LOG = [
    event(100.5, "resource-define", method="configuration"),
    drain(200.25, "0-1", "fan", nodelist="n[0-1]", overwrite=0),
    drain(300, "1-2", "psu", nodelist="n[1-2]", overwrite=0),
    event(400, "undrain", idset="0", nodelist="n0"),
]


@pytest.fixture
def start(instance, tmp_path):
    def start(hosts="n[0-3]", *more):
        return instance("--simulate", *configured(hosts), "--statedir", tmp_path / "state", *more)

    return start


@pytest.fixture
def running(start):
    return start()


def take(running, lines, *flags, check=True):
    return running.cli("resource", "import", *flags, "-", input="\n".join(lines), check=check)


def drains(running):
    found = status(running.client())["drain"]
    return {ranks: (drain["timestamp"], drain["reason"]) for ranks, drain in found.items()}


def test_drains_keep_their_times_and_survive_a_restart(start):
    with start() as running:
        assert take(running, LOG).stdout == "imported 3 drain and undrain events\ndrained: n[1-2]\n"
        history = [e for e in events(running.client()) if e["context"].get("imported")]
        assert [event["timestamp"] for event in history] == [200.25, 300, 400]
        assert status(running.client())["up"] == "0,3"
    assert drains(start()) == {"1": (200, "fan"), "2": (300, "psu")}


def test_a_dry_run_says_the_same_and_changes_nothing(running):
    before = events(running.client())
    assert take(running, LOG, "--dry-run").stdout.endswith(" events\ndrained: n[1-2]\n")
    assert events(running.client()) == before


def test_a_bom_crlf_and_blank_lines_make_no_difference(running):
    take(running, ["\ufeff" + LOG[0], "", *(f" {line} \r" for line in LOG[1:]), "\r"])
    assert reasons(running.client()) == {"1": "fan", "2": "psu"}


def test_a_longer_log_adds_only_what_is_new(running):
    take(running, LOG)
    order(running.client(), "undrain", "n2")
    result = take(running, [*LOG, event(500, "undrain", idset="1", nodelist="n1")])
    assert "imported 1 drain and undrain events; 3 were imported before" in result.stdout
    assert reasons(running.client()) == {}


def test_drains_made_here_stand_and_an_excluded_host_keeps_its_drain(start):
    running = start("n[0-3]", "--conf", "resource.exclude=n2")
    order(client := running.client(), "drain", "n0", "ours")
    order(client, "drain", "n3", "too hot", source="health")
    later = event(time.time() + 60, "undrain", idset="0,3", nodelist="n[0,3]")
    assert "kept as drained here: n[0,3]" in take(running, [*LOG, later]).stdout
    assert reasons(client) == {"0": "ours", "1": "fan", "2": "psu", "3": "too hot"}


def test_a_journal_that_has_lost_its_start_needs_the_checkpoint(running):
    def checkpoint(timestamp):
        old = {"timestamp": 5, "nodelist": "n3", "reason": "ancient"}
        return json.dumps({"timestamp": timestamp, "drain_state": {"3": old}})

    journal = [json.dumps({"timestamp": 90, "name": "truncate"}), *LOG]
    for lines in (journal, [*journal, checkpoint(50)]):
        refusal = error_line(take(running, lines, "--skip-damaged", check=False))
        assert "older drains are missing" in refusal and "flux kvs get --raw" in refusal
    assert reasons(running.client()) == {}
    take(running, [*journal, checkpoint(150)])
    assert reasons(running.client()) == {"1": "fan", "2": "psu", "3": "ancient"}


def test_hosts_are_matched_by_name_and_one_that_is_away_is_drained_when_it_comes(start):
    with start("n2,n0") as running:
        assert "drained when they come: n1" in take(running, LOG).stdout
        assert reasons(running.client()) == {"0": "psu"}
    assert drains(start()) == {"1": (200, "fan"), "2": (300, "psu")}


def test_old_forms(running):
    summary = {"1": {"timestamp": 50, "reason": "dimm"}, "3,9": {"timestamp": 60}}
    result = take(
        running,
        [
            drain(10, "0", "forgotten by the next start"),
            event(100, "resource-init", restart=True, drain=summary, online="", exclude=""),
            event(101, "online", idset="0-3"),
            drain(200, "1-2", "no overwrite key, so it replaces"),
        ],
    )
    assert "left out rank 9" in result.stderr
    reason = "no overwrite key, so it replaces"
    assert drains(running) == {"1": (50, reason), "2": (200, reason), "3": (60, "")}


def test_ranks_with_no_nodelist_are_those_of_the_last_restart(running):
    take(running, [event(1, "restart", ranks="0-1", nodelist="n[3,2]"), drain(2, "0", "fan")])
    assert reasons(running.client()) == {"3": "fan"}


def test_a_checkpoint_has_the_drains_that_flux_cut_from_its_log(running):
    old = {"timestamp": 5, "nodelist": "n3", "reason": "ancient"}
    checkpoint = json.dumps({"timestamp": 150, "drain_state": {"3": old}})
    take(running, [*LOG, checkpoint])
    assert drains(running) == {"1": (200, "fan"), "2": (300, "psu"), "3": (5, "ancient")}


@pytest.mark.parametrize(
    "damage",
    [
        LOG[1][:40],
        "\0\0\0",
        '{"name": "drain"}',
        drain(250, "3-1", "backwards"),
        drain(250, "3", "two names", nodelist="a,b"),
        drain(250, "3", "odd", overwrite=7),
        drain(1.7e12, "3", "in milliseconds"),
        event(250, "drain", reason="no idset"),
        event(250, "resource-init", drain=[1]),
    ],
)
def test_a_damaged_line_is_named_and_one_flag_takes_the_rest(running, damage):
    lines = [*LOG[:2], damage, *LOG[2:]]
    refusal = error_line(take(running, lines, check=False))
    assert refusal.startswith("stdin: line 3: ") and refusal.endswith("--skip-damaged")
    assert reasons(running.client()) == {}
    assert "skipped line 3" in take(running, lines, "--skip-damaged").stderr
    assert reasons(running.client()) == {"1": "fan", "2": "psu"}


def test_a_file_with_no_event_is_refused(running):
    assert "no event" in error_line(take(running, [""], check=False))


def test_one_bad_event_in_a_request_imports_none(running):
    good, bad = [1.0, "drain", "0", "", 0], [2.0, "drain", "4", "", 0]
    with refused(errno.EINVAL, r"events\[1\]"):
        running.client().rpc("resource.import", {"nodelist": "n[0-3]", "events": [good, bad]})
    assert reasons(running.client()) == {}
