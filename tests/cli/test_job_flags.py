"""The jobspec that flags make, and the line that bad flags get."""

import json
import resource
import shlex
import time

import pytest

from fluxres.cli.arguments import Parser, UsageError
from fluxres.cli.job import flags, run
from fluxres.model.jobspec import Demand, Dependency, decode_jobspec
from fluxres.model.shell_options import PerResource
from tests import instance
from tests.instance import error_line, fluxres
from tests.shared import needs_flux


def spec_of(line):
    parser = Parser("run", "", "")
    run.configure(parser)
    args = parser.read(shlex.split(line))
    return decode_jobspec(flags.jobspec_of(args.command, flags.options_of(args)))


@pytest.mark.parametrize(
    ("line", "demand", "tasks"),
    [
        ("", Demand(), 1),
        ("-n4 -c 2 -g1 --mem=15G", Demand(4, 2, 1, 15 * 2**30), 4),
        ("-N2", Demand(2, nodes=2, exclusive=True), 2),
        ("-N2 -n3", Demand(4, nodes=2), 3),
        ("-N2 -n4 -x", Demand(4, nodes=2, exclusive=True), 4),
    ],
)
def test_flags_give_a_demand(line, demand, tasks):
    spec = spec_of(f"{line} true")
    assert (spec.demand, spec.tasks) == (demand, tasks)


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("2h", 7200), ("1.5", 90), ("0", 0), ("inf", 0)]
)
def test_a_time_limit_without_a_unit_is_minutes(text, seconds):
    assert spec_of(f"-t {text} true").duration_s == seconds


@pytest.mark.parametrize(
    ("line", "demand", "per"),
    [
        ("--cores 6", Demand(6), None),
        ("-N2 --cores 6 --tasks-per-core 2 --mem 1K", Demand(2, 3, 0, 6144, 2), ("core", 2)),
        ("-N2 --tasks-per-node 3 --gpus-per-node 2", Demand(2, 1, 2, 0, 2, True), ("node", 3)),
        ("--resources-shape node=2{x}/slot=3/[core;gpu=2]", Demand(6, 1, 2, 0, 2, True), None),
        ("-N2 --tasks-per-node 3 -c4", Demand(6, 4, nodes=2), None),
    ],
)
def test_tasks_may_be_counted_by_resource(line, demand, per):
    spec = spec_of(f"{line} true")
    assert (spec.demand, spec.options.per_resource) == (demand, per and PerResource(*per))


def test_dependencies_take_every_form_of_id_and_slurms_lists():
    spec = spec_of("--dependency AfterOK:ƒ2:0x2,afterany:4-5 --dependency=singleton true")
    pairs = [("afterok", "1"), ("afterok", "2"), ("afterany", "4"), ("afterany", "5")]
    assert spec.dependencies == (*pairs, Dependency("singleton"))
    ((scheme, value),) = spec_of("--begin-time +1h true").dependencies
    assert (scheme, float(value)) == ("begin-time", pytest.approx(time.time() + 3600, abs=60))


def test_requeue_never_takes_the_command_for_its_value():
    assert (spec_of("--requeue 7z").requeue, spec_of("--requeue=7 true").requeue) == (3, 7)
    assert spec_of("--requeue 7z").command == ("7z",)


