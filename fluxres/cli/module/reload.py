"""Unload a module from one broker, and load it again. What it has stored stays."""

from fluxres.cli.arguments import Args
from fluxres.cli.module import add_name_and_force, ask

EXAMPLE = "fluxres module reload resource"

configure = add_name_and_force


def run(args: Args) -> None:
    ask(args, "module.reload", {"name": args.name, "force": args.force or None})
