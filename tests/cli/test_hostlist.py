"""`fluxres hostlist`."""

import json

import pytest

from tests.instance import error_line, fluxres, run
from tests.shared import needs_flux

AS_IN_FLUX = {
    "n1 n2 n3 n7": "n[1-3,7]",
    "-ed, 07[1-2]x": "071x,072x",
    "-c n[1-3] n1": "4",
    "-i w12[3-4] w124": "w124",
    "-X n[1-4] n[3-6]": "n[1-2,5-6]",
    "-m n[5,1-4,1] n[3,1]": "n[5,2,4,1]",
    "-u n3 n10 n1 n1 a9": "a9,n[1,3,10]",
    "-S -x 0 n3,n2,n1": "n[1-2]",
    "-e -x 2 2,a,b": "a b",
    "-x n1 n1,n2,n1": "n2",
    "-L -3 -n 0 n[1-5]": "n3",
    "--nth=-1,3 n[1-5]": "n[3,5]",
    "-F n3,n1 n[1-5]": "2 0",
}


@pytest.mark.parametrize(("words", "expected"), AS_IN_FLUX.items())
def test_what_is_printed(words, expected):
    assert fluxres("hostlist", *words.split()).stdout == f"{expected}\n"


@needs_flux
@pytest.mark.parametrize(("words", "expected"), AS_IN_FLUX.items())
def test_flux_prints_the_same(words, expected):
    assert run("flux", "hostlist", *words.split()).stdout == f"{expected}\n"


def test_folding_and_expanding_keep_every_name():
    names = ["w01", "w3", "w003", "n9999999999", *(f"r{i}-node-{i}.lab" for i in range(6000))]
    folded = fluxres("hostlist", input="\ufeff" + "\r\n".join(names)).stdout
    assert len(folded) > 100_000
    assert json.loads(fluxres("hostlist", "--json", input=folded).stdout)["hosts"] == names


def test_quiet_answers_with_its_status():
    results = [fluxres("hostlist", "-qi", "n[1-3]", host, check=False) for host in ("n2", "n4")]
    assert [(r.returncode, r.stdout + r.stderr) for r in results] == [(0, ""), (1, "")]


@pytest.mark.parametrize(
    ("words", "fault"),
    [
        ("n[1-3", "the '[' at character 2 is never closed"),
        ("n[1-1000000000]", "the limit is 2097152"),
        ("n[1-2000000] " * 9, "18000000 hosts together"),
        ("-L 2 -n 3 n[1-5]", "there are 2 hosts"),
        ("-q -F z a", "z is not in a"),
    ],
)
def test_refusals(words, fault):
    assert fault in error_line(fluxres("hostlist", *words.split(), check=False))


def test_the_hosts_of_an_instance(instance):
    config = 'resource.config=[{hosts="a,a,b", cores="0"}]'
    cluster = instance("--size", 3, "--conf", config)
    cluster.cli("resource", "drain", "1")
    assert cluster.cli("hostlist", "-l").stdout == "a,a,b\n"
    assert cluster.cli("hostlist", "--minus", "instance", "avail").stdout == "a\n"


def test_a_host_file_is_read_by_its_path_or_from_stdin(tmp_path):
    text = "# rack 1\nn1 slots=4\nn2:4\n"
    (tmp_path / "hosts").write_text(text)
    assert fluxres("hostlist", input=text).stdout == "n[1-2]\n"
    assert fluxres("hostlist", "./hosts", cwd=tmp_path).stdout == "n[1-2]\n"
    assert '"n[1-2]"' in fluxres("R", "encode", "--hosts", tmp_path / "hosts").stdout
    refusal = error_line(fluxres("hostlist", "hosts", cwd=tmp_path, check=False))
    assert "write ./hosts for the file" in refusal
    assert fluxres("hostlist", "-e", "n[1-2]:80/x").stdout == "n1:80/x n2:80/x\n"