def test_the_rules_of_env_apply_in_order(monkeypatch, tmp_path):
    for name in ("AB", "AC", "B", "SLURM_JOB_ID", "PMI_FD", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.setenv(name, "old")
    (tmp_path / "rules").write_bytes(b"\xef\xbb\xbf# mine\r\n C=$AB! \r\n\r\n")
    spec = spec_of(
        f"--env=-* --env A* --env-remove /.C/ --env-file {tmp_path}/rules --env D={{{{id}}}} true"
    )
    assert {n: v for n, v in spec.environment.items() if len(n) < 3} == {"AB": "old", "C": "old!"}
    assert spec.options.env_expand == {"D": "{{id}}"}
    assert not spec_of("true").environment.keys() & {"SLURM_JOB_ID", "PMI_FD"}
    assert spec_of("--env PMI_DEBUG=1 true").options.env_expand == {"PMI_DEBUG": "1"}


def test_an_env_file_is_read_as_it_was_meant_or_refused(tmp_path):
    def read(data):
        (tmp_path / "rules").write_bytes(data)
        return spec_of(f"--env=-* --env-file {tmp_path}/rules true").environment

    assert read(b"A = 1\nB= 2\n") == {"A": "1", "B": " 2"}
    with pytest.raises(UsageError, match="'export A=1' names no variable"):
        read(b"export A=1")
    with pytest.raises(UsageError, match="save it as UTF-8"):
        read("A=1".encode("utf-16"))


def test_limits_are_the_submitters_but_for_those_that_a_site_raises():
    limits = spec_of("true").options.rlimits
    assert limits["stack"] == resource.getrlimit(resource.RLIMIT_STACK)[0]
    assert "memlock" not in limits
    assert spec_of("--rlimit=-*,Core=unlimited true").options.rlimits == {"core": -1}


@needs_flux
@pytest.mark.parametrize(
    "line",
    [
        "-N2 -n3 -c2 -g1 -t 1.5 -q debug -B b --job-name x --requires host:n1 --cwd /tmp",
        "-N2 --cores 4 --tasks-per-core 2 --signal INT@5m -o exit-on-error --taskmap cyclic:2",
        "--resources-shape node=2/slot=3/core=2",
        "-N3 --tasks-per-node 2 --gpus-per-node 1 -u --input in --dependency afterany:12",
        "--env=-* --env=A=1 --env=B=$A/{{id}} --rlimit=-*,core=7 -S job.name=y -S user.a=[1]",
    ],
)
def test_flux_makes_the_same_job_of_the_same_flags(line):
    words = ["submit", "--dry-run", "--env=-*", "--rlimit=-*", *line.split(), "true"]
    theirs, ours = (
        decode_jobspec(json.loads(instance.run(program, *words).stdout))
        for program in ("flux", "fluxres")
    )
    assert ours.demand._replace(constraint=None) == theirs.demand._replace(constraint=None)
    assert ours._replace(umask=None, demand=None) == theirs._replace(demand=None)


def test_options_end_at_the_command():
    assert spec_of("-l echo -n 2 -- x").command == ("echo", "-n", "2", "--", "x")


def test_a_removed_working_folder_is_named_as_the_cause(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tmp_path.rmdir()
    with pytest.raises(UsageError, match="the current folder was removed"):
        spec_of("true")


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ("run", "COMMAND is needed"),
        ("run -n 0 true", "-n"),
        ("run -c many true", "many"),
        ("run -n 99999999999 true", "-n"),
        ("run -N 3 -n 2 true", "each node needs a task"),
        ("run -x true", "say how many, with -N"),
        ("run --mem 15 true", "write 15M for megabytes, as in Slurm, or 15G"),
        ("run --mem lots true", "lots"),
        ("run -t soon true", "soon"),
        ("run --requires ( true", "--requires"),
        ("run --requires {x true", "not valid JSON"),
        ("run --output /no/such/file true", "there is no folder '/no/such'"),
        ("run --cores 4 -n 2 true", "use one kind"),
        ("run --tasks-per-node 2 true", "say how many nodes"),
        ("run -N2 --cores 3 true", "no multiple of -N 2"),
        ("run -N2 --tasks-per-core 2 --mem 1G true", "leave their number open"),
        ("run --resources-shape slot/node true", "no shape of jobspec version 1"),
        ("run -n2 --resources-shape slot/core true", "gives all the counts"),
        ("run --urgency 32 true", "nor one of hold"),
        ("run --dependency afterok true", "names no job"),
        ("run --dependency afterok:1?afterok:2 true", "has a '?'"),
        ("run --signal USR9 true", "no signal 'USR9'"),
        ("run --env A=$NO_SUCH_ONE true", "which is not set"),
        ("run --env-file /no/such true", "cannot read /no/such"),
        ("run --rlimit stak true", "no limit 'stak'"),
        ("run --flags quick true", "no flag 'quick'"),
        ("run -S duration.x=1 true", "is a value"),
        ("run --dry-run -o hasty true", "hasty"),
        ("run --output out.%q true", "unknown tag"),
        ("run --output /dev/fd/99 true", "is not open"),
        ("submit --output /dev/stdout true", "a stream of your command"),
        ("submit --cc 1-3 -n {cc}x true", "'1x' is not a whole number"),
        ("bulksubmit echo {1} ::: a", "no {1}"),
        ("bulksubmit echo {.up} ::: a", "no method 'up'"),
        ("bulksubmit echo {}", "a list of inputs is empty"),
        ("jobs -f gone", "no state 'gone'"),
        ("jobs -o {nope}", "no field 'nope'"),
        ("job update 1 2h", "is not KEY=VALUE"),
        ("submit", "COMMAND is needed"),
        ("submit --output / true", "is a folder"),
        ("submit --cc 5-1 true", "5-1"),
        ("alloc -N 3 -n 2", "each node needs a task"),
        ("alloc --conf resorce.exclude=0", "resource"),
        ("cancel", "or give --all"),
        ("cancel --all 1", "or give --all"),
        ("cancel 9-1", "neither a job's id"),
        ("cancel 1-9999999", "name fewer"),
        ("jobs x", "neither a job's id"),
        ("sched use", "NAME"),
    ],
)
def test_bad_flags_get_one_line_before_any_instance_is_asked(line, text):
    assert text in error_line(fluxres(*line.split(), check=False))
