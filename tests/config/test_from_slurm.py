"""`config from-slurm`, on files that are written as sites write them."""

import tomllib

import pytest

from fluxres.config.slurm.convert import Converter
from fluxres.config.slurm.syntax import Reader, seconds
from fluxres.model import InputError
from tests.instance import fluxres

SLURM_CONF = """\
ClusterName=Lab   # the old one
SlurmctldHost=head(10.0.0.1)
HealthCheckProgram=/usr/sbin/nhc -t 30
Licenses=matlab:30,ansys@db:2
include /etc/slurm/nodes.%c.conf
Include gone.conf
NodeSet=fast Feature=ib
PartitionName=DEFAULT MaxTime=2-00:00:00 State=UP
partitionname=batch nodes=ALL Default=YES DefaultTime=30 MaxNodes=4
PartitionName=ib Nodes=fast,x9 MaxTime=INFINITE AllowGroups=physics,staff \\
    PriorityTier=10 OverSubscribe=EXCLUSIVE
PartitionName=later Nodes=n[5-6]
"""
NODES_CONF = """\
NodeName=DEFAULT Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 RealMemory=65536
NodeName  = n01 Procs=32 State=UNKNOWN
NodeName=n[02-03] CPUs=32 Weight=5
NodeName=g[1-2] Gres=gpu:a100:2(S:0-1),gpu:1,tmpfs:400G Feature="ib,big" RealMemory=190000
NodeName=n[5-6] State=FUTURE
"""
TOPOLOGY_CONF = "SwitchName=s0 Nodes=n[01-03]\nSwitchName=s1 Nodes=g[1-2]\n" + "".join(
    f"SwitchName=top{i} Switches=s[0-1] LinkSpeed=900\n" for i in range(2)
)


@pytest.mark.parametrize("recode", [str, lambda text: "\ufeff" + text.replace("\n", " \r\n")])
def test_a_site_is_carried_over_and_the_rest_is_listed(tmp_path, recode):
    files = {"slurm": SLURM_CONF, "nodes.lab": NODES_CONF, "topology": TOPOLOGY_CONF}
    for name, text in files.items():
        (tmp_path / f"{name}.conf").write_text(recode(text))
    result = fluxres("config", "from-slurm", tmp_path / "slurm.conf")
    table = tomllib.loads(result.stdout)
    gpu_nodes = {"gpus": "0-2", "memory": "190000M", "properties": ["ib", "big", "a100"]}
    assert table["resource"]["config"] == [
        {"hosts": "n[01-03]", "cores": "0-15", "memory": "64G"},
        {"hosts": "g[1-2]", "cores": "0-15", **gpu_nodes},
        {"hosts": "g[1-2]", "properties": ["ib-queue"]},
    ]
    assert table["pools"] == {"matlab": {"size": 30}, "ansys_db": {"size": 2}}
    assert table["policy"]["jobspec"]["defaults"]["system"] == {"queue": "batch"}
    assert table["queues"] == {
        "batch": {
            "policy": {
                "limits": {"duration": "2d", "job-size": {"max": {"nnodes": 4}}},
                "jobspec": {"defaults": {"system": {"duration": "30m"}}},
            }
        },
        "ib": {
            "requires": ["ib-queue"],
            "policy": {"access": {"allow-group": ["physics", "staff"]}},
        },
    }
    spines = {"top0": "s[0-1]", "top1": "s[0-1]"}
    assert table["topology"]["switch"] == {"s0": "n[01-03]", "s1": "g[1-2]"} | spines
    lost = "gone.conf Weight tmpfs FUTURE x9 PriorityTier EXCLUSIVE later LinkSpeed HealthCheck"
    assert [word for word in lost.split() if word not in result.stderr] == []


@pytest.mark.parametrize(
    ("keys", "cores"),
    [
        ("", "0"),
        ("CPUs=8", "0-7"),
        ("CPUs=8 ThreadsPerCore=2", "0-3"),
        ("CPUs=48 CoresPerSocket=12 ThreadsPerCore=2", "0-23"),
        ("Boards=2 SocketsPerBoard=2 CoresPerSocket=3", "0-11"),
        ("Sockets=2", "0-1"),
    ],
)
def test_cores_are_counted_and_threads_are_not(tmp_path, keys, cores):
    (path := tmp_path / "slurm.conf").write_text(f"NodeName=n0 {keys}")
    (entry,) = Converter().convert(Reader().lines(str(path)))["resource"]["config"]
    assert entry["cores"] == cores


def test_each_form_of_a_time_limit():
    forms = "90", "1:30", "2:00:01", "1-2", "1-2:03", "1-0:0:5", "Unlimited"
    assert list(map(seconds, forms)) == [5400, 90, 7201, 93600, 93780, 86405, None]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("NodeName=n0 CPUs=many", "slurm.conf:1: 'many' is no number"),
        ("\nNodeName=n0 fast", "slurm.conf:2: expected KEY=VALUE"),
        ("NodeName={{ host }}", "a template"),
        ("Include slurm.conf", "in a ring"),
        ("NodeName=n0".encode("utf-16-le").decode(), "slurm.conf: it has a NUL.*as UTF-8"),
    ],
)
def test_a_bad_line_is_named(tmp_path, text, fault):
    (path := tmp_path / "slurm.conf").write_text(text)
    with pytest.raises(InputError, match=fault):
        Converter().convert(Reader().lines(str(path)))
