"""List a broker's modules, with the number of requests that each has open."""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.module import ask_broker
from fluxres.cli.output import Column, print_json, print_table
from fluxres.model.errors import inert

EXAMPLE = "fluxres module list --rank 1"


def configure(parser: Parser) -> None:
    parser.add_rank()
    parser.add_json()


def run(args: Args) -> None:
    modules = ask_broker(args, "module.list")["mods"]
    if args.json:
        print_json(modules)
    else:
        columns = ("MODULE", Column("OPEN", right=True), "CLASS")
        print_table(columns, ([m["name"], m["requests"], m["path"]] for m in modules))
        for module in modules:
            if failure := module.get("failure"):
                print(inert(f"{module['name']} has failed: {failure}. Reload it to mend it"))
