"""Parses XML into a tree of bounded size, and writes it in the form that every libhwloc reads.

A libhwloc that was built without libxml2 reads only what hwloc itself writes: no comments, no
single quotes, and seven escapes, each in one spelling. ElementTree would not do here, since it
writes other escapes and keeps no line numbers.
"""

import pyexpat
from collections.abc import Iterator

from fluxres.topology.errors import XML_ADVICE, ProbeError

MAX_DEPTH = 128
MAX_ELEMENTS = 100_000

_NO_ELEMENTS = pyexpat.errors.codes[pyexpat.errors.XML_ERROR_NO_ELEMENTS]
_ESCAPES = str.maketrans(
    {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"} | {c: f"&#{ord(c)};" for c in "\t\n\r"}
)


class Element:
    __slots__ = ("attributes", "children", "line", "tag", "text")

    def __init__(self, tag: str, attributes: dict[str, str], line: int) -> None:
        self.tag, self.attributes, self.line = tag, attributes, line
        self.children: list[Element] = []
        self.text = ""

    def get(self, name: str) -> str:
        return self.attributes.get(name, "")

    def info(self, name: str) -> str:
        """The value of one of hwloc's <info> children."""
        infos = (c for c in self.children if c.tag == "info" and c.get("name") == name)
        return next((info.get("value") for info in infos), "")

    def walk(self) -> Iterator["Element"]:
        """This element and all below it, in the document's order."""
        pending = [self]
        while pending:
            yield (element := pending.pop())
            pending += reversed(element.children)


def parse(data: bytes) -> Element:
    """Parse a document, and return its root. A fault raises a ProbeError that names the line."""
    body = data.lstrip()  # XML allows nothing before its declaration.
    skipped_lines = data.count(b"\n", 0, len(data) - len(body))
    # A file that was saved again as UTF-16 still declares UTF-8. With an encoding given here, expat
    # goes by the byte order mark and not by the declaration.
    parser = pyexpat.ParserCreate("UTF-8", intern=None)
    stack, count = [Element("", {}, 0)], 0

    def line() -> int:
        return parser.CurrentLineNumber + skipped_lines

    def fault(problem: str) -> ProbeError:
        return ProbeError(f"line {line()}: {problem}")

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal count
        if len(stack) > MAX_DEPTH:
            raise fault(f"elements nest deeper than the limit, {MAX_DEPTH}: {XML_ADVICE}")
        if (count := count + 1) > MAX_ELEMENTS:
            raise fault(f"more elements than the limit, {MAX_ELEMENTS}: describe one node only")
        element = Element(tag, attributes, line())
        stack[-1].children.append(element)
        stack.append(element)

    def characters(text: str) -> None:
        if not stack[-1].children:  # hwloc has text in leaves only.
            stack[-1].text += text

    def doctype(name: str, system_id: object, public_id: object, has_declarations: bool) -> None:
        if has_declarations:  # Entities and default attributes can expand without bound.
            raise fault("the DOCTYPE declares entities or other markup of its own: remove that")

    parser.buffer_text = True
    parser.buffer_size = 2**20
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda tag: stack.pop()
    parser.CharacterDataHandler = characters
    parser.StartDoctypeDeclHandler = doctype
    try:
        parser.Parse(body, True)
    except pyexpat.ExpatError as error:
        cause = pyexpat.ErrorString(error.code).removeprefix("not well-formed (").rstrip(")")
        if len(stack) > 1 and error.code == _NO_ELEMENTS:
            cause = f"it ends inside the element that line {stack[-1].line} opens"
        raise fault(f"not well-formed XML ({cause}): correct it, or {XML_ADVICE}") from None
    return stack[0].children[0]


def write(root: Element) -> str:
    dtd = "hwloc2.dtd" if root.get("version") else "hwloc.dtd"
    lines = ['<?xml version="1.0" encoding="UTF-8"?>', f'<!DOCTYPE topology SYSTEM "{dtd}">']
    _write_element(root, "", lines)
    return "\n".join(lines) + "\n"


def _write_element(element: Element, indent: str, lines: list[str]) -> None:
    attributes = "".join(f' {k}="{v.translate(_ESCAPES)}"' for k, v in element.attributes.items())
    opening = f"{indent}<{element.tag}{attributes}"
    if element.children:
        lines.append(f"{opening}>")
        for child in element.children:
            _write_element(child, indent + "  ", lines)
        lines.append(f"{indent}</{element.tag}>")
    elif element.text.strip():
        lines.append(f"{opening}>{element.text.translate(_ESCAPES)}</{element.tag}>")
    else:
        lines.append(f"{opening}/>")
