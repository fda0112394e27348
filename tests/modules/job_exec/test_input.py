"""Stdin: from a client, a file or a FIFO, and through a terminal."""

import hashlib
import os

import pytest

from fluxres.messages.exec import Resize, Started
from fluxres.model.idset import IdSet
from fluxres.model.shell_options import Pty
from tests.modules.job_exec.manager import MB

ATTACHED = {"attached": True, "stdin": True}


def test_every_task_gets_each_byte_once_though_pieces_are_repeated(jobs):
    script = "[ $FLUX_TASK_RANK = 2 ] || sha1sum"  # One task reads nothing.
    key, data = jobs.start(script, ranks="2-4", each=2, start=ATTACHED), os.urandom(3 * MB)
    for offset in (0, 0, MB // 2, MB, 0, 2 * MB):
        jobs.feed(key, offset, data[offset : offset + MB])
    with pytest.raises(OSError, match=f"go on from offset {3 * MB}"):
        jobs.feed(key, 4 * MB, b"gap")
    jobs.feed(key, 3 * MB, b"")
    assert jobs.output(key)[0].decode() == f"{hashlib.sha1(data).hexdigest()}  -\n" * 5


def test_a_job_without_stdin_reads_nothing_and_refuses_input(jobs, gate):
    key = jobs.start(f"cat; {gate.script}")
    gate.await_tasks()
    with pytest.raises(OSError, match="takes no input"):
        jobs.feed(key, 0, b"data")


def test_every_task_reads_an_input_file_from_its_start(jobs, tmp_path):
    (tmp_path / "in").write_text("a\nb\n")
    assert jobs.run("wc -l", ranks="0-1", each=2, options={"stdin": "in"}) == ["2"] * 4


def test_an_input_fifo_is_waited_for(jobs, tmp_path):
    os.mkfifo(tmp_path / "in")
    key = jobs.start("cat", options={"stdin": "in"}, start={"attached": True})
    assert jobs.run("echo other") == ["other"]
    (tmp_path / "in").write_text("late")
    assert jobs.output(key) == (b"late", b"")


def test_an_interactive_terminal_takes_keys_and_a_new_size(jobs):
    options = {"pty": Pty(IdSet([0]), interactive=True)}
    key = jobs.start("read line; stty size; cat; echo end", options=options, start=ATTACHED)
    jobs.wait(key, Started)
    jobs.client.call(Resize(key, 50, 132))
    jobs.feed(key, 0, b"go\r")
    jobs.feed(key, 3, b"")
    assert jobs.output(key) == (b"go\r\n50 132\r\nend\r\n", b"")
