import pytest

from fluxres.model import InputError
from fluxres.model.constraint import parse_query
from fluxres.model.idset import IdSet
from fluxres.model.jobspec import Demand, Dependency, Jobspec, decode_jobspec, encode_jobspec
from fluxres.model.shell_options import Mpi, PerResource, Pty, ShellOptions, Stream, WarningSignal


def document(nodes=0, slots=1, count=None, command=("app",), system=None, **inside):
    resources = [{"type": kind, "count": n} for kind, n in inside.items()]
    top = {"type": "slot", "count": slots, "label": "default", "with": resources}
    task = {"command": list(command), "slot": "default", "count": count or {"per_slot": 1}}
    usual = {"duration": 3600.0, "cwd": "/home/flux", "environment": {"HOME": "/home/flux"}}
    return {
        "version": 1,
        "resources": [{"type": "node", "count": nodes, "with": [top]} if nodes else top],
        "tasks": [task],
        "attributes": {"system": usual | (system or {})},
    }


@pytest.mark.parametrize(
    ("given", "demand"),
    [
        (document(nodes=4, core=2), Demand(4, 2, nodes=4)),
        (document(nodes=4, core=1), Demand(4, nodes=4)),
        (document(slots=10, core=2), Demand(10, 2)),
        (document(slots=10, core=2, gpu=1), Demand(10, 2, 1)),
        (document(nodes=4, slots=4, core=1, gpu=1), Demand(16, 1, 1, nodes=4)),
    ],
)
def test_the_examples_of_rfc_25(given, demand):
    home = "/home/flux"
    expected = Jobspec(demand, ("app",), demand.slots, 3600, home, {"HOME": home})
    assert decode_jobspec(given) == expected


def test_every_field_survives_the_round_trip():
    demand = Demand(6, 2, 1, 2**30, 3, True, parse_query("fast -host:n[1-2]"))
    spec = Jobspec(demand, ("a", "\udcff"), 5, 1.5, "/", {"A": ""}, "name", "{id}.out", True)
    assert decode_jobspec(encode_jobspec(spec)) == spec


@pytest.mark.parametrize(
    ("given", "fault"),
    [
        (document(core=1) | {"version": 2}, "only version 1"),
        (document(core=1) | {"tasks": []}, "exactly one item"),
        (document(gpu=1), "a slot needs cores"),
        (document(core=1, memory=1), "a slot takes 'core' once"),
        (document(core=0), "out of range"),
        (document(nodes=4, core=1, count={"total": 5}), "to the 4 slots"),
        (document(core=1, command=[]), "name a program"),
        (document(core=1, command=["a\0"]), "a NUL"),
        (document(core=1, command=["\ud800"]), "half a surrogate"),
        (document(core=1, system={"environment": {"A=B": ""}}), "variable's name"),
        (document(core=1, system={"duration": -1}), "duration"),
    ],
)
def test_faults_are_named(given, fault):
    with pytest.raises(InputError, match=fault):
        decode_jobspec(given)


def with_options(options, **system):
    return document(core=1, system={"shell": {"options": options}} | system)


