"""The manual's commands and configs are right, and its transcripts are what really happens.

A page with a comment `<!-- Run in: fluxres start FLAGS -->` has its `console` blocks run, in order,
in such an instance. A block whose first line is `# NAME.EXT` is first written to that file. Output
is compared where the page shows any: numbers and spacing may differ, and `...` is any text.
"""

import re
import shlex

import pytest

from fluxres.cli.commands import FLUXRES, Group
from fluxres.config.table import load_config
from tests.instance import fluxres
from tests.test_manual import PAGES, blocks

WRITTEN = [page for page in PAGES if not page.read_text().startswith("<!-- Made by")]
RUN_IN = re.compile(r"<!-- Run in: fluxres (start.*?) -->")
FILE_NAME = re.compile(r"(?:#!.*\n)?# ([\w-]+\.\w+)\n")


def transcript(page):
    """Each command of the page's `console` blocks, with the output shown for it."""
    steps = re.findall(
        r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(page, "console")), re.M
    )
    # The test is in an instance already, so it leaves out entering and leaving the page's own.
    return [step for step in steps if not re.search(r"# (a shell|leave)", step[0])]


def pattern(shown):
    text = re.escape(" ".join(shown.split())).replace(r"\ ", " ")
    # A number that stands alone may depend on the machine or the time. One in n[1-2] may not.
    text = re.sub(r"(?<![^ ])[0-9][0-9:\\-]*(?![^ ])", r"[0-9:-]+", text)
    return re.sub(r" ?(\\\.){3} ?", ".*", text)


@pytest.mark.parametrize(
    "page", [p for p in WRITTEN if RUN_IN.search(p.read_text())], ids=lambda page: page.name
)
def test_the_transcript(page, tmp_path):
    for block in blocks(page, r"\w+"):
        if name := FILE_NAME.match(block):
            (tmp_path / name[1]).write_text(block)
    steps = transcript(page)
    script = "".join(f"{{ {command}\n}} 2>&1; printf '\\0%d\\0' $?\n" for command, _ in steps)
    start = RUN_IN.search(page.read_text())[1].split()
    parts = fluxres(*start, "bash", "-c", script, cwd=tmp_path).stdout.split("\0")
    for (command, shown), output, status in zip(steps, parts[:-1:2], parts[1::2], strict=True):
        assert status == "0" or shown.startswith("fluxres: "), f"$ {command}\n{output}"
        if shown:
            assert re.fullmatch(pattern(shown), " ".join(output.split())), f"$ {command}\n{output}"


def command_lines(page):
    """The words after each `fluxres` that begins a command in a block."""
    shown = [command for command, _ in transcript(page)]
    for line in "\n".join([*shown, *blocks(page, "sh")]).replace("\\\n", " ").splitlines():
        if "fluxres " in line and line.count("'") % 2 == 0:  # Not the start of a quoted program.
            lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
            lexer.whitespace_split = True
            words = "\0".join(lexer)
            for command in re.split(r"\0[();<>|&]+(?:\0|$)", words):
                if command.startswith("fluxres\0"):
                    yield command.split("\0")[1:]


@pytest.mark.parametrize("page", WRITTEN, ids=lambda page: page.name)
def test_every_command_and_flag_exists(page):
    for words in command_lines(page):
        entry = FLUXRES
        while isinstance(entry, Group):
            entry = entry.members[words.pop(0)]
        if not any(
            re.search(r"\$|^[A-Z]{2,}$|^\.\.\.$", word) for word in words
        ):  # No placeholder.
            entry.load("fluxres")[0].read(words)


@pytest.mark.parametrize("page", WRITTEN, ids=lambda page: page.name)
def test_every_config_passes_the_schema(page, tmp_path):
    """Files of formats, rc files and the root service's files are TOML of other kinds."""
    for block in blocks(page, "toml"):
        if not re.search(r"^(# flux-resource|\[\[modules\]\]|\[run\.)", block, re.M):
            (tmp_path / "site.toml").write_text(block)
            load_config(str(tmp_path / "site.toml"), [])
