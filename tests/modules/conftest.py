import pytest

from tests.topology.machines import machine


@pytest.fixture
def topologies(tmp_path):
    """`topologies(4, 6, 4)` is a folder for --hwloc-xml in which each rank has that many cores."""

    def write(*counts):
        folder = tmp_path / "topologies"
        folder.mkdir(exist_ok=True)
        for rank, count in enumerate(counts):
            (folder / f"{rank}.xml").write_text(texts.setdefault(count, xml_with(count)))
        return folder

    texts = {}
    return write


def xml_with(count):
    return machine(cpus=(range(count // 2), range(count // 2, count)))
