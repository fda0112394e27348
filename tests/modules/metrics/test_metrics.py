"""Scrapes of real instances, and the example rules."""

import contextlib
import re
import shutil
import socket
import time
import urllib.parse
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from fluxres.config.metrics import Metrics, read_metrics
from fluxres.config.table import load_config
from fluxres.model.errors import InputError
from fluxres.modules.metrics.http import MAX_CONNECTIONS, MAX_HEAD_BYTES
from tests.instance import PATIENCE_S, environment, error_line, fluxres, run, wait_for
from tests.modules.resource.queries import configured, order
from tests.shared import ROOT

RULES = ROOT / "examples/prometheus"
ANY_PORT = "--conf", "metrics.listen=0"
NASTY = 'a "b"\\\n\x1b[31m} 1\nfluxres_nodes 0'

needs_promtool = pytest.mark.skipif(
    not shutil.which("promtool", path=environment()["PATH"]),
    reason="promtool is not on PATH: scripts/get-promtool fetches it",
)


class Scraper:
    def __init__(self, running):
        self.running, self.client = running, running.client()
        (self.url,) = self.client.rpc("metrics.stats-get")["urls"]

    def page(self):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(self.url, timeout=PATIENCE_S) as response:
            return response.read().decode()

    def series(self):
        """By name without the prefix, and then the labels' values in the order of their names."""
        return {
            (s.name.removeprefix("fluxres_"), *(v for _, v in sorted(s.labels.items()))): s.value
            for family in text_string_to_metric_families(self.page())
            for s in family.samples
        }

    def shows(self, wanted):
        wait_for(lambda: wanted.items() <= self.series().items())

    def connect(self):
        url = urllib.parse.urlsplit(self.url)
        return socket.create_connection((url.hostname, url.port), PATIENCE_S)


@pytest.fixture(scope="module")
def full(module_instance):
    """An instance that has every kind of series."""
    more = "metrics.per-node=true", "pools.matlab.size=3", 'health.command=["true"]'
    more += "metrics.group-by=rack", "topology.rack.r0=n[0-1]", "topology.rack.r1=n[2-3]"
    flags = [word for setting in more for word in ("--conf", setting)]
    scraper = Scraper(module_instance("--size", 3, *configured("n[0-3]"), *ANY_PORT, *flags))
    order(scraper.client, "drain", "n1", NASTY)
    window = {"targets": "n2", "start": time.time() + 7200, "end": time.time() + 9000}
    scraper.client.rpc("resource.maintenance-add", window)
    scraper.shows({("nodes_up",): 2})
    return scraper


def test_the_figures_follow_the_instance(full):
    full.running.cli("submit", "--cc=1-2", "-N1", "-n8", "--requires=host:n0", "sleep", "600")
    full.shows(
        {
            ("resources_complete",): 1,
            ("nodes",): 4,
            ("nodes_lost",): 1,
            ("nodes_down", "offline"): 1,
            ("nodes_down", "torpid"): 0,
            ("nodes_drained", "admin"): 1,
            ("cores",): 32,
            ("cores_up",): 16,
            ("maintenance_nodes", "planned"): 1,
            ("jobs", "running"): 1,
            ("jobs", "queued"): 1,
            ("jobs_submitted_total",): 2,
            ("queue_jobs", "", "queued"): 1,
            ("queue_allocated_cores", ""): 8,
            ("queue_jobs_ended_total", "", "failed"): 0,
            ("queue_wait_seconds_bucket", "600.0", ""): 1,
            ("nodes_busy",): 1,
            ("pool_size", "matlab"): 3,
            ("health_capped_nodes",): 0,
            ("node_up", "n0", "0"): 1,
            ("node_up", "n1", "1"): 0,
        }
    )


def test_nodes_are_counted_by_rack(full):
    wanted = {"": (2, 2), "_up": (1, 1), "_drained": (1, 0), "_offline": (0, 1)}
    for suffix, counts in wanted.items():
        full.shows({(f"group_nodes{suffix}", f"r{i}"): n for i, n in enumerate(counts)})


def test_a_reason_stays_one_inert_label(full):
    (key,) = (key for key in full.series() if key[0] == "node_drain_timestamp_seconds")
    assert key[1:] == ("n1", "1", 'a "b"\\\\n\\x1b[31m} 1\\nfluxres_nodes 0', "admin")
    assert all(line.isprintable() for line in full.page().split("\n"))


