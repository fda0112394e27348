"""List a broker's modules, with the number of requests that each has open."""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.module import ask_broker
from fluxres.cli.output import Column, print_json, print_table
from fluxres.model.errors import inert

EXAMPLE = "fluxres module list --rank 1"


def configure(parser: Parser) -> None:
    parser.add_flag("-l", "--long", help="also show each module's idle seconds and services")
    parser.add_rank()
    parser.add_json()


def run(args: Args) -> None:
    modules = ask_broker(args, "module.list")["mods"]
    if args.json:
        print_json(modules)
    else:
        columns: list[Column | str] = ["MODULE", Column("OPEN", right=True), "CLASS"]
        rows = [[m["name"], m["requests"], m["path"]] for m in modules]
        if args.long:
            columns += [Column("IDLE", right=True), "SERVICES"]
            for row, module in zip(rows, modules, strict=True):
                row += [module.get("idle", "-"), ",".join(module.get("services", ()))]
        print_table(columns, rows)
        for module in modules:
            if failure := module.get("failure"):
                print(inert(f"{module['name']} has failed: {failure}. Reload it to mend it"))
