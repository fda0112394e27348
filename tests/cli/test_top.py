"""`fluxres top`: frames of made-up boards, and the live command in tmux."""

import json
import re
import signal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from fluxres.cli.top.board import Board, Rack
from fluxres.cli.top.frame import frame
from fluxres.cli.top.nodemap import lay_out
from fluxres.cli.top.racks import racks_of
from fluxres.model import IdSet
from fluxres.model.graph import read_jgf
from fluxres.model.windows import Window
from tests.cli.terminal import Terminal, needs_tmux
from tests.cluster.system import System
from tests.instance import error_line, fluxres
from tests.model.graph.samples import Jgf, cluster, file_of, site
from tests.modules.resource.queries import order

NOW = 1_800_000_000
NASTY = "[bold]a[/] :smile:\n\x1b[2J漢"
SHOWN = r"[bold]a[/] :smile:\n\x1b[2J漢"


def board_of(size, in_rack=0, windows=(), busy="", **why):
    resources = cluster(f"n[0-{size - 1}]")
    why = {cause: IdSet.parse(ranks) for cause, ranks in why.items()}
    starts = range(0, size, in_rack) if in_rack else ()
    racks = [Rack(f"rack{at // in_rack}", IdSet(range(size)[at : at + in_rack])) for at in starts]
    board = Board(nodes=resources.nodes, racks=tuple(racks))
    up = resources.ranks - IdSet.union_of(why.values())
    board.update = board.update._replace(
        resources=resources, up=up, why=why, complete=True, maintenance=windows
    )
    board.jobs = {"running": 0, "queued": 0, "busy": busy, "jobs": []}
    return board


def lines_of(board, width=80, height=24):
    return [line.plain for line in frame(board, width, height, NOW)]


def map_of(board, width=80, height=24):
    lines = lines_of(board, width, height)[1:]
    return lines[: next(i for i, line in enumerate(lines) if re.match(r"\S \d+ \w", line))]


def test_few_nodes_are_named():
    board = board_of(4, 2, busy="0-1", drained="1-2", offline="3")
    assert lines_of(board)[1:4] == [
        "rack0  # n0  d n1",
        "rack1  D n2  X n3",
        "X 1 offline  D 1 drained  d 1 draining  # 1 busy",
    ]


def test_a_start_that_is_under_way_is_not_taken_for_an_outage():
    board = board_of(4, offline="1-3")
    board.update = board.update._replace(complete=False)
    assert lines_of(board)[1].startswith("incomplete: waiting for ranks to join")


@pytest.mark.parametrize("in_rack", [0, 4, 32, 128, 4096])
@pytest.mark.parametrize("screen", [(80, 24), (200, 60)], ids=str)
def test_one_bad_node_in_16384_is_seen_and_named(in_rack, screen):
    window = Window(1, IdSet.parse("9000-9998"), 0, NOW + 60, begun=True)
    down = {"offline": "9000-9999", "stopped": "9000-9998"}
    board = board_of(16384, in_rack, (window,), busy="0-8999", **down)
    assert "".join(map_of(board, *screen)).count("X") == 1
    assert re.search(r"^n9999 +offline", "\n".join(lines_of(board, *screen)), re.M)


@settings(max_examples=60)
@given(st.integers(1, 3000), st.integers(0, 300), st.integers(40, 200), st.integers(1, 20))
def test_the_map_fits_and_has_each_node_once(size, in_rack, width, height):
    board = board_of(size, in_rack)
    rows = lay_out(board.nodes, board.racks, width, height).rows
    cells = [part for row in rows for part in row if isinstance(part, IdSet)]
    assert sorted(rank for cell in cells for rank in cell) == list(range(size))
    assert len(rows) <= height
    for row in rows:
        assert len("".join(p if isinstance(p, str) else "." for p in row).rstrip()) <= width


@pytest.mark.parametrize("screen", [(80, 24), (30, 10), (1, 1)], ids=str)
def test_a_crowded_board_keeps_to_the_screen(screen):
    board = board_of(16384, 32, drained="0-499")
    drain = {"reason": NASTY * 1000, "source": "admin", "userid": 0, "by": "ann"}
    board.take_status({"drain": {str(n): drain | {"timestamp": 60 * n} for n in range(500)}})
    board.take_events([{"timestamp": NOW, "name": "drain", "context": drain}] * 500)
    board.pools = {NASTY: {"held": 1, "usable": 2, "waiting": 3, "drained": {"b1": NASTY}}}
    lines = lines_of(board, *screen)
    assert len(lines) <= screen[1]
    assert all(line.isprintable() and cell_len(line) <= screen[0] for line in lines)
    if screen == (80, 24):
        text = "\n".join(lines)
        assert re.search(r"^DOWN .* \d of 500\nn499 +drained .* ann +\[bold\]", text, re.M)
        assert re.search(r"^POOL .*\n.* 1/2 +3 +b1 drained: .*\nTIME", text, re.M)


