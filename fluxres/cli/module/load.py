"""Load a module on one broker. Its class comes from the rc files, or from an entry point."""

from fluxres.cli.arguments import Args
from fluxres.cli.module import add_name, ask_broker

EXAMPLE = "fluxres module load resource"

configure = add_name


def run(args: Args) -> None:
    ask_broker(args, "module.load", {"name": args.name})
