import asyncio
import os
import subprocess
import sys

import pytest

from fluxres.model.errors import InputError
from fluxres.process.run import Outcome, run_command

# A child, one in a session of its own, and an orphan with no environment.
FAMILY = """
sleep 600 & echo $! >pids.new
setsid sleep 600 & echo $! >>pids.new
(setsid env -i sleep 600 & echo $! >>pids.new)
trap '' TERM; echo $$ >>pids.new; mv pids.new pids; echo stuck; wait
"""


def shell(script, **options):
    return run_command(["sh", "-c", script], **{"timeout_s": 60} | options)


def living(folder):
    pids = (folder / "pids").read_text().split()
    assert len(pids) == 4
    return [pid for pid in pids if os.path.exists(f"/proc/{pid}")]


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


async def test_input_environment_and_both_outputs():
    script = "cat; echo $WORD >&2; exit 3"
    given = {"stdin": b"in\n", "env": {"WORD": "err"}}
    assert await shell(script, **given) == Outcome(3, b"in\n", b"err\n")
    assert await shell(script, **given, merge_output=True) == Outcome(3, b"in\nerr\n")


async def test_both_ends_of_a_huge_output_are_kept():
    outcome = await shell("printf top; head -c 5000000 /dev/zero; printf end", max_output_bytes=8)
    assert outcome == Outcome(0, b"top\0\0end", b"", truncated=True)


async def test_it_may_signal_its_own_group():
    assert (await shell("kill 0")).ending == "was killed by signal 15 (Terminated)"


async def test_a_child_that_keeps_the_pipe_is_left_alone():
    outcome = await shell("sleep 600 & echo $!")
    os.kill(int(outcome.stdout), 9)
    assert outcome.status == 0


async def test_a_command_that_cannot_start_says_why():
    with pytest.raises(FileNotFoundError, match="cannot run 'no-such-check': No such file"):
        await run_command(["no-such-check"], timeout_s=60)
    for script in ("\0", "\ud800"):
        with pytest.raises(InputError, match="text with no NUL"):
            await shell(script)


async def test_a_time_out_kills_every_descendant(tmp_path):
    timeout_s = 0.2
    while not (outcome := await shell(f"cd {tmp_path}; {FAMILY}", timeout_s=timeout_s)).stdout:
        timeout_s *= 2
    assert (outcome, living(tmp_path)) == (Outcome(None, b"stuck\n"), [])


async def test_cancelling_kills_every_descendant(tmp_path):
    task = asyncio.create_task(shell(f"cd {tmp_path}; {FAMILY}"))
    await until((tmp_path / "pids").exists)
    task.cancel()
    await asyncio.wait([task])
    await until(lambda: not living(tmp_path))


async def test_the_callers_death_kills_every_descendant(tmp_path):
    program = (
        "import asyncio, sys; from fluxres.process.run import run_command; "
        "asyncio.run(run_command(sys.argv[1:], timeout_s=600))"
    )
    with subprocess.Popen([sys.executable, "-c", program, "sh", "-c", FAMILY], cwd=tmp_path) as it:
        await until((tmp_path / "pids").exists)
        it.kill()
    await until(lambda: not living(tmp_path))


async def test_without_a_watchdog_the_command_itself_is_still_bounded():
    given = {"env": {"HOME": None}, "watchdog": False}
    assert await shell("echo $HOME.; exit 3", **given) == Outcome(3, b".\n")
    assert await shell("exec sleep 600", timeout_s=0.1, **given) == Outcome(None)
    assert await shell("exec yes", max_output_bytes=4, **given) == Outcome(
        None, b"y\ny\n", b"", True
    )