def test_shell_options_and_our_own_keys_survive_the_round_trip():
    options = ShellOptions(
        Stream("o.{{id}}", True, "none"),
        Stream("", False, "line"),
        True,
        True,
        "in.%t",
        PerResource("core", 2),
        {"stack": -1, "core": 0},
        WarningSignal(12, 1.5),
        Pty(IdSet([0, 2]), True),
        True,
        0.0,
        "off",
        "on",
        {"WHO": "{{task.id}}"},
    )
    spec = Jobspec(Demand(), ("a",), duration_s=9, error="e", queue="q", options=options)._replace(
        dependencies=(Dependency("afterok", "3"),),
        requeue=2,
        retry=1,
        umask=0,
        grace_s=0.0,
        pty_size=(50, 132),
    )
    assert decode_jobspec(encode_jobspec(spec)) == spec


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"pty": 1, "exit-on-error": 1}, {"pty": Pty(), "exit_on_error": True}),
        ({"pty": {"interactive": 1, "capture": 1}}, {"pty": Pty(IdSet([0]), True)}),
        ({"exit-timeout": "none", "mpi": "none"}, {"mpi": Mpi(is_instance=True)}),
        (
            {"pmi": "PMI2, pmix", "pmi-simple": {"exchange": {"k": 2}}},
            {"mpi": Mpi("pmix", fanout=2)},
        ),
        ({"taskmap": {"scheme": "cyclic", "value": "2"}}, {"cyclic": 2}),
        ({"taskmap": "cyclic"}, {"cyclic": 1}),
        ({"exit-timeout": "5m"}, {"exit_timeout_s": 300}),
        ({"signal": {"signum": 2, "timeleft": "1m"}}, {"warning": WarningSignal(2, 60)}),
        ({"per-resource": {"type": "node"}}, {"per_resource": PerResource("node", 1)}),
    ],
)
def test_options_are_read_as_flux_writes_them(options, expected):
    assert decode_jobspec(with_options(options)).options == ShellOptions(**expected)


@pytest.mark.parametrize(
    ("output", "ours", "paths"),
    [
        ({"stdout": {"type": "file", "path": "o"}}, {}, ("o", "o")),
        ({"stdout": {"type": "file", "path": "o"}, "stderr": {"type": "kvs"}}, {}, ("o", "")),
        ({"stderr": {"type": "file", "path": "e.{{id}}"}}, {}, ("", "e.{{id}}")),
        ({}, {"output": "o.{{id}}", "error": "e"}, ("o.{id}", "e")),
    ],
)
def test_stderr_follows_stdout_unless_it_is_sent_elsewhere(output, ours, paths):
    spec = decode_jobspec(with_options({"output": output}, fluxres=ours))
    assert (spec.stdout.path, spec.stderr.path) == paths


@pytest.mark.parametrize(
    ("given", "named"),
    [
        (document(core=1) | {"extra": 1}, "jobspec.extra"),
        (document(core=1, system={"exec": {}}), "system.exec"),
        (document(core=1, system={"files": {"../script": {}}}), "system.files"),
        (document(core=1, system={"files": {"link": {"mode": 0o120777}}}), "link.mode"),
        (with_options({"output": {"limit": "4G"}}), "output.limit"),
        (document(core=1, system={"fluxres": {"memroy": 1}}), "fluxres.memroy"),
        (document(core=1, system={"fluxres": {"output": "/dev/stderr"}}), "fluxres.output"),
        (document(core=1, system={"dependencies": [{"scheme": "a", "scope": "b"}]}), "scope"),
        (with_options({"taskmap": {"scheme": "manual"}}), "options.taskmap"),
        (with_options({"taskmap": "cyclic:0"}), "options.taskmap"),
        (with_options({"pmi": "cray-pals"}), "options.pmi"),
        (with_options({"cpu-affinity": "map:0;;1"}), "options.cpu-affinity"),
        (with_options({"rlimit": {"colour": 1}}), "rlimit.colour"),
        (with_options({"output": {"stdout": {"type": "term"}}}), "stdout.type"),
        (with_options({"output": {"stdout": {"type": "file"}}}), "output.stdout"),
        (with_options({"input": {"stdin": {"type": "file", "path": "%q"}}}), "stdin.path"),
        (with_options({"signal": {"signum": 999}}), "signal.signum"),
    ],
)
def test_what_would_be_ignored_is_refused_by_name(given, named):
    with pytest.raises(InputError, match=named):
        decode_jobspec(given)


def test_the_free_form_parts_take_anything():
    given = document(core=1, system={"job": {"name": "n", "a": "b"}, "scheduler": {"c": [1]}})
    given["attributes"]["user"] = {"d": None}
    assert decode_jobspec(given).name == "n"
