import asyncio
import os

import pytest

from fluxres.model import InputError
from fluxres.topology.probe import ProbeError, probe
from fluxres.topology.reader import MAX_FILE_BYTES
from fluxres.topology.xmlfile import check_xml_file, input_key
from fluxres.topology.xmltree import MAX_DEPTH, MAX_ELEMENTS
from tests.topology.machines import machine

GOOD = machine()
ENTITIES = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(10))
FAULTS = {
    "empty": (" \n", "it is empty"),
    "text": ("\n\ncores = 4", "line 3: not well-formed XML"),
    "binary": ("\x1f\x8b\x08\0\0\0", "line 1: not well-formed XML"),
    "cut short": ("<topology>\n<object>\n", "line 3: .* inside the element that line 2 opens"),
    "mismatched": ("<topology>\n<object></topology>", r"line 2: .*\(mismatched tag\)"),
    "another document": ("\n<html/>", "line 2: not an hwloc topology, as its root is <html>"),
    "no CPU": ('<topology version="2.0"/>', "no object of type PU"),
    "odd version": (GOOD.replace('"2.0"', '"two&#10;"'), r"line 3: .* version is 'two\\n'"),
    "entity bomb": (
        f'<!DOCTYPE topology [<!ENTITY e0 "x">{ENTITIES}]><topology a="&e10;"/>',
        "line 1: the DOCTYPE declares entities",
    ),
    "deep": ("<a>" * 100_000, f"nest deeper than the limit, {MAX_DEPTH}"),
    "wide": ("<a>" + "<b/>" * MAX_ELEMENTS, f"more elements than the limit, {MAX_ELEMENTS}"),
    "large": (" " * (MAX_FILE_BYTES + 1), "larger than the limit, 8 MiB"),
}


def assert_refused(path, fault):
    """The check refuses the file in one line that names it, and the probe says the same."""
    with pytest.raises(InputError, match=fault) as checked:
        check_xml_file(str(path))
    with pytest.raises(ProbeError) as probed:
        asyncio.run(probe(str(path), timeout_s=60))
    assert str(checked.value) == str(probed.value)
    assert str(path) in str(checked.value) and str(checked.value).isprintable()


@pytest.mark.parametrize(("text", "fault"), FAULTS.values(), ids=FAULTS)
def test_bad_content(text, fault, tmp_path):
    (tmp_path / "node.xml").write_text(text)
    assert_refused(tmp_path / "node.xml", fault)


def test_what_is_no_file(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    assert_refused(tmp_path / "absent", "No such file")
    assert_refused(tmp_path / "fifo", "not a regular file")
    assert_refused(tmp_path, "not a regular file")


def test_a_version_that_the_library_cannot_read(library, tmp_path):
    (tmp_path / "node.xml").write_text(GOOD.replace('"2.0"', '"9.0"'))
    assert_refused(
        tmp_path / "node.xml", r"line 3: .* XML version 9\.0, and hwloc 2\.\d+.* is 2\.0"
    )


def test_only_a_newer_version_takes_a_library_to_check(tmp_path, monkeypatch):
    monkeypatch.setenv("FLUXRES_HWLOC_LIBRARY", str(tmp_path / "absent"))
    path = tmp_path / "node.xml"
    for version in ("", 'version="2.0"'):
        path.write_text(GOOD.replace('version="2.0"', version))
        check_xml_file(str(path))
    path.write_text(GOOD.replace('"2.0"', '"3.0"'))
    with pytest.raises(InputError, match="no libhwloc 2 loads"):
        check_xml_file(str(path))


def test_only_equal_files_share_a_key(tmp_path):
    for name, text in {"a": GOOD, "copy": GOOD, "b": GOOD + "\n"}.items():
        (tmp_path / name).write_text(text)
    os.mkfifo(tmp_path / "fifo")
    names = ["a", "b", "fifo", "absent", "absent too", "."]
    assert len({input_key(str(tmp_path / name)) for name in names}) == len(names)
    assert input_key(str(tmp_path / "a")) == input_key(str(tmp_path / "copy"))
