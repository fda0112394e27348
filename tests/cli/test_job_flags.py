"""The jobspec that flags make, and the line that bad flags get."""

import shlex

import pytest

from fluxres.cli.arguments import Parser, UsageError
from fluxres.cli.job import flags, run
from fluxres.model.jobspec import Demand, decode_jobspec
from tests.instance import error_line, fluxres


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
