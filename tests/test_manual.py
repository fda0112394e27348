"""The manual's examples run, and its links lead somewhere."""

import re
import sys
import textwrap

import pytest

from tests.instance import run
from tests.modules.resource.queries import configured
from tests.shared import ROOT

PAGES = [
    *sorted(ROOT.glob("*.md")),
    *sorted(ROOT.glob("docs/**/*.md")),
    *sorted(ROOT.glob("rfc/*.md")),
]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_has_its_target(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize(
    ("number", "output"),
    [(0, "2 nodes\nTrue\nup: 0-1\ndown: 1\n"), (1, "up: 0-1 down: \nup: 0 down: 1\n")],
)
def test_the_api_examples(instance, number, output):
    running = instance("--size", 2, *configured("n[0-1]"))
    code = blocks("docs/use/api.md", "python")[number]
    assert run(sys.executable, "-c", code, env=running.env()).stdout == output


def test_the_module_example(instance, tmp_path):
    (tmp_path / "site_clock.py").write_text(blocks("docs/use/instances.md", "python")[0])
    (tmp_path / "clock.toml").write_text(blocks("docs/use/instances.md", "toml")[0])
    env = {"PYTHONPATH": str(tmp_path), "FLUXRES_RC_PATH": str(tmp_path)}
    client = instance("--size", 2, env=env).client(1)
    assert client.rpc("clock.now")["rank"] == 0
    assert list(client.stream("clock.ticks", {"count": 2})) == [{"tick": 0}, {"tick": 1}]


def test_the_architecture_names_files_that_exist():
    paths = re.findall(r"`([a-z_]+/[\w/.-]*)`", (ROOT / "docs/architecture.md").read_text())
    assert [p for p in paths if not ((ROOT / "fluxres" / p).exists() or (ROOT / p).exists())] == []


def test_the_request_that_the_architecture_adds(instance, tmp_path):
    declaration, handler = blocks("docs/architecture.md", "python")
    imports = "from fluxres.modules.content.service import ContentModule, rpc"
    source = (
        f"{imports}\n{declaration}\nclass Content(ContentModule):\n{textwrap.indent(handler, '  ')}"
    )
    (tmp_path / "more.py").write_text(source)
    (tmp_path / "more.toml").write_text('modules = [{name = "content", class = "more:Content"}]')
    client = instance(env={"PYTHONPATH": str(tmp_path), "FLUXRES_RC_PATH": str(tmp_path)}).client()
    assert client.rpc("content.has", {"digest": "x"}) == {"is_cached": False}
