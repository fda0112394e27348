"""What `fluxres resource` prints. n0 is excluded, n1 drained, n2 up, n3 down and n4 offline."""

import json
import re

import pytest

from fluxres.model import decode_r
from tests.instance import error_line
from tests.modules.resource.queries import configured, order, reasons, status
from tests.topology.machines import machine


@pytest.fixture(scope="module")
def running(module_instance, tmp_path_factory):
    (xml := tmp_path_factory.mktemp("hwloc") / "node.xml").write_text(machine())
    running = module_instance(
        "--size", 4, *configured("n[0-4]"), "--conf", "resource.exclude=n0", "--hwloc-xml", xml
    )
    running.cli("resource", "drain", "n1", "bad", "fan")
    running.cli("resource", "down", "3", "smoke")
    return running


@pytest.fixture
def show(running):
    return lambda *words: running.cli("resource", *words, rank=2).stdout


def rows(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_info_and_r(show):
    assert show("info") == "4 Nodes, 32 Cores, 0 GPUs\n"
    assert show("info", "-s", "down", "-i", "n[0-2]") == "1 Nodes, 8 Cores, 0 GPUs\n"
    assert json.loads(show("info", "--json", "-s", "up"))["nodelist"] == "n2"
    assert str(decode_r(json.loads(show("R", "-s", "down"))).hosts) == "n[1,3-4]"


def test_list(show):
    assert rows(show("list")) == [
        "STATE NNODES NCORES NGPUS NODELIST",
        "free 1 8 0 n2",
        "allocated 0 0 0",
        "down 3 24 0 n[1,3-4]",
    ]
    assert rows(show("list", "-n", "-i", "1")) == ["down 1 8 0 n1"]
    assert [row["ranks"] for row in json.loads(show("list", "--json"))] == ["2", "", "1,3-4"]


def test_status(show):
    assert rows(show("status", "-n")) == [
        "avail ✔ 1 n2",
        "avail* ✗ 1 n4",
        "exclude ✔ 1 n0",
        "drained ✔ 2 n[1,3]",
    ]
    assert [row["ranks"] for row in json.loads(show("status", "-s", "stopped", "--json"))] == ["3"]


def test_drain_lists_the_drains(show):
    listed = [row.split(" ", 2)[2] for row in rows(show("drain", "-n"))]
    assert listed == ["drained bad fan n1", "stopped smoke n3"]
    assert [row["reason"] for row in json.loads(show("drain", "--json", "-i", "n3"))] == ["smoke"]


def test_eventlog(show):
    entries = [json.loads(line) for line in show("eventlog", "-f", "json").splitlines()]
    assert [row.split()[1] for row in rows(show("eventlog"))] == [e["name"] for e in entries]
    about_n1 = show("eventlog", "-H", "-i", "n1")
    assert re.search(r'^\[.{11}\] drain idset="1" .*reason="bad fan"', about_n1, re.MULTILINE)
    assert "smoke" not in about_n1
    assert rows(show("eventlog", "-T", "offset"))[0].startswith("0.000000 restart")
    assert re.match(r"\S+Z drain", rows(show("eventlog", "-T", "iso", "-w", "drain"))[-1])


def test_the_list_of_drains_takes_a_format(show):
    assert show("drain", "-L", "-no", "sort:-reason {reason},{ranks}") == "smoke,3\nbad fan,1\n"
    assert show("drain", "-o{ranks} {up.ascii}", "-i1") == "RANKS UP\n1 y\n"


def test_eventlog_waits_for_a_matching_context(show):
    lines = show("eventlog", "-w", "drain", "-m", "stop=true", "-m", "nodelist=n3", "-L")
    assert lines.splitlines()[-1].count('\033[34mreason\033[0m=\033[35m"smoke"\033[0m') == 1


def test_a_reason_is_inert_in_every_view_and_exact_in_json(instance):
    running, reason = instance(*configured("n0")), "größer\n\033[2J\x9b\u202e"
    running.cli("resource", "drain", "0", reason)
    for words in ("drain -no {reason}", "status -no long", "eventlog", "eventlog -f json"):
        shown = running.cli("resource", *words.split()).stdout
        assert "größer\\n" in shown and shown.replace("\n", "").isprintable()
    assert reason in [json.loads(line)["context"].get("reason") for line in shown.splitlines()]


def test_queues_come_from_the_instances_config(instance):
    entries = '[{hosts="n[0-1]", cores="0"}, {hosts="n1", properties=["big"]}]'
    queue = 'queues.batch.requires=["big"]'
    running = instance("--simulate", "--conf", f"resource.config={entries}", "--conf", queue)
    listed = running.cli("resource", "list", "-s", "all", "-no", "{nodelist}:{queue}").stdout
    assert listed == "n0:\nn1:batch\n"
    assert running.cli("resource", "status", "-q", "batch", "-no", "{ranks}").stdout == "1\n"


def test_discover(running, show):
    assert decode_r(json.loads(show("discover"))).nnodes == 5
    assert json.loads(show("discover", "-f", "by_rank", "--ranks", "n[1-2]")) == {
        "1-2": {"Core": 8, "GPU": 0, "coreids": "0-7"}
    }
    assert json.loads(show("discover", "--eager", "--json"))["complete"]
    assert show("discover", "-f", "xml", "--ranks", "0").count('type="Core"') == 4
    absent = running.cli("resource", "discover", "-f", "xml", "--ranks", "4", check=False)
    assert absent.returncode == 1 and "rank 4: not known" in absent.stderr


def test_monitor(show):
    assert show("monitor", "-c1").endswith(
        ": up 2 down 0-1,3-4 (offline 4; stopped 3; drained 1,3; excluded 0)\n"
    )
    first = json.loads(show("monitor", "-c1", "--json"))
    since = f"{first['epoch']}:{first['seq']}"
    assert show("monitor", "-c1", "--since", since).endswith("no rank changed\n")


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ("drain n[1-2],x,y,z why", "no host x,y,z"),
        ("drain n1 again", "use --force"),
        ("drain -i n1 n2", "--include filters"),
        ("drain -f -u n1", "not allowed with"),
        ("drain n2 \udcff", "must be UTF-8"),
        ("drain --under rack0", "rack0"),
        ("undrain", "TARGETS is needed"),
        ("undrain n2", "not drained"),
        ("down n0", "excluded"),
        ("drain -q batch n2", "no such queue"),
        ("list -q batch", "no such queue: there are none"),
        ("eventlog -w drain -m stop", "not KEY=VALUE"),
        ("eventlog -i m9", "never had m9"),
        ("eventlog -w never -t 10ms", "timed out after"),
        ("discover --ranks 9", "no rank 9"),
        ("monitor --since 5", "EPOCH:SEQ"),
        ("monitor --batch inf", "3600 or less"),
    ],
)
def test_a_refusal_is_one_line_and_changes_nothing(running, words, text):
    before = status(client := running.client())
    assert text in error_line(running.cli("resource", *words.split(), check=False))
    assert status(client) == before


def test_targets_and_a_reason_need_no_quotes(instance):
    running = instance(*configured("n[0-3]"))
    running.cli("resource", "drain", "n1,", "n2", "runs", "-5", "-hot")
    assert reasons(running.client()) == {"1-2": "runs -5 -hot"}


def test_followers_print_at_once_and_end_with_the_instance(instance):
    running = instance("--size", 2)
    commands = (["monitor"], ["eventlog", "-F"], ["discover", "-F"], ["eventlog", "-w", "never"])
    followers = [running.spawn("resource", *words, rank=1) for words in commands]
    assert all(follower.stdout.readline() for follower in followers)
    order(running.client(), "drain", "1")
    assert any("drained 1" in line for line in followers[0].stdout)
    assert any(" drain " in line for line in followers[1].stdout)
    running.cli("shutdown")
    assert [follower.wait() for follower in followers] == [0, 0, 0, 1]
    assert "shut down before any never event" in followers[-1].stderr.read()
