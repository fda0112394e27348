"""Replays of logs: reading them, what happens to the machine, the figures, and the command."""

import csv
import gzip
import io
import json

import pytest

from fluxres.model import InputError
from fluxres.sched.loader import load
from fluxres.sched.replay.changes import Timeline
from fluxres.sched.replay.metrics import summarize
from fluxres.sched.replay.priorities import Rules
from fluxres.sched.replay.run import replay
from fluxres.sched.replay.swf import read_swf, swf_lines
from tests.instance import error_line, fluxres
from tests.shared import TRACES, needs_traces

START = 1_700_000_000
HEADER = f"; MaxNodes: 2\n; MaxProcs: 4\n; UnixStartTime: {START}\n; Queue: 1 =long\n"


def row(number, submit, run, asked, limit=-1, *, had=-1, user=1, status=1, queue=-1):
    fields = number, submit, -1, run, had, -1, -1, asked, limit, -1, status, user, 1, -1, queue
    return " ".join(map(str, (*fields, -1, -1, -1))) + "\n"


# Job 2 waits for job 1. Job 3 can be backfilled, and is ended at its limit.
ROWS = (
    row(1, 0, 100, 3, 100, queue=1) + row(2, 10, 50, -1, 60, had=4) + row(3, 20, 99, 1, 30, user=2)
)
LOG = HEADER + ROWS


def read(text):
    return read_swf(io.BytesIO(text if isinstance(text, bytes) else text.encode()))


def run(name, workload, events=(), rules=None):
    timeline = Timeline(workload.machine, workload.start)
    timeline.read(json.dumps({"timestamp": t, "name": n, "context": c}) for t, n, c in events)
    replayed = replay(load(name), workload, timeline, rules=rules)
    return replayed, summarize(replayed, workload, timeline)


def spans(replayed):
    return sorted((r.entry.number, r.t_start, r.t_end, r.result) for r in replayed.records)


def test_the_figures_of_a_small_log():
    replayed, figures = run("easy", read(LOG))
    expected = [(1, 0, 100, "completed"), (2, 100, 150, "completed"), (3, 20, 50, "timeout")]
    assert spans(replayed) == expected
    assert figures == pytest.approx(
        {"jobs": 3, "mean_wait_s": 30, "max_wait_s": 90, "mean_bounded_slowdown": 4.8 / 3}
        | {"utilization": 530 / 600, "p50_wait_s": 0, "p95_wait_s": 90, "p99_wait_s": 90}
        | {"fairness": 2.9**2 / (2 * (1.9**2 + 1)), "makespan_s": 150}
        | dict.fromkeys(["requeued", "killed", "denied", "unstarted", "skipped"], 0)
    )


@pytest.mark.parametrize(
    "data",
    [
        gzip.compress(LOG.encode()),
        "\ufeff" + LOG.replace("\n", "\r\n"),
        LOG.replace(" ", " \t").replace("\n", "  \n\n").rstrip(),
        LOG.lower().replace("\n", " ; a note\n"),
        "# exported\n" + HEADER + "".join(reversed(ROWS.splitlines(keepends=True))),
        b"; Acknowledge: J\xf6rg\n" + LOG.encode(),
    ],
    ids=["gzip", "windows", "spaces", "comments", "unsorted", "latin-1"],
)
def test_an_untidy_log_reads_the_same(data):
    assert read(data) == read(LOG)


def test_a_log_that_is_written_reads_the_same():
    workload = read(LOG)
    assert read("".join(swf_lines(workload, workload.machine))) == workload


