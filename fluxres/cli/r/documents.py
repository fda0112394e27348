"""Reads the documents that the R tools work on, and writes their result."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.config.files import opened, read_text
from fluxres.model.errors import InputError
from fluxres.model.graph import Document, Graph, decode_document, read_document, write_jgf
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import encode_r

MAX_STDIN_BYTES = 32 * 2**20


class Input(NamedTuple):
    resources: ResourceSet
    graph: Graph | None = None
    is_r: bool = True

    @classmethod
    def of(cls, document: Document) -> "Input":
        resources = document.jgf if document.r is None else document.r
        assert resources is not None, "a document is R or JGF"
        return cls(resources, document.graph, document.r is not None)


def add_files(parser: Parser) -> None:
    parser.add_argument(
        "files", nargs="*", metavar="FILE", help="R or JGF; without any, the documents on stdin"
    )
    parser.add_json()


def read_one(path: str) -> Input:
    _refuse_terminal(path)
    with opened(path) as file:
        return Input.of(read_document(file))


def read_all(paths: Sequence[str], least: int = 1) -> list[Input]:
    inputs: list[Input] = []
    for path in paths or ["-"]:
        inputs += _read_stdin() if path == "-" else [read_one(path)]
    if len(inputs) < least:
        raise InputError(
            f"{least} or more documents are needed, and there are {len(inputs)}: "
            "name their files, or give them on stdin"
        )
    return inputs


def _refuse_terminal(path: str) -> None:
    if path == "-" and sys.stdin.isatty():
        raise UsageError("name a file, or pipe a document in")


def _read_stdin() -> list[Input]:
    _refuse_terminal("-")
    with opened("-") as file:
        return [Input.of(decode_document(d)) for d in _split(read_text(file, MAX_STDIN_BYTES))]


def _split(text: str) -> Iterator[object]:
    """JSON values, one after another. Files that were joined by cat may each bring a BOM."""
    decoder, at = json.JSONDecoder(), 0
    while True:
        while at < len(text) and text[at] in " \t\r\n\ufeff":
            at += 1
        if at == len(text):
            return
        try:
            value, at = decoder.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            raise InputError(f"not valid JSON: {error}. Correct it there") from None
        yield value


def carried_graph(inputs: Sequence[Input]) -> Graph | None:
    """A graph that came inside R stays inside the result."""
    return next((one.graph for one in inputs if one.is_r and one.graph), None)


def print_r(resources: ResourceSet, graph: Graph | None = None) -> None:
    if graph is None:
        print(json.dumps(encode_r(resources)))
        return
    r = encode_r(resources._replace(scheduling=None))
    others = "".join(
        f"{json.dumps(k)}: {json.dumps(v)}, " for k, v in (resources.scheduling or {}).items()
    )
    chunks = write_jgf(resources._replace(scheduling=None), graph)
    sys.stdout.write(f'{json.dumps(r)[:-1]}, "scheduling": {{{others}{next(chunks)[1:]}')
    sys.stdout.writelines(chunks)
    print("}")


def print_folded(args: Args, operation: Callable[[ResourceSet, ResourceSet], ResourceSet]) -> None:
    inputs = read_all(args.files, least=2)
    print_r(reduce(operation, (one.resources for one in inputs)), carried_graph(inputs))
