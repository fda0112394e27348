"""Queue a copy of SCRIPT, which runs in a child instance on the allocation, and print the job's id.

Steps in it are 'fluxres run' or 'fluxres submit'. The job ends when the script and those jobs have,
with the script's status. Flags may also stand in the script, after '#flux:' or as '#SBATCH' lines.
The command line wins over both. Without SCRIPT, it is read from stdin.
"""

import codecs
import os
import re
import sys

from fluxres.cli.arguments import Args, Parser, UsageError, add_conf, scheduler
from fluxres.cli.batch import slots
from fluxres.cli.batch.conf import settings_of
from fluxres.cli.batch.directives import flux_directives
from fluxres.cli.batch.sbatch import sbatch_directives
from fluxres.cli.batch.slurm_body import slurm_variables, slurm_warnings
from fluxres.cli.job import flags, submit
from fluxres.cli.output import warn
from fluxres.client.jobs.jobspec import set_attribute, set_shell_option
from fluxres.client.jobs.options import MAX_FILE_BYTES
from fluxres.model.errors import InputError, inert, located
from fluxres.model.jobfiles import JobFile, encode_files
from fluxres.wire.message import Json

EXAMPLE = """\
fluxres batch -N 2 -t 1h steps.sh
fluxres batch -n 4 --cc 1-10 --wrap 'fluxres run -n 4 ./solve {cc}'"""


def configure(parser: Parser) -> None:
    flags.add_slots(parser)
    parser.add("--slots-per-node N", "so many slots on each node, in place of -n")
    flags.add_scheduling(parser)
    flags.add_tasks(parser)
    submit.add_copies(parser)
    parser.add_flag("--keep-going", help="go on if a node other than the first dies")
    parser.add("--sched NAME", "the child's scheduler, as for 'fluxres start'", type=scheduler)
    add_conf(parser)
    parser.add("--broker-opts OPTS", "as in Flux: -SNAME=VALUE, with commas", action="append")
    parser.add_flag("--wrap", help="the arguments, or stdin, are the lines of a script for /bin/sh")
    parser.add_argument("-v", "--verbose", action="count", default=0, help="say more on stderr")
    parser.add_rest("command", "COMMAND", help="SCRIPT, with its arguments")


def run(args: Args) -> int:
    name, script = _read_script(args)
    text = script.decode(errors="surrogateescape")
    with located(inert(name)):
        args = _with_directives(args, text)
    args.job_name = args.job_name or ("batch" if name == "stdin" else os.path.basename(name))
    args.wrapped = args.command if args.wrap else []  # Tags in these words are replaced too.
    args.command = [] if args.wrap else args.command[1:]
    if conf := settings_of(vars(args).pop("conf")):
        from fluxres.config.table import load_config

        load_config(None, conf)  # A typing error should not cost a wait in the queue.

    if is_for_slurm := "\n#SBATCH" in text:
        for warning in slurm_warnings(text):
            warn(f"{inert(name)}: {warning}")

    def build(args: Args) -> Json:
        own = _wrapped(args.wrapped) if args.wrapped else script
        jobspec = instance_jobspec(args, conf, ["--wait-for-jobs", "{{tmpdir}}/script"])
        set_attribute(jobspec, "files.script", encode_files((JobFile("", 0o700, own),))[""])
        if is_for_slurm:
            for variable, value in slurm_variables(args).items():
                set_shell_option(jobspec, f"env-expand.{variable}", value)
        return jobspec

    return submit.submit_all(args, lambda: submit.copies_of(args), build)


def instance_jobspec(args: Args, conf: list[str], words: list[str]) -> Json:
    """A job whose tasks are brokers. `words` come before the arguments in `args.command`."""
    given = vars(args)
    own = [f"--conf={setting}" for setting in conf] + [f"--sched={args.sched}"] * bool(args.sched)
    own += [word for text in given.get("broker_opts") or () for word in text.split(",")]
    options = slots.options_of(args)
    jobspec = flags.jobspec_of(["fluxres", "nest", *own, *words, *args.command], options)
    set_shell_option(jobspec, "per-resource", {"type": "node"})
    set_shell_option(jobspec, "mpi", "none")
    if given.get("keep_going"):
        set_attribute(jobspec, "fluxres.keep_going", True)
    return jobspec


def _read_script(args: Args) -> tuple[str, bytes]:
    """Its name for messages, and its bytes, as a Linux kernel can run them."""
    if args.wrap and args.command:
        return "stdin", _wrapped(args.command)
    path = args.command[0] if args.command else "-"
    if path == "-" and sys.stdin.isatty():
        raise UsageError("SCRIPT is needed: name it after the options, or pipe it in")
    name = "stdin" if path == "-" else path
    with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
        script = file.read(MAX_FILE_BYTES + 1).removeprefix(codecs.BOM_UTF8)
    if len(script) > MAX_FILE_BYTES:
        raise InputError(f"{inert(name)} is over 2 MiB: have a short script call it")
    if ending := re.match(rb"[^\r\n]*(\r\n?)", script):  # Its first line shows how all end.
        script = script.replace(ending[1], b"\n")
    if not (args.wrap or script.startswith(b"#!")):
        raise InputError(
            f"{inert(name)} does not begin with '#!': add a line such as #!/bin/sh, or give --wrap"
        )
    return name, b"#!/bin/sh\n" * args.wrap + script


def _wrapped(words: list[str]) -> bytes:
    return os.fsencode(f"#!/bin/sh\n{' '.join(words)}\n")


def _with_directives(typed: Args, script: str) -> Args:
    """A later value replaces an earlier one, and the values of a repeatable flag add up."""
    parser, layers = Parser("fluxres batch", "", ""), []
    configure(parser)
    for line, words in [*sbatch_directives(script), *flux_directives(script)]:
        try:
            layers.append(layer := parser.read(words))
            if layer.command:
                raise UsageError(f"'{inert(layer.command[0])}' is not a flag, nor a flag's value")
        except (UsageError, InputError) as error:
            raise InputError(f"line {line}: {error}") from None
    merged = parser.read([])
    for layer in [*layers, typed]:
        for name, value in vars(layer).items():
            if isinstance(value, list):
                setattr(merged, name, [*(getattr(merged, name) or ()), *value])
            elif value:
                setattr(merged, name, value)
    return merged
