"""Plain text as Markdown and as roff."""

import re
from collections.abc import Iterable, Sequence

import fluxres

Rows = Iterable[Sequence[str]]


def prose(text: str) -> str:
    """Keeps Markdown from reading the text's stars, brackets and underscores, outside code."""
    parts = text.split("`")
    parts[::2] = (re.sub(r"([*<\[]|\b_|_\b)", r"\\\1", part) for part in parts[::2])
    return "`".join(parts)


def table(header: Sequence[str], rows: Rows) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = ([" ".join(cell.split()).replace("|", r"\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def roff(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    text = re.sub(r"`([^`]*)`", r"\\fB\1\\fR", text)
    text = re.sub(r"(?m)^\.", r"\\&.", text)
    return re.sub(r"[^\x00-\x7f]", lambda found: rf"\[u{ord(found[0]):04X}]", text)


def roff_paragraphs(text: str) -> str:
    return "\n.PP\n".join(roff(paragraph) for paragraph in text.strip().split("\n\n"))


def roff_list(rows: Rows) -> str:
    return "\n".join(f".TP\n\\fB{roff(term)}\\fR\n{roff(text)}" for term, text in rows)


def man_page(name: str, section: int, summary: str, sections: dict[str, str]) -> str:
    """The sections are roff already. Those that are empty are left out."""
    head = f'.TH {name.upper()} {section} "" "fluxres {fluxres.__version__}" "fluxres manual"'
    parts = {"NAME": rf"{roff(name)} \- {roff(summary)}"} | sections
    return "\n".join([head, *(f".SH {title}\n{text}" for title, text in parts.items() if text), ""])
