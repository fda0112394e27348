"""Write a new CURVE key, for bootstrap.curve_cert. Copy it to every node, keeping its mode."""

from fluxres.cli import arguments
from fluxres.cli.arguments import Args, Parser
from fluxres.config.keys import Keys, write_keys

EXAMPLE = "fluxres keygen /etc/fluxres/curve.cert"


def configure(parser: Parser) -> None:
    parser.add("file FILE", "it must not exist yet", type=arguments.path)


def run(args: Args) -> None:
    write_keys(args.file, Keys.generate())
