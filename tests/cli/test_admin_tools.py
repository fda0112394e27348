"""`exec`, `proxy`, `uptime`, `dmesg`, `overlay` and `module list`: ours, and stock Flux's."""

import errno
import json
import os
import random
import re
import signal
import subprocess
import sys

import psutil
import pytest

from fluxres import __version__
from fluxres.messages import rexec
from tests.errors import refused
from tests.instance import PATIENCE_S, environment, error_line, fluxres, run, wait_for
from tests.shared import needs_flux

TREE = ("--size", 4, "--fanout", 2, "--hosts", "n[0-3]")
both = pytest.mark.parametrize("tool", ["fluxres", pytest.param("flux", marks=needs_flux)])


@pytest.fixture(scope="module")
def tree(module_instance):
    return module_instance(*TREE)


@pytest.fixture
def cli(tree, tool):
    return tree.cli if tool == "fluxres" else tree.flux


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@both
def test_exec_runs_on_the_chosen_ranks_with_their_own_broker(tree, cli, tmp_path):
    script = "read word; echo $word $FLUXRES_URI; pwd >&2"
    result = cli("exec", "-lr1-3", "-x2", f"--dir={tmp_path}", "sh", "-c", script, input="hi\n")
    assert sorted(result.stdout.splitlines()) == [f"{r}: hi {tree.uri_of(r)}" for r in (1, 3)]
    assert sorted(result.stderr.splitlines()) == [f"{r}: {tmp_path}" for r in (1, 3)]


@both
@pytest.mark.parametrize(
    ("words", "status"),
    [
        (["sh", "-c", "exit ${FLUX_URI##*-}"], 3),
        (["sh", "-c", "kill -9 $$"], 137),
        (["nosuch"], 127),
        (["/etc/passwd"], 126),
    ],
)
def test_exec_exits_with_the_highest_status(cli, words, status):
    result = cli("exec", "-r0,3", *words, check=False)
    assert result.returncode == status and "3" in result.stderr


@both
def test_exec_passes_more_bytes_than_its_buffers_hold(tree, tool):
    data = random.Random(1).randbytes(3 * 2**19)
    options = {"env": environment(**tree.env()), "timeout": PATIENCE_S, "capture_output": True}
    stdout = subprocess.run([tool, "exec", "-r1", "cksum"], input=data, **options).stdout
    assert stdout == subprocess.run("cksum", input=data, **options).stdout
    if tool == "fluxres":  # Flux's command cuts its output at a NUL.
        assert subprocess.run([tool, "exec", "-r1", "cat"], input=data, **options).stdout == data


@both
def test_a_background_command_logs_its_output_and_keeps_its_status(tree, cli, tool):
    script = f"echo from {tool}; exit 5"
    started = cli("exec", "-r2", "--bg", "--waitable", "--label=a", "sh", "-c", script).stdout
    pid = int(started.removeprefix("2: "))
    wait_for(lambda: f"sh[{pid}]: from {tool}" in cli("dmesg", rank=2).stdout)
    assert "label" in cli("exec", "-r2", "--bg", "--label=a", "true", check=False).stderr
    listed = tree.client().call(rexec.List(), rank=2).procs
    assert [(one.pid, one.cmd, one.label) for one in listed] == [(pid, "sh", "a")]
    assert cli("exec", "-r2", "--attach", "a", check=False).returncode == 5
    assert cli("exec", "-r2", "--attach", "a", check=False).returncode == 127
    with refused(errno.ESRCH, "runs no command"):
        tree.client().call(rexec.Wait(pid), rank=2)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_nothing_outlives_exec(tree, number, status):
    daemon = "setsid" if number == signal.SIGKILL else ""
    child = tree.spawn("exec", "-r3", "sh", "-c", f"{daemon} sleep 600 & echo $!; wait")
    pid = int(child.stdout.readline())
    child.send_signal(number)
    assert child.wait(PATIENCE_S) == status
    wait_for(lambda: has_ended(pid))


def test_where_there_are_guests_rank_0_runs_only_its_own_clients_commands(instance):
    running = instance("--size", 2, "--conf", "access.allow-guest-user=true")
    assert running.cli("exec", "echo", "hi").stdout == "hi\nhi\n"
    result = running.cli("exec", "echo", "hi", rank=1, check=False)
    assert (result.stdout, result.returncode) == ("hi\n", 126) and "--exclude 0" in result.stderr


def test_exec_numbers_a_jobs_nodes_from_0(tree):
    job = tree.cli("submit", "-N2", "--requires=host:n[2-3]", "sleep", "600").stdout.strip()
    words = ("exec", "-j", job, "-r1", "fluxres", "getattr", "rank")
    assert wait_for(lambda: tree.cli(*words, check=False).stdout) == "3\n"
    tree.cli("cancel", job)


@pytest.mark.parametrize(
    ("words", "text"),
    [
        (["exec"], "name a command"),
        (["exec", "-r9", "true"], "no rank 9"),
        (["exec", "-r1", "-x1", "true"], "no rank is left"),
        (["exec", "--waitable", "true"], "add --bg"),
        (["exec", "--attach", "12"], "--rank"),
        (["exec", ""], "name a program"),
        (["exec", "-j99", "true"], "job 99"),
        (["proxy"], "name an instance"),
        (["proxy", "http://n0"], "local://PATH"),
        (["proxy", "ssh://n0"], "ssh://HOST/PATH"),
        (["dmesg", "-d"], "--human"),
        (["overlay", "status", "-w", "partial", "-t", "10ms"], "not partial within"),
    ],
)
def test_a_mistake_gets_one_line(tree, words, text):
    assert text in error_line(tree.cli(*words, check=False))


