"""The reference of commands, from their parsers."""

import argparse
from collections.abc import Iterator

from fluxres.cli.arguments import Parser
from fluxres.cli.commands import FLUXRES, Command, Group
from scripts.reference.markup import man_page, prose, roff, roff_list, roff_paragraphs, table

_MANY_FLAGS = 10  # So many flags in common with an earlier command are not described again.

_INTRO = """# Commands

`fluxres COMMAND --help` and `man fluxres-COMMAND` say the same. A failure is one line on stderr,
with status 1, or 2 for a wrong command line. [Syntax](syntax.md) has the forms of targets, times
and formats."""


def entries(
    name: str = "fluxres", entry: Command | Group = FLUXRES
) -> Iterator[tuple[str, Command | Group]]:
    yield name, entry
    if isinstance(entry, Group):
        for key, member in entry.members.items():
            yield from entries(f"{name} {key}", member)


def markdown() -> str:
    parts, earlier = [_INTRO], dict[str, list[tuple[str, str]]]()
    for name, entry in entries():
        if entry is not FLUXRES:
            parts.append(f"{'#' * min(3, len(name.split()))} {name}")
        if isinstance(entry, Group):
            rows = [(_link(f"{name} {k}", k), prose(m.summary)) for k, m in entry.members.items()]
            parts.append(table(["command", "what it does"], rows))
            continue
        parser, _ = entry.load(name)
        own = _arguments(parser)
        parts += [f"`{_synopsis(parser)}`", prose(parser.description or "").strip()]
        parts.append(f"```sh\n{parser.example}\n```")
        like = max(earlier, key=lambda other: len({*own} & {*earlier[other]}), default=name)
        if len(shared := [row for row in own if row in earlier.get(like, ())]) >= _MANY_FLAGS:
            flags = ", ".join(f"`{usage.split()[0].rstrip(',')}`" for usage, _ in shared)
            parts.append(f"As in {_link(like, like)}: {flags}.")
            own = [row for row in own if row not in shared]
        earlier[name] = own
        if own:
            parts.append(table(["argument", "meaning"], [(f"`{a}`", prose(b)) for a, b in own]))
        parts += [prose(parser.notes).strip()] * bool(parser.notes)
    return "\n\n".join(parts) + "\n"


def man_pages() -> Iterator[tuple[str, str]]:
    """Each page's file name and text."""
    for name, entry in entries():
        related = [name.rpartition(" ")[0].replace(" ", "-") + "(1)"]
        if isinstance(entry, Group):
            members = [(f"{name} {key}", member.summary) for key, member in entry.members.items()]
            example = entry.example
            sections = {"SYNOPSIS": roff(f"{name} COMMAND [ARGUMENTS]")}
            sections["COMMANDS"] = roff_list(members)
            pages = [f"{member.replace(' ', '-')}(1)" for member, _ in members]
            related = ["fluxres-config(5)", *pages] if entry is FLUXRES else related + pages
        else:
            parser, _ = entry.load(name)
            example = parser.example
            sections = {
                "SYNOPSIS": roff(_synopsis(parser)),
                "DESCRIPTION": roff_paragraphs(parser.description or ""),
                "ARGUMENTS": roff_list(_arguments(parser)),
                "NOTES": roff_paragraphs(parser.notes),
            }
        sections["EXAMPLES"] = f".nf\n{roff(example)}\n.fi"
        sections["SEE ALSO"] = ".ad l\n.nh\n" + roff(", ".join(related))
        page = name.replace(" ", "-")
        yield f"{page}.1", man_page(page, 1, entry.summary, sections)


def _link(name: str, text: str) -> str:
    return f"[`{text}`](#{name.lower().replace(' ', '-')})"


def _synopsis(parser: Parser) -> str:
    return " ".join([parser.prog, "[FLAGS]", *map(_value, parser.positionals)])


def _arguments(parser: Parser) -> list[tuple[str, str]]:
    """How each argument is typed, and its help."""
    flags = [flag for flag in dict.fromkeys(parser.flags.values()) if flag.dest != "help"]
    rows = [(str(one.metavar or one.dest), one.help) for one in parser.positionals]
    rows += [(f"{', '.join(one.option_strings)} {_value(one)}".strip(), one.help) for one in flags]
    return [(a, (b or "").replace("%%", "%")) for a, b in rows if b != argparse.SUPPRESS]


def _value(action: argparse.Action) -> str:
    form = {0: "", "?": "[{}]", "*": "[{}...]", "+": "{}..."}.get(action.nargs, "{}")
    return form.format(action.metavar or action.dest.upper())
