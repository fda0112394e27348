"""`fluxres usage`: sums by day, periods that cut days and jobs, and totals that outlive jobs."""

import csv
import json
import os
import random
import time

import pytest

from benchmarks.usage import ended_jobs, write_store
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager.job import Attempt, Cause, Job
from fluxres.modules.job_manager.usage import Ledger, Totals, day_of
from tests.instance import Instance, error_line, fluxres, wait_for
from tests.modules.job_manager.work import await_all, nodes, rows, submit

HOUR_S, DAY_S = 3600, 86400


def test_a_job_is_charged_to_each_day_that_it_ran_and_counted_on_its_last():
    midnight = day_of(1_800_000_000)[0]
    asked = ev.Submission("", "", 1, duration_s=8 * HOUR_S, slots=2, memory_bytes=500)

    def attempt(start_h, end_h):
        held = ev.Allocation("0", "n0", 1, 2, 1, 2, midnight + start_h * HOUR_S)
        used = ev.Outcome(peak_memory_bytes=250, cpu_s=(end_h - start_h) * HOUR_S)
        return Attempt(held, outcome=used, t_end=midnight + end_h * HOUR_S)

    job = Job(1, asked, 7, 16, midnight - 9 * HOUR_S, attempts=(attempt(-5, -4), attempt(-1, 3)))
    job.t_ready, job.t_end = midnight - 6 * HOUR_S, job.attempts[-1].t_end
    job.exception = Cause(ev.TIMEOUT, "")
    (ledger := Ledger()).on_ended(job)
    last, first = ledger.pending.values()
    assert (first.day, first.timeout, first.core_s, first.gpu_s) == (
        midnight - DAY_S,
        0,
        14400,
        7200,
    )
    assert (last.day, last.timeout, last.core_s, last.wait_s) == (midnight, 1, 6 * HOUR_S, HOUR_S)
    first.add(last)
    ratios = first.cpu_s / first.cpu_asked_s, first.byte_s / first.byte_asked_s
    assert (*ratios, first.run_s / first.run_asked_s) == (0.5, 0.25, 5 / 16)


def test_a_job_pays_for_nodes_only_until_it_gives_them_back():
    run = Attempt(
        ev.Allocation("0-2", "n[0-2]", 3, 12, 3, 3, 100), shrinks=((110, 8, 2), (130, 4, 1))
    )
    job = Job(1, ev.Submission("", "", 1), 7, 16, 0, attempts=(run,))
    for since, until, core_s in [(0, 200, 120 + 160 + 280), (105, 120, 60 + 80), (140, 150, 40)]:
        (totals := Totals()).charge(job, since, until)
        assert (totals.core_s, totals.gpu_s) == (core_s, core_s / 4)


