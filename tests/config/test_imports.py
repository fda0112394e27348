"""networkx is slow to import, so only a question about a graph may do it."""

from tests.config.files import entry, r_of, write
from tests.instance import fluxres
from tests.model.graph.samples import site

TRACE = {"PYTHONPROFILEIMPORTTIME": "1"}  # Brokers and commands all write to one stderr.
SCRIPT = """
fluxres resource list --tree
fluxres resource drain --under cluster0
fluxres resource explain 0-2
fluxres resource discover --format jgf --json
fluxres resource discover --format jgf | fluxres R decode
fluxres config check site.toml
"""


def test_without_a_graph_no_process_imports_networkx():
    write("R", r_of("0", "a", core="0"))
    write("site.toml", '[resource]\npath = "R"\n' + entry("b", cores="0"))
    words = "start --size 3 --config site.toml sh -ec"
    imports = fluxres(*words.split(), SCRIPT, env=TRACE).stderr
    assert "fluxres.broker.broker" in imports and "fluxres.model.graph.walk" in imports
    assert "networkx" not in imports


def test_a_search_in_a_graph_does():
    write("graph", site().document)
    words = "start --simulate --conf resource.jgf=graph fluxres resource drain --under rack0"
    assert "networkx" in fluxres(*words.split(), env=TRACE).stderr