@both
def test_proxy_gives_its_command_the_instance(tree, tool):
    # Behind Flux's proxy, these clients share one connection and use the same matchtags.
    script = f"for w in a b c; do (echo $w | {tool} exec -r1 sh -c 'cat') & done; wait; exit 4"
    result = run(tool, "proxy", tree.uri, script, check=False, env={"SHELL": "/bin/sh"})
    assert (sorted(result.stdout.split()), result.returncode) == (["a", "b", "c"], 4)


@needs_flux
def test_a_client_that_leaves_a_proxy_ends_its_requests(tree, tmp_path):
    script = f"""
        flux exec -n -r1 sh -c 'echo $$ >{tmp_path}/new; mv {tmp_path}/new {tmp_path}/pid; exec sleep 600' &
        until test -e {tmp_path}/pid; do sleep 0.05; done
        kill -9 $!
        while test -e /proc/$(cat {tmp_path}/pid); do sleep 0.05; done
        flux getattr size"""  # noqa: E501
    assert run("flux", "proxy", tree.uri, script, env={"SHELL": "/bin/sh"}).stdout == "4\n"


FORWARDER = """#!{python}
import asyncio, socket, sys
here, there = sys.argv[sys.argv.index("-L") + 1].split(":")

async def copy(reader, writer):
    while data := await reader.read(4096):
        writer.write(data)
    writer.close()

async def accept(reader, writer):
    back, onward = await asyncio.open_unix_connection(there)
    await asyncio.gather(copy(reader, onward), copy(back, writer))

async def main():
    (listener := socket.socket(socket.AF_UNIX)).bind(here)
    await asyncio.sleep(1)  # A slow machine: the file is there, but nobody listens yet.
    await (await asyncio.start_unix_server(accept, sock=listener)).serve_forever()

asyncio.run(main())
"""


def test_proxy_goes_through_a_forwarded_socket_and_removes_it(tree, tmp_path):
    (ssh := tmp_path / "ssh").write_text(FORWARDER.format(python=sys.executable))
    ssh.chmod(0o755)
    uri, script = (
        tree.uri_of(2).replace("local://", "ssh://n2"),
        "fluxres getattr rank; echo $FLUX_URI",
    )
    rank, inner = fluxres("proxy", uri, script, env={"FLUX_SSH": str(ssh)}).stdout.split()
    assert rank == "2" and not os.path.exists(inner.removeprefix("local://"))


def test_proxy_says_when_ssh_fails():
    result = fluxres("proxy", "ssh://n0/run/local", "true", env={"FLUX_SSH": "false"}, check=False)
    assert "ssh cannot reach 'n0'" in error_line(result)


@both
def test_dmesg_shows_and_clears(tree, cli):
    tree.cli("module", "reload", "rexec", rank=1)
    assert re.search(r"Z module.info\[1\]: loaded rexec\n", cli("dmesg", rank=1).stdout)
    lines = cli("dmesg", "-c", "-H", rank=1).stdout.splitlines()
    assert re.match(r"\[\w{3}\d\d \d\d:\d\d\] ", lines[0]) and lines[-1].endswith("loaded rexec")
    assert cli("dmesg", rank=1).stdout == ""


@needs_flux
def test_flux_logger_keeps_its_level(tree):
    tree.flux("logger", "--severity=err", "--appname=site", "fan", "failed", rank=3)
    assert "site.err[3]: fan failed\n" in tree.flux("dmesg", rank=3).stdout
    assert "site.error[3]: fan failed\n" in tree.cli("dmesg", rank=3).stdout


@both
def test_module_list_has_the_services(cli):
    assert re.search(
        r"^resource .*fluxres.modules.resource", cli("module", "list", "-l").stdout, re.M
    )


def test_overlay_versions(tree):
    assert tree.cli("overlay", "versions", "-n").stdout == f"{__version__} 0-3 n[0-3]\n"
    assert tree.cli("getattr", "fluxres.version").stdout == f"{__version__}\n"


@both
def test_the_tools_tell_of_a_rank_that_stops_and_of_one_that_dies(instance, tool):
    running = instance(*TREE)
    cli = running.cli if tool == "fluxres" else running.flux
    hung_up = running.spawn("proxy", running.uri_of(3), "echo ready; exec sleep 600")
    assert hung_up.stdout.readline() == "ready\n"
    assert cli("overlay", "status", "--summary").stdout == "full\n"
    running.client().rpc("broker.leave", rank=2)
    assert cli("overlay", "status", "--summary", "-wpartial", "-t1m").stdout == "partial\n"
    running.kill(3)
    down = cli("overlay", "status", "--down", "-wdegraded", "-t1m", "--no-pretty").stdout
    stock = "0 n0: degraded\n2 n2: offline\n3 n3: lost link closed\n"
    assert down == (stock if tool == "flux" else "2-3 n[2-3]: offline\n")
    assert cli("exec", "true", check=False).returncode == 68
    assert hung_up.wait(PATIENCE_S) == 128 + signal.SIGHUP
    running.cli("resource", "drain", "1")
    pattern = r" [\d:]{8} run [\d.]+m?s?,  owner \S+,  depth 0,  size 4,  1 drained,  2 offline\n"
    assert re.fullmatch(pattern, cli("uptime", rank=1).stdout)
    assert json.loads(running.cli("uptime", "--json").stdout)["submit_disabled"] is False