def test_adding_totals_forgets_no_figure():
    figures = dict.fromkeys(Totals.__struct_fields__[4:-1], 3)
    (total := Totals()).add(one := Totals(**figures, pools={"a": 3}))
    assert total == one


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "America/Sao_Paulo", "Asia/Kathmandu"])
def test_days_follow_each_other_through_clock_changes(zone, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        first = 1_500_000_000 + 60 * len(zone)  # No two zones ask about the same minute.
        days = sorted({day_of(first + hour * HOUR_S) for hour in range(0, 365 * 24, 5)})
    time.tzset()
    assert [start for start, _ in days[1:]] == [end for _, end in days[:-1]]


@pytest.fixture(scope="module")
def year(module_instance, tmp_path_factory):
    now, statedir = time.time(), tmp_path_factory.mktemp("state")
    jobs = list(ended_jobs(3000, 4, now))
    write_store(statedir, iter(jobs), now)
    return module_instance("--statedir", statedir), jobs


def test_any_period_agrees_with_the_single_jobs(year):
    (flux, jobs), rng = year, random.Random(1)
    client = flux.client()
    for length_s in (600, HOUR_S, DAY_S, 40 * DAY_S, 400 * DAY_S) * 4:
        since = rng.choice(jobs).t_end - rng.uniform(0, length_s)
        since, by = rng.choice([since, day_of(since)[0]]), rng.choice(["user", "account", "queue"])
        until, expected = since + length_s, {}
        for job in jobs:
            held, asked = job.attempts[0].allocation, job.submission
            hours = max(0, min(job.t_end, until) - max(held.starttime, since)) / HOUR_S
            name = str(job.userid) if by == "user" else getattr(asked, by)
            figures = [since <= job.t_end < until, held.ncores * hours, len(asked.pools) * hours]
            if any(figures):
                expected[name] = list(
                    map(sum, zip(expected.get(name, [0] * 3), figures, strict=True))
                )
        report = client.rpc("job-manager.usage", {"by": by, "since": since, "until": until})
        assert (report["since"], report["until"]) == (since, until)
        assert {
            row["name"]: [row["jobs"], row["core_hours"], row["licence_hours"].get("matlab", 0)]
            for row in report["rows"]
        } == {name: pytest.approx(figures) for name, figures in expected.items()}


def test_the_table_the_csv_and_the_json_agree(year):
    flux, jobs = year
    report = json.loads(flux.cli("usage", "--by", "Queue", "--json").stdout)
    lines = list(csv.DictReader(flux.cli("usage", "--by", "queue", "--csv").stdout.splitlines()))
    titles, *table, total = map(str.split, flux.cli("usage", "--by", "queue").stdout.splitlines())
    assert titles[:6] == ["QUEUE", "JOBS", "FAILED", "CORE-H", "GPU-H", "matlab-H"]
    assert (total[:2], total[-2:], len(table)) == (["total", str(len(jobs))], ["-", "50%"], 3)
    for row, line, cells in zip(report["rows"], lines, table, strict=True):
        assert row["queue"] == line["queue"] == cells[0]
        hours = [float(line["licence_hours.matlab"]), float(cells[5])]
        assert hours == pytest.approx([row["licence_hours"]["matlab"]] * 2, abs=0.05)
    backwards = flux.cli("usage", "--since", "-1d", "--until", "-2d", check=False)
    assert "the period is empty" in error_line(backwards)


def test_totals_outlive_their_jobs_and_a_restart(tmp_path, gate):
    flags = "--statedir", tmp_path, *nodes(), "--conf", "pools.matlab.size=2"
    flags += "--conf", "job-manager.inactive-num-limit=1"

    def usage(flux, *words):
        result = flux.cli("usage", "--json", *words)
        return json.loads(result.stdout)["rows"], result.stderr

    with Instance(*flags) as flux:
        client = flux.client()
        assert usage(flux) == ([], "")
        submit(client, gate.script, cores=3, pools=(("matlab", 2),))
        gate.await_tasks()
        ((running,), _) = usage(flux)
        assert running["jobs"] == 0
        assert running["licence_hours"]["matlab"] == pytest.approx(running["core_hours"] * 2 / 3)
        gate.open()
        submit(client, "exit 1", cc="1-3")
        client.rpc("job-manager.cancel", {"ids": [submit(client, urgency=0)]})
        await_all(client)
        ((before,), _) = usage(flux)
        counts = [before[key] for key in ("userid", "jobs", "completed", "failed", "canceled")]
        assert counts == [os.getuid(), 5, 1, 3, 1] and before["cpu_efficiency"] > 0
        wait_for(lambda: len(rows(client)) == 1)
    fluxres("store", "check", tmp_path)
    with Instance(*flags) as flux:
        assert usage(flux) == ([before], "")
        found, warning = usage(flux, "--since", "-10m")
        assert found == [before] and "--since was moved to" in warning


def test_top_and_the_metrics_get_each_queues_load(instance, gate):
    queues = "--conf", "queues={short={}, long={}}"
    flux = instance(*nodes(memory="8G", gpus="0-1"), *queues)
    client = flux.client()
    submit(client, "exit 1", queue="short")
    await_all(client)
    submit(client, gate.script, cc="1-3", queue="long", cores=2, gpus=1, memory_bytes=2**30)
    gate.await_tasks(2)
    flux.cli("queue", "stop", "short")
    table = [line.split() for line in flux.cli("top", "--once").stdout.splitlines()]
    at = table.index(["QUEUE", "RUNNING", "QUEUED", "CORES", "GPUS", "MEMORY", "STATE"])
    assert table[at + 1 : at + 3] == [["long", *"2142", "2G"], ["short", *"00000", "stopped"]]
    short, long, _ = client.stream("job-manager.watch-queues").next()["queues"]
    assert (short["ended"], long["ended"], sum(long["waits"])) == ({"failed": 1}, {}, 2)
