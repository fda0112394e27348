"""Print a configuration with the nodes, features, GPUs, partitions and licences of a slurm.conf.

The switches come from the topology.conf beside it. What cannot be carried over is listed on stderr,
and in comments at the top. The output has no [bootstrap] table, which a system instance needs.
"""

import os
import textwrap

import tomli_w

from fluxres.cli import arguments
from fluxres.cli.arguments import Args, Parser
from fluxres.cli.output import warn
from fluxres.config.check import check_config
from fluxres.config.site import site_of
from fluxres.config.slurm.convert import Converter
from fluxres.config.slurm.syntax import Reader
from fluxres.config.table import Config
from fluxres.model.errors import InputError, inert, located

EXAMPLE = """\
fluxres config from-slurm /etc/slurm/slurm.conf > site.toml
fluxres start --simulate --config site.toml fluxres resource list"""

NOTES = """\
Cores are counted, and threads are not. Features and GPU types become properties. A partition
becomes a queue with its time limits, node limits, DefMemPerCPU and AllowGroups, and its nodes get
a property of its name. Licences become pools. A block of topology/block becomes a switch.

An included file is looked for beside the file that includes it, and then at its own path. A
template, such as Ansible's, is refused."""


def configure(parser: Parser) -> None:
    parser.add("path FILE", "slurm.conf; - for stdin", type=arguments.path)
    parser.add("--topology FILE", "a topology.conf that lies elsewhere", type=arguments.path)


def run(args: Args) -> None:
    reader, converter = Reader(), Converter()
    lines = list(reader.lines(args.path))
    beside = os.path.join(os.path.dirname(args.path), "topology.conf")
    if args.topology or (args.path != "-" and os.path.isfile(beside)):
        lines += (switches := list(reader.lines(args.topology or beside)))
        if args.topology and not switches:
            warn(f"{inert(args.topology)} is empty, so the configuration has no switches")
    if not (table := converter.convert(lines)):
        mend = "; ".join(reader.missing) or "name a slurm.conf that has NodeName lines"
        raise InputError(f"{inert(args.path)} defines no node: {mend}")
    with located(f"{inert(args.path)} gives a configuration that cannot be used"):
        check_config(table)
        warnings = site_of(Config(table, {}, [args.path], []), size=1, simulate=True).warnings
    losses = [inert(loss) for loss in (*reader.missing, *converter.losses)]
    for text in [*(f"not carried over: {loss}" for loss in losses), *warnings]:
        warn(text)
    if losses:
        print("# Not carried over from Slurm:")
        for loss in losses:
            print(textwrap.fill(loss, 100, initial_indent="# - ", subsequent_indent="#   "))
        print()
    print(tomli_w.dumps(table), end="")
