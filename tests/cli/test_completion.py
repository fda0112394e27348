"""Shell completion: what is offered for a line, and Tab in real shells."""

import json
import re
import shutil
import signal

import pytest

from fluxres.cli.commands import FLUXRES, Group
from fluxres.cli.completion import lookup
from fluxres.cli.completion.candidates import MAX_WORDS, complete
from tests.cli.terminal import Terminal, needs_tmux
from tests.instance import PATIENCE_S, fluxres
from tests.model.graph.samples import site
from tests.modules.resource.queries import configured, order

SHELLS = {
    "bash": ("bash --norc", 'eval "$(fluxres completion bash)"'),
    "zsh": ("zsh -f", 'autoload -U compinit; compinit -Du; eval "$(fluxres completion zsh)"'),
    "fish": ("fish --private --no-config", "fluxres completion fish | source"),
}


@pytest.fixture(scope="module")
def running(module_instance, tmp_path_factory):
    (path := tmp_path_factory.mktemp("tab") / "site.json").write_text(json.dumps(site().document))
    more = f"resource.jgf={path}", "pools.matlab.size=3", 'pools.board.items=["b1", "b2"]'
    flags = [word for setting in more for word in ("--conf", setting)]
    running = module_instance("--simulate", *configured("n[0-16383],odd$(x);y"), *flags)
    order(running.client(), "drain", "n77,n9000")
    return running


@pytest.fixture
def offers(running, monkeypatch):
    monkeypatch.setenv("FLUXRES_URI", running.uri)
    monkeypatch.setattr(lookup, "TIMEOUT_S", PATIENCE_S)
    return lambda line: complete(f"fluxres {line}")


def parser_of(line):
    entry = FLUXRES
    for word in line.split()[1:]:
        entry = entry.members[word]
    return entry.load(line)[0]


def commands(entry=FLUXRES, line="fluxres"):
    if not isinstance(entry, Group):
        return [line]
    return [c for key, member in entry.members.items() for c in commands(member, f"{line} {key}")]


@pytest.mark.parametrize("line", commands())
def test_each_command_and_its_flags_are_offered(line):
    assert line.split()[-1] in complete(line).words
    offered = complete(f"{line} -").words
    usage = parser_of(line).format_usage()
    assert {
        "--help",
        *re.findall(r"(?<![\w-])--?[\w-]+", usage.removeprefix(f"usage: {line}")),
    } <= set(offered)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("help Resource un", "undrain"),
        ("resource discover --format ", "R by_rank xml jgf"),
        ("resource discover --format=j", "--format=jgf"),
        ("resource list -s free,al", "free,all free,allocated"),
        ("sched use t", "topo"),
        ("resource undrain ", "n77 n9000"),
        ("resource undrain n77,", "n77,n9000"),
        ("resource drain -f 'n[1-3],n16383", "n[1-3],n16383"),
        ("resource drain n[1,", ""),
        ("resource drain n1 n", ""),
        ("resource status -ni n16383", "n16383"),
        ("resource explain n1 n16383", "n16383"),
        ("resource drain --under ", "c panel pdu0 pdu1 rack0 rack1"),
        ("start --size 2 fluxres resource ex", "explain"),
        ("pool set ", "board matlab"),
        ("pool drain board ", "b1 b2"),
        ("run --pool m", "matlab"),
        ("R decode --include n", ""),
        ("nonsense ", ""),
        ("resource drain n1\\\n", ""),
    ],
)
def test_words(offers, line, words):
    assert sorted(offers(line).words) == sorted(words.split())


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("start --config ", "files"),
        ("R merge a.json ", "files"),
        ("start --statedir=", "folders"),
        ("run -N 2 ", "commands"),
        ("run -N 2 -- cat --", "files"),
        ("pool hold board -- ", "commands"),
        ("start --size ", "words"),
    ],
)
def test_what_is_left_to_the_shell(offers, line, kind):
    assert offers(line)[::2] == (kind, {})


def test_many_hosts_are_narrowed_down_step_by_step(offers):
    kind, _, words = offers("resource drain n1")
    assert kind == "stems" and len(words) <= MAX_WORDS
    assert {f"n1{digit}" for digit in range(10)} <= set(words)
    hosts = [f"n{n}" for n in (163, *range(1630, 1640), *range(16300, 16384))]
    assert offers("resource drain n163")[::2] == ("words", dict.fromkeys(hosts, ""))


def test_no_instance_and_a_hung_one_offer_nothing_and_say_nothing(running):
    def answer(env):
        result = fluxres("completion", "bash", "--line=fluxres resource drain n", env=env)
        return result.stdout + result.stderr

    assert answer({}) == "words\nn\n"
    running.kill(0, signal.SIGSTOP)
    try:
        assert answer(running.env()) == "words\nn\n"
    finally:
        running.kill(0, signal.SIGCONT)


@needs_tmux
@pytest.mark.parametrize("shell", SHELLS)
def test_tab_in_a_real_shell(running, tmp_path, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not on PATH")
    (tmp_path / "my site.toml").touch()
    program, setup = SHELLS[shell]
    with Terminal(tmp_path, running.env(), program) as terminal:
        terminal.type(f"{setup}; printf 'is %s\\n' ready")
        terminal.shows("is ready")
        for typed, whole in [
            ("resource undr", "resource undrain"),
            ("resource undrain n77,", "resource undrain n77,n9000"),
            ("resource drain --under=pa", "resource drain --under=panel"),
            ("resource drain od", r"resource drain odd\$\(x\)\;y"),
            ("start --config=my", r"start --config=my\ site.toml"),
        ]:
            terminal.tmux("send-keys", "C-u")
            terminal.type(f"fluxres {typed}", "Tab")
            # On a busy machine, completion may give up on the instance.
            terminal.shows(f"fluxres {whole}", retry=lambda: terminal.tmux("send-keys", "Tab"))