def test_racks_are_found_above_chassis_and_told_apart():
    jgf = Jgf()
    jgf.add("cluster", "/c")
    for row in range(2):
        chassis = jgf.add("rack", jgf.add("row", f"/c/row{row}") + "/rack0") + "/chassis0"
        jgf.add("node", jgf.add("chassis", chassis) + f"/n{row}")
    jgf.add("node", jgf.add("shelf", "/c/shelf0") + "/n2")
    racks = racks_of(read_jgf(file_of(jgf.document))[1], cluster("n[0-3]").nodes)
    assert [(rack.name, str(rack.ranks)) for rack in racks] == [
        ("row0/rack0", "0"),
        ("row1/rack0", "1"),
        ("shelf0", "2"),
        ("(no rack)", "3"),
    ]


@pytest.fixture(scope="module")
def racked(module_instance, tmp_path_factory):
    (path := tmp_path_factory.mktemp("top") / "site.json").write_text(json.dumps(site().document))
    flags = "--conf", f"resource.jgf={path}", "--conf", "pools.matlab.size=3"
    running = module_instance("--simulate", *flags)
    order(running.client(), "drain", "n3", NASTY)
    return running


def test_a_pipe_gets_one_plain_frame_in_any_encoding(racked):
    output = racked.cli("top").stdout
    assert "rack1  . n2  D n3" in output and SHOWN in output and "\x1b" not in output
    assert re.search(r"^matlab +0/3", output, re.M)
    env = racked.env() | {"LC_ALL": "C", "PYTHONUTF8": "0"}
    assert SHOWN.replace("漢", r"\u6f22") in fluxres("top", env=env).stdout


def test_a_module_that_is_not_loaded_leaves_its_table_out(racked):
    client = racked.client()
    client.rpc("module.remove", {"name": "pool"})
    output = racked.cli("top").stdout
    client.rpc("module.load", {"name": "pool"})
    assert "POOL" not in output and "DOWN" in output


def test_without_an_instance_there_is_one_line():
    assert "no instance" in error_line(fluxres("top", check=False))


@needs_tmux
def test_it_follows_changes_and_sizes_and_gives_the_terminal_back(racked, tmp_path):
    with Terminal(tmp_path, racked.env()) as terminal:
        terminal.type("was=$(stty -g); back() { [ $(stty -g) = $was ] && echo restored $1; }")
        terminal.type("fluxres top; back $?")
        terminal.shows("3/4 nodes up", SHOWN, "rack0  . n0  . n1")
        assert "\x1b[43m" in terminal.screen("-e")
        racked.cli("submit", "--requires=host:n0", "--job-name=solver", "sleep", "600")
        terminal.shows("# n0", "solver", "1 running")
        racked.cli("resource", "drain", "n0", "bad fan")
        terminal.shows("d n0", "n0    draining", "bad fan")
        racked.cli("resource", "maintenance", "add", "--start=+1h", "--duration=1h", "n1", "BIOS")
        terminal.shows("m n1", "MAINTENANCE", "BIOS")
        terminal.tmux("resize-window", "-x", 16, "-y", 12)
        terminal.shows("rack0  d n0\n       m n1\n")
        terminal.tmux("resize-window", "-x", 100, "-y", 30)
        terminal.shows("rack0  d n0  m n1")
        terminal.type("q", "")
        terminal.shows("restored 0", "fluxres top", without="rack0")

        terminal.type("clear; trap : INT; NO_COLOR=1 fluxres top; back $?")
        terminal.shows("rack0  d n0")
        assert not re.search(r"\x1b\[[34][0-7]m", terminal.screen("-e"))
        terminal.tmux("send-keys", "C-c")
        terminal.shows("restored 130", without="rack0")
        assert terminal.tmux("display", "-p", "#{alternate_on} #{cursor_flag}") == "0 1\n"


@needs_tmux
def test_it_tells_of_the_death_of_rank_0_and_carries_on_after_it(tmp_path):
    with System(2).boot() as system, Terminal(tmp_path, system.env(0)) as here:
        (tmp_path / "1").mkdir()
        with Terminal(tmp_path / "1", system.env(1)) as there:
            for terminal in (here, there):
                terminal.type("fluxres top")
            for terminal in (here, there):
                terminal.shows("2/2 nodes up", "online")
            system.brokers[0].kill(signal.SIGKILL)
            for terminal in (here, there):
                terminal.shows("out of date since", ". n0")
            system.start(0)
            order(system.client(), "drain", "n1", "after the restart")
            for terminal in (here, there):
                terminal.shows("D n1", "n1    drained", "after the restart", without="out of date")


def test_a_queue_may_be_shown_alone(instance):
    running = instance("--conf", "queues.a={}", "--conf", "queues.b={}")
    for queue in "abb":
        running.cli("submit", "-q", queue, "--urgency", "hold", "true")
    assert "0 running, 2 queued" in running.cli("top", "-q", "b").stdout
    assert "use one of a, b" in error_line(running.cli("top", "-q", "c", check=False))
