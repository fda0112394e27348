import subprocess
import sys

import pytest

from tests.instance import environment, run, wait_for
from tests.shared import ROOT

MAIN = [sys.executable, "-m", "fluxres.sched.main"]
HEAD = "from fluxres.sched import Scheduler\n"
GOOD = "class {}(Scheduler):\n    def schedule(self): pass\n"


def load(spec, **options):
    """With no instance to reach, the process ends after its one line."""
    result = run(*MAIN, spec, 1, check=False, **options)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert result.stdout.count("\n") == 1
    return result.stdout.rstrip()


@pytest.fixture
def spawn():
    children = []

    def spawn(started, *command, stdin=subprocess.DEVNULL):
        pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        children.append(subprocess.Popen(command, env=environment(**started.env()), **pipes))
        return children[-1]

    yield spawn
    for child in children:
        with child:
            child.kill()


@pytest.mark.parametrize(
    ("source", "suffix", "line"),
    [
        (GOOD.format("A"), "", "ok"),
        (GOOD.format("A") + GOOD.format("B"), ":B", "ok"),
        ("from fluxres.sched.fcfs import Fcfs\nclass A(Fcfs): pass", "", "ok"),
        ("def (", "", "p.py:2: SyntaxError: invalid syntax: mend"),
        ("import absent", "", "p.py:2: ModuleNotFoundError: No module named 'absent'"),
        ("raise SystemExit('a\\nb')", "", "p.py:2: SystemExit: a\\nb"),
        (GOOD.format("A") + "    def __init__(self): 1 / 0", "", "p.py:4: ZeroDivisionError"),
        ("", "", "p.py defines no subclass"),
        (GOOD.format("A") + GOOD.format("B"), "", "p.py defines several schedulers (A, B)"),
        (GOOD.format("A"), ":B", "p.py has no class B: pick one of A"),
        ("class A(Scheduler): pass", "", "p.py: A starts no jobs"),
        (GOOD.format("A").replace("def", "async def"), "", "p.py:3: schedule() would never run"),
        (GOOD.format("A").replace("self", "self, jobs"), "", "p.py:3: schedule() has the wrong"),
        (GOOD.format("A") + "    def on_ended(self, job): ...", "", "p.py:4: on_ended() has the"),
        (GOOD.format("A") + "    async def on_up(self, r): ...", "", "p.py:4: on_up() would never"),
        (GOOD.format("A") + "    def on_down(self, *_): ...", "", "ok"),
    ],
)
def test_loading_a_file(tmp_path, source, suffix, line):
    (tmp_path / "p.py").write_text(HEAD + source)
    assert load(f"p.py{suffix}", cwd=tmp_path).startswith(line)


def test_loading_by_name(tmp_path):
    (tmp_path / "site_plugin.py").write_text(HEAD + GOOD.format("A"))
    (info := tmp_path / "site_plugin-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: site_plugin\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[fluxres.schedulers]\nours = site_plugin:A\n")
    assert load("FCFS") == load("ours", cwd=tmp_path) == "ok"
    assert "pick one of backfill, conservative, easy, fcfs, ours, topo" in load(
        "theirs", cwd=tmp_path
    )
    assert load("absent.py").startswith("absent.py: No such file")


def test_a_shipped_scheduler_imports_nothing_slow():
    code = "import sys, fluxres.sched.main as m; m.load('topo'); print(*sys.modules)"
    modules = set(run(sys.executable, "-c", code).stdout.split())
    assert not modules & {"importlib.metadata", "networkx", "fluxres.model.graph", "zmq"}


@pytest.mark.parametrize("name", ["fcfs", "topo", ROOT / "examples" / "shortest.py"])
def test_a_scheduler_runs_jobs_and_ends_quietly_with_the_instance(instance, spawn, name):
    started = instance("--sched", "none")
    child = spawn(started, *MAIN, name, "1")
    assert started.cli("run", "echo", "hello").stdout == "hello\n"
    started.stop()
    assert (*child.communicate(), child.returncode) == ("ok\n", "", 0)


def test_an_error_in_a_hook_names_the_plugins_line(instance, spawn, tmp_path):
    source = GOOD.format("A") + "    def on_up(self, _): raise ConnectionResetError(104, 'gone')"
    (path := tmp_path / "p.py").write_text(HEAD + source)
    child = spawn(instance("--sched", "none"), *MAIN, path, "1")
    assert child.communicate() == ("ok\n", f"{path}:4: ConnectionResetError: gone\n")
    assert child.returncode == 1


def test_a_watcher_leaves_the_service_to_a_plugin_that_is_run_by_hand(instance, spawn):
    started = instance("--sched", "none")
    watcher = spawn(started, sys.executable, ROOT / "examples" / "watcher.py")
    assert wait_for(watcher.stdout.readline).startswith("plugin: found rank0")
    spawn(started, sys.executable, "-c", "from fluxres.sched.fcfs import Fcfs; Fcfs().run()")
    assert started.cli("run", "echo", "hello").stdout == "hello\n"


def test_a_successor_connects_once_its_input_is_closed(instance, spawn):
    started = instance("--sched", "fcfs")
    started.cli("run", "true")
    child = spawn(started, *MAIN, "topo", "1", stdin=subprocess.PIPE)
    assert child.stdout.readline() == "ok\n"
    started.cli("sched", "use", "none")
    child.stdin.close()
    assert started.cli("run", "echo", "hello").stdout == "hello\n"
