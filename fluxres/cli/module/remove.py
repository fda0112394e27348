"""Unload a module from one broker. Its open requests fail with ENOSYS."""

from fluxres.cli.arguments import Args
from fluxres.cli.module import add_name_and_force, ask_broker

EXAMPLE = "fluxres module remove resource"

configure = add_name_and_force


def run(args: Args) -> None:
    ask_broker(args, "module.remove", {"name": args.name, "force": args.force or None})
