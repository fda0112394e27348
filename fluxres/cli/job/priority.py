"""Show why a job that waits has its priority: its urgency, its user's fair share, and its age."""

from fluxres.cli.arguments import Args, Parser
from fluxres.cli.output import print_json
from fluxres.client import Client
from fluxres.model.duration import format_duration
from fluxres.model.errors import inert
from fluxres.model.jobid import parse_job_id
from fluxres.process.users import user_name
from fluxres.wire.message import Json

EXAMPLE = "fluxres job priority 12"


def configure(parser: Parser) -> None:
    parser.add("id ID", "the job")
    parser.add_json()


def run(args: Args) -> None:
    request = {"id": parse_job_id(args.id)}
    with Client() as client:
        facts = client.rpc("job-manager.priority", request)
    if args.json:
        print_json(facts)
        return
    for title, figure, text in _lines(facts):
        print(inert(f"{title:<12}{figure:>10}  {text}".rstrip()))


def _lines(facts: Json) -> list[tuple[str, str, str]]:
    if facts["weight"] is None:
        return [("priority", str(facts["priority"]), "by its urgency alone: fair share is off")]
    fair, age = facts["fairshare"], facts["age"]
    mean = f"{fair['weight']:g} parts fair share, and {age['weight']:g} age"
    lines = [
        ("priority", str(facts["priority"]), "by urgency first, and then by weight"),
        ("urgency", str(facts["urgency"]), ""),
        ("weight", f"{facts['weight']:.3f}", mean),
        ("age", f"{age['value']:.3f}", f"submitted {format_duration(int(facts['age_s']))} ago"),
        ("fair share", f"{fair['value']:.3f}", _use(user_name(facts["userid"]), facts["of_user"])),
    ]
    if facts["of_account"]:
        lines.append(("", "", _use(f"account {facts['account']}", facts["of_account"])))
    return lines


def _use(who: str, share: Json) -> str:
    return f"{who} has {share['usage']:.1%} of recent usage, and {share['share']:.1%} of the shares"
