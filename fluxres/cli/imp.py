"""Run this node's root service, which starts guests' jobs, and runs prologs as root."""

import os

from fluxres.cli import arguments
from fluxres.cli.arguments import Args, Parser
from fluxres.imp import config, server
from fluxres.model.errors import InputError

EXAMPLE = f"fluxres imp --config {config.DEFAULT_FOLDER}"


def configure(parser: Parser) -> None:
    parser.add(
        "--config FOLDER",
        f"its *.toml files, which only root may change (default: {config.DEFAULT_FOLDER})",
        type=arguments.path,
        default=config.DEFAULT_FOLDER,
    )
    parser.add_flag("--check", help="only check the configuration")


def run(args: Args) -> None:
    settings = config.load(args.config)
    if args.check:
        return
    if os.geteuid() != 0:
        raise InputError("the root service must run as root: start it with rc/fluxres-imp.service")
    with server.listen(settings.socket) as listener:
        print(f"listening at {settings.socket}", flush=True)
        server.serve(listener, settings)
