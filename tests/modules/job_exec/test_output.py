"""Output: to files, to FIFOs, and to a client that may be slow or away."""

import os
import subprocess
from pathlib import Path

import pytest

from fluxres.messages.exec import Finished, Forget, Moved, Read, Started
from fluxres.model.shell_options import Stream
from fluxres.wire import jobio
from tests.instance import PATIENCE_S
from tests.modules.job_exec.manager import MB

BOTH = "echo out; echo err >&2"


def files(folder):
    return {p.name: p.read_text() for p in folder.iterdir() if not p.name.startswith("gate")}


def test_the_default_file_is_made_at_the_first_byte_and_overwrites_nothing(jobs, tmp_path):
    jobs.wait(jobs.start("true"))
    assert files(tmp_path) == {}
    keys = []
    for word in ("a", "b"):
        keys.append(jobs.start(f"echo {word}", start={"id": 9}))
        jobs.wait(keys[-1])
    assert files(tmp_path) == {"fluxres-9.out": "a\n", "fluxres-9.1.out": "b\n"}
    started = jobs.wait(keys[1], Started)
    assert {started.output, started.error, started.default_path} == {f"{tmp_path}/fluxres-9.1.out"}


def test_a_task_writes_straight_to_dev_null(jobs, tmp_path):
    jobs.wait(
        jobs.start("echo $(readlink /proc/$$/fd/2); echo x >&2", output="o", error="/dev/null")
    )
    assert files(tmp_path) == {"o": "/dev/null\n"}


def test_a_default_name_that_is_taken_meanwhile_is_left_alone(jobs, tmp_path, gate):
    key = jobs.start(f"{gate.script}; echo ours", start={"id": 9})
    Path(jobs.wait(key, Started).default_path).write_text("theirs")
    gate.open()
    jobs.wait(key)
    moved = jobs.wait(key, Moved).default_path
    jobs.wait(jobs.start("echo again", start={"id": 9, "default_path": moved, "attempt": 2}))
    assert files(tmp_path) == {"fluxres-9.out": "theirs", "fluxres-9.1.out": "ours\nagain\n"}


@pytest.mark.parametrize(
    ("details", "expected"),
    [
        ({"output": "o", "error": "e.%j"}, {"o": "out\n", "e.9": "err\n"}),
        ({"error": "e"}, {"o": "old\n", "e": "err\n", "fluxres-9.out": "out\n"}),
        ({"output": "o", "error": "/dev/null", "options": {"append": True}}, {"o": "old\nout\n"}),
        (
            {"options": {"stdout": Stream("o", label=True), "stderr_apart": True}},
            {"o": "0: out\n", "fluxres-9.out": "err\n"},
        ),
        (
            {"output": "%N.%t", "error": "o", "ranks": "1,4"},
            {"n1.0": "out\n", "n4.1": "out\n", "o": "err\nerr\n"},
        ),
    ],
)
def test_streams_go_to_the_files_that_are_named(jobs, tmp_path, details, expected):
    (tmp_path / "o").write_text("old\n")
    assert jobs.outcome(jobs.start(BOTH, start={"id": 9}, **details)) == (0, "", "")
    assert files(tmp_path) == expected


@pytest.mark.parametrize(("attempt", "own"), [(1, "out\n"), (2, "old\nout\n")])
def test_a_later_job_of_one_submit_keeps_only_the_file_it_shares(jobs, tmp_path, attempt, own):
    for name in ("o.1", "all"):
        (tmp_path / name).write_text("old\n")
    start = {"cc": 1, "append": True, "attempt": attempt}
    jobs.wait(jobs.start(BOTH, output="o.{cc}", error="all", start=start))
    assert files(tmp_path) == {"o.1": own, "all": "old\nerr\n"}


