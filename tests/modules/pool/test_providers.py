import json
import signal
import socket
import subprocess
import sys

import pytest

from fluxres.config.pools import read_pools
from fluxres.config.table import load_config
from fluxres.modules.pool.loans import Loan
from fluxres.modules.pool.provider import call
from tests.instance import wait_for
from tests.modules.job_manager.work import await_all, ended, nodes, row
from tests.modules.pool.leasing import await_counts, pool, submit
from tests.processes import is_alive, numbers
from tests.shared import ROOT

LAB = ROOT / "examples" / "lab"


class Server:
    def __init__(self):
        self.port = 0
        self.start(0)

    def start(self, boards):
        command = [sys.executable, LAB / "server.py", *map(str, [self.port, boards, 600])]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE)
        self.port = int(self.process.stdout.readline().split()[-1])

    def stop(self):
        with self.process:
            assert self.process.poll() is None, "the server ended by itself"
            self.process.kill()

    def ask(self, line="status"):
        with socket.create_connection(("127.0.0.1", self.port)) as link, link.makefile() as file:
            link.sendall(f"{line}\n".encode())
            return json.loads(file.readline())


@pytest.fixture
def server():
    yield (server := Server())
    server.stop()


@pytest.fixture
def lab(instance, server, tmp_path):
    def start(**times):
        keys = {"env.LAB_PORT": server.port, "retry": "0.1s"} | times
        flags = [f'--conf=pools.board.provider.{key}="{value}"' for key, value in keys.items()]
        return instance(*nodes(), "--config", LAB / "lab.toml", "--statedir", tmp_path, *flags)

    return start


def test_twenty_jobs_share_a_set_up_and_the_supply_varies(lab, server, gate):
    client = lab(linger="1h").client()
    first = submit(client, 'test "$FLUXRES_POOL_BOARD" = b0', cc="1-20", board=1)
    await_counts(client, "board", waiting=20)
    assert "0 lent by its provider" in row(client, first)["reason"]
    server.ask("supply 1")
    assert {job["state"] for job in await_all(client)} == {"completed"}
    assert server.ask("supply 3") == {"boards": 3, "taken": ["b0"], "setups": ["b0"]}
    submit(client, gate.script, cc="1-3", board=1)
    gate.await_tasks(3)
    wait_for(lambda: len(next(client.stream("resource.pools"))["pools"]["board"]["items"]) == 3)
    client.rpc("broker.shutdown")
    wait_for(lambda: not server.ask()["taken"])


def test_a_server_that_restarts_or_hangs_loses_only_the_running_job(lab, server, gate):
    client = lab(linger="0", timeout="1s", heartbeat="0.3s").client()
    server.ask("supply 1")
    first = submit(client, gate.script, cc="1-3", board=1)
    gate.await_tasks()
    server.stop()
    server.start(0)
    assert ended(client, first) == ("failed", "lost board:b0: its provider took it back")
    server.process.send_signal(signal.SIGSTOP)
    wait_for(lambda: "acquire timed out after 1s" in row(client, first + 1)["reason"])
    server.process.send_signal(signal.SIGCONT)
    server.ask("supply 1")
    gate.open()
    assert [job["state"] for job in await_all(client)] == ["failed", "completed", "completed"]
    wait_for(lambda: not server.ask()["taken"])


def test_commands_fail_hang_and_are_cut_off_by_a_crash_and_nothing_leaks(instance, tmp_path):
    (config := tmp_path / "c.toml").write_text(f"""
        [pools.rig]
        size = 1
        [pools.rig.provider]
        acquire = '''cd $AT; touch claim.$FLUXRES_CLAIM
          if test -e hang; then sleep 600 & echo $! >pid; wait; fi; echo r1'''
        setup = "cd $AT; test -e good || {{ echo no power on $FLUXRES_ITEM >&2; exit 1; }}"
        release = "rm -f $AT/claim.$FLUXRES_CLAIM"
        env = {{ AT = "{tmp_path}" }}
        retry = "0.1s"
        linger = "0"
    """)
    flags = *nodes(), "--config", config, "--statedir", tmp_path / "state"
    id_ = submit(client := (crashed := instance(*flags)).client(), rig=1)
    error = "setup of r1 exited with status 1: no power on r1"
    wait_for(lambda: pool(client, "rig").get("error") == error)
    (tmp_path / "hang").touch()
    [pid] = wait_for(lambda: numbers(tmp_path / "pid"))
    crashed.kill(0)
    crashed.process.wait()
    wait_for(lambda: not is_alive(pid))
    assert list(tmp_path.glob("claim.*"))
    (tmp_path / "hang").rename(tmp_path / "good")
    assert ended(instance(*flags).client(), id_) == ("completed", "")
    wait_for(lambda: not list(tmp_path.glob("claim.*")))


def test_a_broken_item_is_passed_over_and_tasks_die_before_a_shutdown_returns_theirs(
    instance, tmp_path
):
    (config := tmp_path / "c.toml").write_text(f"""
        [pools.rig]
        size = 2
        [pools.rig.provider]
        acquire = "cd $AT; for r in broken good; do mkdir $r && echo $r && break; done; true"
        setup = "test $FLUXRES_ITEM = good"
        release = "cd $AT; kill -0 $(cat $FLUXRES_ITEM.pid) || rmdir $FLUXRES_ITEM"
        env = {{ AT = "{tmp_path}" }}
    """)
    running = instance("--size", 2, *nodes("n[0-1]"), "--config", config)
    (client := running.client()).rpc("resource.drain", {"targets": "0"})
    submit(client, f"echo $$ >{tmp_path}/$FLUXRES_POOL_RIG.pid; exec sleep 600", rig=1)
    wait_for(lambda: numbers(tmp_path / "good.pid") and not (tmp_path / "broken").exists())
    client.rpc("broker.shutdown")
    assert not (tmp_path / "good").exists()
    assert running.process.wait() == 0 and "failed to stop" not in running.stderr


@pytest.mark.parametrize(
    ("body", "timeout", "failure", "item"),
    [
        ("print('chatter'); return lease.pool + lease.claim", "1m", "", "ab"),
        ("1 / 0", "1m", "p.py:2: ZeroDivisionError: division by zero", ""),
        ("__import__('os').kill(0, 9)", "1m", "killed by signal 9 (Killed)", ""),
        ("while True: pass", "0.1s", "timed out after 100ms", ""),
    ],
)
async def test_a_plugin_has_a_process_of_its_own(tmp_path, body, timeout, failure, item):
    (tmp_path / "p.py").write_text(f"\ufeffdef acquire(lease):\r\n    {body}\r\n")
    table = f'{{size=1, provider={{plugin="{tmp_path}/p.py", timeout="{timeout}"}}}}'
    provider = read_pools(load_config(None, [f"pools.a={table}"]))["a"].provider
    answer = await call(provider, "acquire", "a", Loan("b"))
    assert answer.failure.endswith(failure) and answer.line == item