def test_rows_that_cannot_be_used_are_counted_and_explained():
    bad = [row(4, 1, 5, -1), row(5, 1, -1, 1), row(6, -1, 5, 1), row(7, 1, 5, 1, status=2)]
    bad += ["8 1 2\n", row(9, 1, "nan", 1), row(10, 1, "x", 1), row(11, 1, 5, 5)]
    workload = read(LOG + "".join(bad))
    workload.keep_what_fits(workload.machine)
    assert workload.entries == read(LOG).entries
    assert [line.removeprefix("left out ") for line in workload.describe_skipped()] == [
        "1 job: no number of processors in field 8 or 5 (first: line 8)",
        "1 job: no run time in field 4 (first: line 9)",
        "1 job: no submit time in field 2 (first: line 10)",
        "1 job: a piece of a job that was swapped out, by field 11 (first: line 11)",
        "3 jobs: the row is not 18 numbers (first: line 12)",
        "1 job: too large for the machine (first: job 11: it needs 5 cores, and there are 4 cores)",
    ]


@pytest.mark.parametrize(
    ("header", "machine"),
    [
        ("; MaxProcs: 3", "rank[0-2]/core0"),
        ("; MaxNodes: 2 (1 1)", "rank[0-1]/core0"),
        ("; MaxNodes: 2\n; MaxProcs: 5", "rank0/core[0-2] rank1/core[0-1]"),
        ("; MaxProcs: -1", "None"),
    ],
)
def test_the_machine_comes_from_the_header(header, machine):
    assert str(read(header).machine) == machine


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (gzip.compress(LOG.encode())[:-20], "gzip data is damaged"),
        (LOG.encode("utf-16"), "line 1 is binary"),
        ("1 " * 9999, "far too long"),
        ("a,b\n" * 20_000, "this is no SWF"),
        ("; MaxProcs: 1,024", "MaxProcs is '1,024'"),
        ("; MaxProcs: 99999999999", "at most 1000000 nodes"),
    ],
    ids=range(6),
)
def test_a_file_that_is_no_log_is_refused(data, text):
    with pytest.raises(InputError, match=text):
        read(data)


N1 = {"idset": "1"}


@pytest.mark.parametrize(
    ("events", "first_ends", "second_starts"),
    [
        ([(5, "drain", N1), (500, "undrain", N1)], 100, 500),
        (
            [(START + 5, "drain", {"nodelist": "n1", "idset": "7"}), (START + 400, "up", N1)],
            100,
            400,
        ),
        ([(5, "offline", N1), (6, "drain", N1), (7, "online", N1), (300, "undrain", N1)], 5, 300),
        ([(5, "down", N1), (6, "undrain", N1), (200, "up", N1)], 100, 200),
        ([(40, "join", {"nodelist": "new[1-2]"})], 100, 40),
        ([(5, "maintenance-add", N1 | {"start": 120, "end": 700})], 100, 700),
        ([(5, "maintenance-add", N1 | {"start": 120, "end": 700, "users": [1]})], 100, 100),
    ],
)
def test_drains_failures_and_growth(events, first_ends, second_starts):
    replayed, figures = run("backfill", read(LOG), events)
    first, second, _ = spans(replayed)
    assert (first[2], second[1], figures["killed"]) == (first_ends, second_starts, first_ends < 100)


def test_a_node_is_absent_until_it_joins_and_counts_only_from_then():
    replayed, figures = run("fcfs", read(LOG), [(1000, "join", {"nodelist": "n1"})])
    assert spans(replayed)[0][1] == 1000
    assert figures["utilization"] == pytest.approx(530 / (2 * 1180 + 2 * 180))


def test_jobs_that_never_start_are_counted():
    _, figures = run("backfill", read(LOG), [(5, "drain", N1)])
    assert (figures["jobs"], figures["unstarted"]) == (2, 1)


def test_under_fair_share_a_heavy_user_does_not_starve_a_light_one():
    heavy = [row(1, 0, 3000, 2, 3600, user=1)] * 200
    light = [row(2, 100 + 20_000 * n, 3000, 2, 3600, user=2) for n in range(1, 12)]
    workload = read("".join([HEADER, *heavy, *light]))

    def longest_light_wait(rules):
        records = run("backfill", workload, rules=rules)[0].records
        assert len(records) == 211
        return max(r.t_start - r.entry.job.t_submit for r in records if r.entry.job.userid == 2)

    assert longest_light_wait(None) > 200_000
    assert longest_light_wait(Rules()) <= 3000  # It starts when the next job ends.