@pytest.mark.parametrize(
    ("path", "cause"),
    [("absent/out", "No such file"), ("/dev/full", "No space"), ("link", "No such device")],
)
def test_a_file_that_cannot_be_written_fails_the_job(jobs, tmp_path, path, cause):
    (tmp_path / "link").symlink_to("/dev/stdout")
    _, kind, note = jobs.outcome(jobs.start("echo out; sleep 1000", output=path))
    assert kind == "output" and f"{path}: {cause}" in note


def test_the_lines_of_many_tasks_stay_whole_and_in_order(jobs, tmp_path):
    jobs.wait(jobs.start(["seq", "50000"], ranks="1-4", each=2, output="o", label_io=True))
    lines = [line.split(": ") for line in (tmp_path / "o").read_text().splitlines()]
    for task in range(8):
        assert [int(n) for label, n in lines if label == str(task)] == list(range(1, 50001))


def test_the_bytes_of_one_task_pass_unchanged(jobs, tmp_path):
    (tmp_path / "data").write_bytes(data := os.urandom(9 * MB))
    key = jobs.start("cat data; printf end >&2", ranks="3", start={"attached": True})
    assert jobs.output(key) == (data, b"end")


def test_a_fifo_that_is_read_slowly_stalls_its_job_alone(jobs, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    key = jobs.start(["seq", "200000"], ranks="0-1", output="fifo")
    jobs.wait(key, Started)
    assert jobs.run("echo other") == ["other"]
    with fifo.open("rb") as reader:
        first = reader.read(10)
        assert jobs.run("echo other") == ["other"] and not jobs.find(key, Finished)
        assert sorted(map(int, (first + reader.read()).split())) == sorted([*range(1, 200001)] * 2)
    assert jobs.outcome(key) == (0, "", "")


def written_by(pid):
    lines = Path(f"/proc/{pid}/io").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("wchar"))


@pytest.mark.parametrize("ranks", ["3", "2-3"])
def test_a_slow_reader_slows_the_tasks_and_loses_nothing(jobs, gate, ranks):
    script = f"case $FLUX_URI in *3) {gate.script}; exec head -c {40 * MB} /dev/zero; esac"
    key, taken = jobs.start(script, ranks=ranks, start={"attached": True}), 0
    records = jobs.records(key)
    (task,) = gate.await_tasks()
    gate.open()
    for payload in records:
        taken += sum(len(data) for _, _, data in jobio.unpack_output(payload))
        if taken < 32 * MB:
            assert written_by(task) < taken + 5 * MB
    assert taken == 40 * MB


def test_a_time_limit_holds_though_nobody_reads(jobs):
    key = jobs.start(["yes"], duration_s=0.3, start={"attached": True})
    assert jobs.outcome(key) == (143, "timeout", "its time limit of 300ms ran out")


def test_output_waits_for_a_client_that_is_away_and_resumes_at_its_offset(jobs, shared):
    key = jobs.start(["seq", "1000000"], ranks="4", start={"attached": True})
    records = jobs.records(key)
    payloads = [records.next(PATIENCE_S) for _ in range(2)]
    records.cancel()
    assert jobs.outcome(key) == (0, "", "")
    jobs.send(Forget(key))
    payloads += jobs.records(key, offset=sum(map(len, payloads)))
    output = b"".join(data for payload in payloads for *_, data in jobio.unpack_output(payload))
    assert output == subprocess.check_output(["seq", "1000000"])


def test_a_file_can_be_followed_until_its_job_ends(jobs, gate, tmp_path):
    key = jobs.start(f"{gate.script}; echo one; until [ -e go ]; do sleep .01; done; echo two")
    path = jobs.wait(key, Started).output
    following = jobs.instance.client().call_stream(Read(path, follow=key))
    gate.open()
    assert following.next(PATIENCE_S) == b"one\n"
    (tmp_path / "go").touch()
    assert b"".join(following) == b"two\n"
    assert list(jobs.client.call_stream(Read(path, 2))) == [b"e\ntwo\n"]
    with pytest.raises(OSError, match="not a plain file"):
        list(jobs.client.call_stream(Read("/dev/zero")))