@needs_promtool
def test_promtool_accepts_the_metrics_and_the_rules(full):
    run("promtool", "check", "metrics", input=full.page())
    run("promtool", "check", "rules", RULES / "alerts.yml")
    run("promtool", "test", "rules", RULES / "alerts-test.yml")


def test_the_rules_and_the_manual_name_the_metrics_that_exist(full):
    served = set(re.findall(r"^# TYPE (\w+)", full.page(), re.M))
    assert set(re.findall(r"fluxres_\w+", (RULES / "alerts.yml").read_text())) <= served
    assert (
        set(re.findall(r"`(fluxres_\w+)", (ROOT / "docs/admin/metrics.md").read_text())) == served
    )


def test_idle_clients_make_way_for_a_scrape(full):
    with contextlib.ExitStack() as stack:
        idle = [stack.enter_context(full.connect()) for _ in range(MAX_CONNECTIONS + 1)]
        idle[-1].sendall(b"GET /met")
        assert idle[0].recv(1) == b""
        assert full.series()["nodes",] == 4


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        (b"HEAD /metrics?x=1 HTTP/1.0\r\n\r\n", b"HTTP/1.1 200"),
        (b"GET / HTTP/1.1\r\n\r\n", b"HTTP/1.1 404"),
        (b"\xff\0\r\n\r\n", b"HTTP/1.1 501"),
        (b"x" * (MAX_HEAD_BYTES + 4), b""),
    ],
    ids=["head", "elsewhere", "garbage", "endless"],
)
def test_other_requests(full, request_, status):
    with full.connect() as connection:
        connection.sendall(request_)
        assert connection.recv(12) == status
    assert full.running.stderr.count("Traceback") == 0


def test_a_port_that_is_taken_fails_the_start(full):
    port = urllib.parse.urlsplit(full.url).port
    line = error_line(fluxres("start", "--conf", f"metrics.listen={port}", "true", check=False))
    assert f"metrics.listen: cannot listen on 127.0.0.1:{port}: Address already in use" in line


def test_many_nodes_with_many_reasons_add_no_series(instance):
    scraper = Scraper(instance("--simulate", *configured("n[0-16383]"), *ANY_PORT))
    order(scraper.client, "drain", "0", "first")
    scraper.shows({("nodes_up",): 16383})
    before = scraper.series()
    for rank in range(1, 21):
        order(scraper.client, "drain", str(rank * 100), f"reason {rank}")
    scraper.shows({("nodes_up",): 16363})
    assert scraper.series().keys() == before.keys()
    assert len(before) < 70


def test_a_scrape_does_not_wait_for_the_probe_that_it_starts(instance):
    running = instance("--size", 2, *ANY_PORT, "--conf", "metrics.per-node=true")
    scraper = Scraper(running)
    scraper.client.rpc("module.remove", {"name": "jobs"})
    first = scraper.series()
    assert first["resources_complete",] == 0
    assert ("jobs", "queued") not in first
    scraper.shows({("resources_complete",): 1, ("nodes_up",): 2})


def test_without_the_key_nothing_listens_or_is_imported():
    env = {"PYTHONPROFILEIMPORTTIME": "1"}
    result = fluxres("start", "fluxres", "module", "stats", "metrics", env=env)
    assert result.stdout == '{"urls": []}\n'
    assert "prometheus" not in result.stderr


@pytest.mark.parametrize(
    ("listen", "wanted"),
    [
        ("9753", Metrics("127.0.0.1", 9753, False)),
        ('" 9753 "', Metrics("127.0.0.1", 9753, False)),
        ("Head.example.org:80", Metrics("Head.example.org", 80, False)),
        ("[::1]:9753", Metrics("::1", 9753, False)),
        ('""', None),
    ],
)
def test_what_listen_means(listen, wanted):
    assert read_metrics(load_config(None, [f"metrics.listen={listen}"])) == wanted


@pytest.mark.parametrize("listen", [":9753", "head", "65536", "-1", "::1:80", "http://h:1", "true"])
def test_what_listen_refuses(listen):
    with pytest.raises(InputError, match=r"metrics\.listen: .*port"):
        read_metrics(load_config(None, [f"metrics.listen={listen}"]))