@needs_traces
def test_kth_sp2_gives_the_published_figures_and_the_default_beats_them():
    workload = read((TRACES / "KTH-SP2.swf.gz").read_bytes())
    fcfs, easy, default = (run(name, workload)[1] for name in ("fcfs", "easy", "backfill"))
    assert (fcfs["jobs"], round(fcfs["mean_bounded_slowdown"], 2)) == (28_481, 6814.97)
    assert easy["mean_bounded_slowdown"] == pytest.approx(92.58, rel=0.005)
    assert default["mean_bounded_slowdown"] <= 55
    assert default["max_wait_s"] <= 1.5 * easy["max_wait_s"]


@pytest.fixture
def command(tmp_path):
    (tmp_path / "log.swf").write_text(LOG + row(4, 30, -1, 1))
    return lambda *words, **options: fluxres("sched", "replay", *words, cwd=tmp_path, **options)


def test_the_command_prints_a_row_for_each_scheduler_and_writes_each_job(command, tmp_path):
    result = command("log.swf", "--sched", "easy", "--sched", "fcfs", "--csv", "jobs.csv")
    assert [line.split() for line in result.stdout.splitlines()[2:]] == [
        ["easy", "3", "30s", "1.5m", "1.5m", "1.60", "0.91", "88.3%"],
        ["fcfs", "3", "1.222m", "2.167m", "2.167m", "3.04", "0.82", "73.6%"],
    ]
    assert "left out 1 job: no run time in field 4 (first: line 8)" in result.stderr
    rows = list(csv.DictReader((tmp_path / "jobs.csv").read_text().splitlines()))
    assert [float(row["wait_s"]) for row in rows] == [0, 90, 0, 0, 90, 130]
    assert (rows[0]["queue"], rows[0]["ranks"], rows[2]["result"]) == ("'=long", "0-1", "timeout")


@pytest.mark.parametrize(
    "flags", [("--add-nodes", 2), ("--conf", 'resource.config=[{hosts="big", cores="0-7"}]')]
)
def test_on_a_larger_machine_nobody_waits(command, flags):
    (figures,) = json.loads(command("-", "--json", *flags, input=LOG).stdout)
    assert (figures["scheduler"], figures["jobs"], figures["max_wait_s"]) == ("backfill", 3, 0)


def test_a_plot_has_each_scheduler(command, tmp_path):
    pytest.importorskip("matplotlib")
    command("log.swf", "--sched", "easy", "--sched", "fcfs", "--plot", "both.svg")
    drawing = (tmp_path / "both.svg").read_text()
    assert (drawing.count("easy"), drawing.count("fcfs")) == (2, 2)


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("1 / 0", "at 0 s of the replay: {}:4: ZeroDivisionError"),
        ("while True: pass", "{}:4: TimeoutError: it hung for 1 s"),
        ("self.start(next(iter(self.queue)), self.resources)", "p.py: at 0 s, job 1 was granted"),
    ],
)
def test_a_faulty_plugin_is_named_in_one_line(command, tmp_path, body, text):
    head = "from fluxres.sched import Scheduler\nclass P(Scheduler):\n    def schedule(self):\n"
    (path := tmp_path / "p.py").write_text(f"{head}        {body}\n")
    result = command("-", "--sched", "p.py", "--conf", "sched.timeout=1", input=LOG, check=False)
    assert text.format(path) in error_line(result)


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ((), "name one workload"),
        (("-",), "has no job to replay"),
        (("log.swf", "--csv", "./log.swf"), "is named twice"),
        (("log.swf", "--sched", "easy,depth=2"), "easy: there is no parameter 'depth'"),
        (("log.swf", "--events", "log.swf"), "log.swf: line 1: an event must be one line of JSON"),
    ],
)
def test_a_bad_command_is_refused(command, words, text):
    assert text in error_line(command(*words, check=False))
