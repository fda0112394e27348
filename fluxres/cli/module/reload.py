"""Unload a module from one broker, and load it again. What it has stored stays."""

from fluxres.cli.arguments import Args
from fluxres.cli.module import add_name_and_force, ask_broker

EXAMPLE = "fluxres module reload resource"

configure = add_name_and_force


def run(args: Args) -> None:
    ask_broker(args, "module.reload", {"name": args.name, "force": args.force or None})
