"""What a batch script's directives ask for. No instance is needed."""

import json

import pytest

from fluxres.cli.batch.directives import flux_directives
from fluxres.model.jobspec import Demand, decode_jobspec
from tests.instance import error_line, fluxres

G = 2**30


def spec_of(directives, *flags):
    result = fluxres("batch", "--dry-run", *flags, input=f"#!/bin/sh\n{directives}\ntrue\n")
    return decode_jobspec(json.loads(result.stdout.splitlines()[0]))


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("#FLUX: -N4  # four\n# said\n\n#FLUX: --a=b#c", ["-N4", "--a=b#c"]),
        ("--\n-- flux: -N1 --exclusive\nlocal x", ["-N1", "--exclusive"]),
        ('"""\nflux: --a="x y" \\"\nText:\nflux: -b\n"""', ["--a=x y", '"', "-b"]),
        ("""# flux: --a='''It's a "job"''' ''""", ['--a=It\'s a "job"', ""]),
        ('# flux: --a="""{"key": 42}"""', ['--a={"key": 42}']),
        (
            '# flux: --a="""\n# flux: [config]\n# flux:   item = "foo"\n# flux: """',
            ['--a=[config]\n  item = "foo"\n'],
        ),
    ],
)
def test_directives_are_read_as_rfc_36_says(script, words):
    assert [word for _, found in flux_directives(script) for word in found] == words


@pytest.mark.parametrize(
    ("line", "demand"),
    [
        ("-N 2", Demand(2, nodes=2, exclusive=True)),
        ("-N 1 -c 4", Demand(1, 4, nodes=1)),
        ("-n 8 --cpus-per-task=2 --mem-per-cpu=1024", Demand(8, 2, 0, 2 * G)),
        ("-n4 --mem=8G", Demand(1, 4, 0, 8 * G, 1)),
        ("--nodes=2-4 --ntasks-per-node 3 --gres=gpu:2", Demand(2, 3, 2, 0, 2)),
        ("-n 6 --ntasks-per-node=3 --gpus-per-task=1", Demand(6, 1, 1, 0, 2)),
        ("-N2 -G 4", Demand(2, 1, 2, 0, 2)),
        ("--exclusive", Demand(1, nodes=1, exclusive=True)),
    ],
)
def test_sbatch_lines_ask_for_what_slurm_would_give(line, demand):
    assert spec_of(f"#SBATCH {line}").demand == demand


def test_the_other_sbatch_lines():
    spec = spec_of(
        "#SBATCH -t 30:15 -J 'a b' -o %x.%j -p debug -A me\n##SBATCH --off\n"
        "#SBATCH -d afterok:3 -L matlab:2 --signal=B:USR2@90 --export=A=1 --requeue -C a&b"
    )
    assert (spec.duration_s, spec.name, spec.output) == (1815, "a b", "%x.%j")
    assert (spec.queue, spec.bank, spec.pools) == ("debug", "me", (("matlab", 2),))
    assert (spec.dependencies, spec.options.warning) == ((("afterok", "3"),), (12, 90))
    assert spec.environment.keys() <= {"A", "PATH", "HOME", "USER", "LOGNAME", "SHELL"}
    assert spec.requeue and spec.environment["A"] == "1"


def test_the_command_line_wins_over_flux_lines_and_those_over_sbatch():
    lines = "#SBATCH -n 2 -t 1 -J slurm --mem=1G\n#flux: -t 2 --job-name flux"
    spec = spec_of(lines, "--job-name", "typed", "-n", "3")
    assert (spec.name, spec.duration_s, spec.demand) == ("typed", 120, Demand(1, 3, 0, G, 1))


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("srun ./a\nsrun ./b", ["line 3: srun starts no step here"]),
        ("cd x && time srun -n2 ./a", ["line 3: srun"]),
        (
            "rm -r /x/${SLURM_STEP_ID}\necho $SLURM_NTASKS $SLURM_JOBID",
            ["_STEP_ID (line 3), $"],
        ),
        ("# srun $SLURM_X\necho no srun ${SLURM_PROCID:-0} ${SLURM_NNODES}; ./srun.py", []),
        (
            "#sbatch -t 5\n  #SBATCH -t 5\n##SBATCH -t 5\n# SBATCH -t 5",
            ["line 3 is a", "line 4 is"],
        ),
        ("SLURM_MINE=1; echo $SLURM_MINE $SLURM_CPUS_PER_TASK", []),
    ],
)
def test_what_only_slurm_would_serve_is_named_before_the_job_waits(body, said):
    result = fluxres("batch", "--dry-run", input=f"#!/bin/sh\n#SBATCH -n2\n{body}\n")
    warnings = result.stderr.splitlines()
    assert len(warnings) == len(said) and all(map(str.__contains__, warnings, said))
    assert "SLURM_NTASKS (" not in result.stderr


def test_a_wrapped_command_has_its_tags_replaced():
    lines = fluxres("batch", "--dry-run", "--cc=7-8", "--wrap", "echo {cc}").stdout.splitlines()
    scripts = [decode_jobspec(json.loads(line)).files[0].data for line in lines]
    assert scripts == [b"#!/bin/sh\necho 7\n", b"#!/bin/sh\necho 8\n"]


def test_a_bom_and_crlf_change_nothing():
    script = "#!/bin/sh\n#flux: -n2\ntrue\n"
    clean, dirty, old = (
        fluxres("batch", "--dry-run", input=text).stdout
        for text in (script, "\ufeff" + script.replace("\n", "\r\n"), script.replace("\n", "\r"))
    )
    assert clean == dirty == old


@pytest.mark.parametrize(
    ("script", "text"),
    [
        ("true", "does not begin with '#!'"),
        ("#!/bin/sh\n#flux: -N1\ndate\n#flux: -t1", "line 4: the directives ended at line 3"),
        ("#!/bin/sh\n#flux: -N1\n#FLUX: -t1", "line 3 begins with '#FLUX:'"),
        ("#!/bin/sh\n#flux: --job-name='x", "line 2: a quote"),
        ("#!/bin/sh\n#flux: --job-name='''\n#flux: x", "never closed"),
        ("#!/bin/sh\n#flux: --nods=1", "line 2: unrecognized arguments: --nods"),
        ("#!/bin/sh\n#flux: N1", "line 2: 'N1' is not a flag"),
        ("#!/bin/sh\n#flux: --conf resorce.exclude=0", "resource"),
        ("#!/bin/sh\n\n#SBATCH --mail-type=END", "line 3: #SBATCH '--mail-type' has no counter"),
        ("#!/bin/sh\n#SBATCH --exclusive=user", "'--exclusive=user' has no counterpart"),
        ("#!/bin/sh\n#SBATCH --gres=scratch:1G", "only gpu"),
        ("#!/bin/sh\n#SBATCH --cpus-per-tasks=2", "did you mean --cpus-per-task?"),
        ("#!/bin/sh\n#SBATCH \u2013n 2", "is no option"),
        ("#!/bin/sh\n#SBATCH --job-name = x", "stray '='"),
        ("#!/bin/sh\n#SBATCH --mem-per-gpu=2G", "no counterpart here: remove it"),
        (
            "#!/bin/sh\n#SBATCH --qos high -n2 --mail-type=END\n#SBATCH --ntaks=2",
            "--qos (line 2), --mail-type (line 2), --ntaks (line 3; did you mean --ntasks?). Rem",
        ),
        ("#!/bin/sh\n#SBATCH -t", "lacks its value"),
    ],
)
def test_a_bad_script_is_refused_with_its_line(script, text):
    assert text in error_line(fluxres("batch", input=script, check=False))
