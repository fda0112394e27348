"""A bad file is refused before anything starts, in one line: the file, the place and the mend."""

import os
import re

import pytest

from fluxres.config.site import load_site
from fluxres.model import InputError
from tests.config.files import entry, r_of, site_of, write
from tests.instance import error_line, fluxres
from tests.model.graph.samples import site
from tests.topology.machines import machine

R = "[resource]\n"
FAKE = "[fake-resources]\nnnodes = 2\n"
TOML = [
    (entry("a", properties="fast"), r'\[0\].properties: expected an array, such as \["fast"\]'),
    (entry("a") + entry("b", cores=8), r'\[1\].cores: expected a string of ids, such as "0-7"'),
    (entry("a", core="0"), "unknown key 'core': did you mean 'cores'"),
    (entry("a", cores="5-1"), "cores: .* runs backwards: write 1-5"),
    (entry("a", cores="1,,2"), "cores: .* item 2"),
    (entry("a", gpus="0-4000000000"), "gpus: .* past the largest id"),
    (entry("a", memory="lots"), "memory: bad size 'lots'"),
    (entry("a", properties=["a|b"]), r"properties\[0\]: bad property name"),
    (entry("n[1-3"), r"hosts: .* at character 2 is never closed: add '\]'"),
    (entry("n[1-1000000000]"), "hosts: .* 1000000000 hosts, and the limit is"),
    (entry(" "), "hosts: it names no host"),
    ('[[resource.config]]\ncores = "0"', "the key 'hosts' is missing: add hosts = "),
    ('[resource.config]\nhosts = "a"', r"begun with \[\[resource.config\]\]"),
    ("[resources]", "did you mean 'resource'"),
    ('path = "R"', r"unknown key 'path': put it under \[resource\]"),
    (R + 'cores = "0"', r"put it under \[\[resource.config\]\]"),
    (R + 'verify = "strict"', r'verify: expected .* such as \{"default" = "strict"\}'),
    (R + 'verify.gpu = "allow_extra"', "verify.gpu: .* did you mean 'allow-extra'"),
    (R + "memory-tolerance = 5", "memory-tolerance: 5 is out of range: use 0 to 1"),
    (R + "memory-tolerance = nan", "memory-tolerance: nan is not a finite number"),
    (R + 'probe-timeout = "0"', "probe-timeout: use more than 0"),
    (R + 'path = ""', "resource.path: '' is no path"),
    (R + 'jgf = "a\\u0000"', "resource.jgf: .* is no path"),
    (R + 'exclude = "n[1,7]"\n' + entry("n[0-1]"), r"exclude: no host n7: the hosts are n\[0-1\]"),
    (R + "path = R", "line 2, column 8.* strings need quotes"),
    (R + 'path =\u00a0"R"', r"line 2, column 7.* '\\xa0' there: retype it"),
    (R + "path = \u201cR\u201d", r"'\\u201c' there"),
    (R.encode("utf-16"), "line 1 is not UTF-8"),
    ("[fake-resources]\ngpus-per-node = 1", "the key 'nnodes' is missing"),
    ("[fake-resources]\nnnodes = 0", "nnodes: 0 is out of range"),
    (FAKE + 'host-prefix = "a,b"', "host-prefix: 'a,b' can't begin a host name"),
    (FAKE + 'amend-r = "absent.py"', "amend-r: FileNotFoundError"),
]


def linked(source, target):
    jgf = site()
    jgf.link(source, target)
    return jgf.document


DOCUMENTS = [
    ("path", r_of("5,4", "a,b", core="0"), r"R_lite\[0\].rank: .* sort the ids"),
    ("path", r_of("0", "a", core="4,4"), r"R_lite\[0\].children.core: .* drop repeats"),
    ("path", r_of("0-2", "a,b", core="0"), "nodelist: 3 ranks have 2 host names"),
    ("path", '{"version": 1,\n"execution": ', "line 2, .* cut short"),
    ("path", "\n", "it is empty"),
    ("path", machine(), "it looks like XML"),
    ("jgf", linked("/c", "/nowhere"), "edge '/c'.* -> '/nowhere'.* there is no vertex"),
    ("jgf", linked("/c/rack0/n0", "/c"), "edge .* cycle"),
    ("scheduling", "{]", "line 1, column 2: this is not JSON"),
]
GOOD = machine()
XML = [
    ('<topology version="2.0">\n<object type="PU"/></topology>', "line 2: this PU needs"),
    (re.sub(r' os_index="\d+"', "", GOOD), r"line \d+: this PU needs"),
    (re.sub('cpuset="[^"]*"', 'cpuset="0x0"', GOOD), "the cpuset of every PU is empty"),
    (GOOD.replace('"Machine"', '"Machine" allowed_cpuset="0x0"'), "allowed_cpuset is empty"),
    (re.sub('<object type="NUMANode".*\n</object>', "", GOOD), "it has no NUMANode"),
    (re.sub(' (complete_)?nodeset="[^"]*"', "", GOOD), "hwloc refuses it"),
    (GOOD.replace('"Package"', '"Banana"'), "hwloc refuses it"),
    (GOOD.replace("<info ", "<note "), "hwloc refuses it"),
]


def ids(table):
    return [row[-1] for row in table]


@pytest.mark.parametrize(("text", "fault"), TOML, ids=ids(TOML))
def test_a_bad_config(text, fault):
    with pytest.raises(InputError, match=f"^site.toml: .*{fault}") as caught:
        site_of(text)
    assert str(caught.value).isprintable()


@pytest.mark.parametrize(("key", "content", "fault"), DOCUMENTS, ids=ids(DOCUMENTS))
def test_a_bad_document(key, content, fault):
    with pytest.raises(InputError, match=f"^bad: .*{fault}.*resource.{key} names this file"):
        load_site(None, [f"resource.{key}={write('bad', content)}"])


@pytest.mark.parametrize(("text", "fault"), XML, ids=ids(XML))
def test_well_formed_xml_that_is_no_usable_topology(text, fault):
    with pytest.raises(InputError, match=f"node.xml: .*{fault}.*lstopo"):
        load_site(hwloc_xml=write("node.xml", text))


def test_a_fault_in_a_folder_names_its_file():
    write("conf/a.toml", entry("a"))
    write("conf/b.toml", entry("b", cores=1))
    with pytest.raises(InputError, match=r"^conf/b.toml: resource.config\[0\].cores"):
        load_site("conf")


@pytest.mark.parametrize(
    ("words", "fault"),
    [
        ("--config bad.toml", "bad.toml: resource.config[0].cores: expected"),
        ("--config absent.toml", "absent.toml: No such file"),
        ("--config xml", "xml has no *.toml file"),
        ("--conf resource.path=bad.toml", "bad.toml: line 1"),
        ("--conf resource.pth=R", "did you mean 'path'?"),
        ("--conf resource", "write KEY=VALUE"),
        ("--hwloc-xml xml/0.xml", "0.xml: line 2: this PU needs"),
        ("--hwloc-xml .", "has no 0.xml"),
    ],
)
def test_nothing_starts(words, fault):
    write("bad.toml", entry("a", cores=8))
    write("xml/0.xml", XML[0][0])
    result = fluxres("start", "--statedir", "state", *words.split(), "touch", "ran", check=False)
    assert fault in error_line(result)
    assert sorted(os.listdir()) == ["bad.toml", "xml"]
