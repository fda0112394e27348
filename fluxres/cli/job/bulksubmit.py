"""Queue one job for each line of stdin, which replaces {} in the command and in the flags.

The inputs may also follow the command: '::: A B C' gives them, and ':::: FILE' reads them. Several
lists give a job for each combination, with {0}, {1} and so on for its inputs. A list after ':::+'
or '::::+' runs alongside the others. {./} is an input's last part, {.//} its folder, {.%} the input
without its suffix, and {seq} the job's number from 0. 'fluxres job rerun' repeats those that fail.
"""

import itertools
import math
import os
import random
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.cli.job import flags, submit, tags
from fluxres.cli.job.submit import MAX_JOBS, Request
from fluxres.model.errors import InputError, inert, quote
from fluxres.model.idset import IdSet

EXAMPLE = """\
ls *.dat | fluxres bulksubmit --wait --output {}.log ./fit {}
fluxres bulksubmit -n {0} ./solve {1} ::: 2 4 8 :::: meshes.txt"""

_MARKS = (":::", "::::", ":::+", "::::+")
_MAX_INPUT_BYTES = 64 * 2**20
_MAX_REQUEST_CHARS = 2**20  # Of the items in one request.


class _Inputs(NamedTuple):
    items: list[str]
    is_linked: bool = False


def configure(parser: Parser) -> None:
    submit.configure(parser)
    parser.add_flag("--shuffle", help="submit the jobs in random order")
    parser.add("--sep TEXT", "what divides inputs: a newline; or such as '\\0', or none for spaces")
    parser.add(
        "--define NAME=CODE",
        "let {.NAME} stand for this Python expression of the input x",
        action="append",
        default=[],
    )


def run(args: Args) -> int:
    methods = tags.PATH_METHODS | dict(map(_method, vars(args).pop("define")))
    command, lists = _split(args.command, vars(args).pop("sep"))
    args.command = command or ["{}"]
    jobs = list(enumerate(_combinations(lists)))
    if args.shuffle:
        random.shuffle(jobs)

    def one_by_one() -> Iterator[Request]:
        for number, inputs in jobs:
            numbers = {"seq": number, "seq1": number + 1}
            yield from submit.copies_of(tags.Tags(numbers, inputs, methods).fill(args))

    if args.dry_run or args.verbose:
        for request in one_by_one():
            flags.jobspec_of(request.args.command, flags.options_of(request.args))
            print(inert(f"bulksubmit: submit {shlex.join(request.args.command)}"), flush=True)
    if args.dry_run:
        return 0
    items = [inputs[0] for _, inputs in jobs]
    is_plain = len(lists) == 1 and args.cc is None and args.bcc is None and not args.shuffle
    if is_plain and tags.instance_can_fill(args, sweep=True):
        return submit.submit_all(args, lambda: _in_few_requests(args, items))
    return submit.submit_all(args, one_by_one)


def _in_few_requests(args: Args, items: list[str]) -> Iterator[Request]:
    """Each job has its line's number as its id of --cc."""
    first = chars = 0
    for end, item in enumerate(items, 1):
        chars += len(item) + 4
        if chars > _MAX_REQUEST_CHARS or end == len(items):
            yield Request(args, IdSet.from_ranges([(first + 1, end)]), items[first:end])
            first, chars = end, 0


def _method(text: str) -> tuple[str, tags.Method]:
    name, _, code = text.partition("=")
    try:
        expression = compile(code.strip(), name, "eval")
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"--define {quote(text)} is not NAME=EXPRESSION: {error}") from None

    def method(x: str) -> object:
        try:
            return eval(expression, {"x": x, "os": os, "math": math})  # The user's own code.
        except Exception as error:
            raise UsageError(f"--define {quote(text)} fails for {quote(x)}: {error!r}") from None

    return name.strip(), method


def _split(words: list[str], separator: str | None) -> tuple[list[str], list[_Inputs]]:
    """The command, and the lists of inputs."""
    marks = [at for at, word in enumerate(words) if word in _MARKS]
    lists = []
    for at, end in itertools.pairwise([*marks, len(words)]):
        mark, items = words[at], words[at + 1 : end]
        if mark.startswith("::::"):
            if len(items) != 1:
                raise UsageError(f"{mark} takes one file, or - for stdin")
            items = _read(items[0], separator)
        lists.append(_Inputs(items, mark.endswith("+")))
    if all(inputs.is_linked for inputs in lists):
        lists.insert(0, _Inputs(_read("-", separator)))
    return words[: marks[0]] if marks else words, lists


def _read(path: str, separator: str | None) -> list[str]:
    with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
        data = file.read(_MAX_INPUT_BYTES + 1)
    if len(data) > _MAX_INPUT_BYTES:
        raise InputError(f"the inputs in {quote(path)} are over 64 MiB: split them")
    text = data.decode("utf-8-sig", errors="surrogateescape")
    if separator is None or separator in ("\n", "\\n"):
        items = [line.strip() for line in re.split("[\r\n]", text)]
    elif separator.lower() == "none" or not separator:
        items = text.split()
    else:
        items = text.split(separator.replace("\\0", "\0").replace("\\t", "\t").replace("\\n", "\n"))
    if any("\0" in item for item in items):
        raise InputError(
            f"the inputs in {quote(path)} have a NUL: to split there, give --sep='\\0'. "
            "If they are UTF-16, save them as UTF-8"
        )
    return list(filter(None, items))


def _combinations(lists: list[_Inputs]) -> Iterator[list[str]]:
    free = [inputs.items for inputs in lists if not inputs.is_linked]
    if not all(inputs.items for inputs in lists):
        raise InputError("a list of inputs is empty, so there is no job: give at least one input")
    if (count := math.prod(map(len, free))) > MAX_JOBS:
        raise InputError(f"that is {count} jobs, and the limit is {MAX_JOBS}: give fewer inputs")
    for number, chosen in enumerate(map(iter, itertools.product(*free))):
        yield [items[number % len(items)] if linked else next(chosen) for items, linked in lists]
