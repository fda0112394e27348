"""Turns a script's `#SBATCH` lines into flags of `fluxres batch`, by sbatch(1)'s meanings."""

import re
from collections import deque
from collections.abc import Callable, Iterator

from fluxres.cli.batch.directives import Directive, split_words
from fluxres.cli.output import warn
from fluxres.model.errors import InputError, brief, located, quote
from fluxres.model.hostlist import Hostlist

Translate = Callable[[str], list[str]]

_MARK = re.compile(r"#SBATCH(?=\s|$)")
_NEAR_MARK = re.compile(r"\s*#SBATCH\s*-", re.IGNORECASE)
_LEAST_LIKENESS = 0.88
_MAX_ARRAY = 200_000
_MAX_NAMED = 30


def _flag(name: str, suffix: str = "") -> Translate:
    return lambda value: [f"--{name}={value}{suffix}"]


def _nodes(value: str) -> list[str]:
    """Of a range, the least is what Slurm may give too."""
    return [f"--nodes={value.partition('-')[0]}"]


def _time(value: str) -> list[str]:
    minutes_and_seconds = re.sub(r"^([0-9]+):([0-9]+)$", r"\1m\2s", value)
    return [f"--time-limit={minutes_and_seconds}"]


def _memory(per: str) -> Translate:
    def translate(value: str) -> list[str]:
        if per == "node" and re.fullmatch("0+[a-zA-Z]?", value):  # All that a node has.
            return ["--exclusive"]
        return [f"--mem={value}{'M' if value.isdecimal() else ''}/{per}"]

    return translate


def _gpus(per: str) -> Translate:
    """[TYPE:]COUNT. A type is asked for as a property of the node."""

    def translate(value: str) -> list[str]:
        kind, _, count = value.rpartition(":") if value[-1:].isdigit() else (value, "", "1")
        if not count.isdecimal() or (not kind and value != count):
            kind, count = value, "1"
        return [f"--gpus-per-slot={count}/{per}", *([f"--requires={kind}"] if kind else [])]

    return translate


def _gres(value: str) -> list[str]:
    name, _, rest = value.removeprefix("gres/").partition(":")
    if name.lower() != "gpu" or "," in value:
        raise InputError(f"of {quote(value)}, only gpu[:TYPE][:COUNT] has a counterpart here")
    return _gpus("node")(rest or "1")


def _array(value: str) -> list[str]:
    ids, percent, most = value.partition("%")
    parts: list[str] = []
    for part in ids.split(","):
        if match := re.fullmatch(r"([0-9]{1,9})-([0-9]{1,9}):([1-9][0-9]{0,8})", part.strip()):
            steps = range(int(match[1]), int(match[2]) + 1, int(match[3]))
            parts += map(str, steps[: _MAX_ARRAY + 1])
        else:
            parts.append(part)
    return [f"--cc={','.join(parts)}{percent}{most}"]


def _constraint(value: str) -> list[str]:
    if set(value) & set("[*"):
        raise InputError(f"{quote(value)} counts or matches nodes: only &, | and ( ) are taken")
    return [f"--requires={re.sub('[&,]', ' and ', value).replace('|', ' or ')}"]


def _nodelist(value: str) -> list[str]:
    return [f"--requires=host:{value}", f"--nodes={len(Hostlist.parse(value))}"]


def _begin(value: str) -> list[str]:
    return [
        f"--begin-time={value}s" if re.fullmatch(r"now\+[0-9]+", value) else f"--begin-time={value}"
    ]


def _signal(value: str) -> list[str]:
    return [f"--signal={re.sub('^[RB]+:', '', value)}"]


def _export(value: str) -> list[str]:
    """Slurm gives a job that exports little a login's variables. These stand for them."""
    first, *others = value.split(",")
    names = others if first.upper() in ("ALL", "NONE", "NIL") else [first, *others]
    kept = [] if first.upper() == "ALL" else ["-*", "PATH", "HOME", "USER", "LOGNAME", "SHELL"]
    return [f"--env={rule.replace('$', '$$')}" for rule in [*kept, *names]]


_WITH_VALUE: dict[str, Translate] = {
    "-N --nodes": _nodes,
    "-n --ntasks": _flag("nslots"),
    "-c --cpus-per-task": _flag("cores-per-slot"),
    "--ntasks-per-node --tasks-per-node": _flag("slots-per-node"),
    "--mem": _memory("node"),
    "--mem-per-cpu": _memory("core"),
    "-G --gpus": _gpus("job"),
    "--gpus-per-node": _gpus("node"),
    "--gpus-per-task": _gpus("slot"),
    "--gres": _gres,
    "-t --time": _time,
    "-J --job-name": _flag("job-name"),
    "-o --output": _flag("output"),
    "-e --error": _flag("error"),
    "-i --input": _flag("input"),
    "--open-mode": lambda value: [f"--setopt=output.mode={value.lower()}"],
    "-D --chdir": _flag("cwd"),
    "-p --partition": _flag("queue"),
    "-A --account": _flag("bank"),
    "-a --array": _array,
    "-d --dependency": _flag("dependency"),
    "-b --begin": _begin,
    "-C --constraint": _constraint,
    "-w --nodelist": _nodelist,
    "-x --exclude": lambda value: [f"--requires=not host:{value}"],
    "-L --licenses": lambda value: [f"--pool={one.replace(':', '=')}" for one in value.split(",")],
    "--signal": _signal,
    "--export": _export,
    "--comment": lambda value: [f"--setattr=user.comment={value}"],
}
_WITHOUT_VALUE = {
    "--exclusive": ["--exclusive"],
    "--requeue": ["--requeue"],
    "--no-requeue": ["--requeue=0"],
    "-H --hold": ["--urgency=hold"],
    "-k --no-kill": ["--keep-going"],
    "-W --wait": ["--wait"],
    "-Q --quiet": ["--quiet"],
    "--parsable": [],
}
WITH_VALUE = {name: one for names, one in _WITH_VALUE.items() for name in names.split()}
WITHOUT_VALUE = {name: flags for names, flags in _WITHOUT_VALUE.items() for name in names.split()}


def sbatch_directives(script: str) -> list[Directive]:
    """As in Slurm, they end at the first command."""
    found, first_command = [], 0
    unknown: dict[str, int] = {}  # The first line of each option that has no counterpart.
    for number, line in enumerate(script.split("\n"), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            first_command = first_command or number
        elif _MARK.match(line) and first_command:
            warn(f"#SBATCH lines end at line {first_command}, so line {number} is a comment")
            break
        elif mark := _MARK.match(line):
            with located(f"line {number}"):
                words = split_words(line[mark.end() :])
                lacking: list[str] = []
                found.append(Directive(number, list(_translated(words, lacking))))
            for name in lacking:
                unknown.setdefault(name, number)
        elif _NEAR_MARK.match(line) and not first_command:
            warn(f"line {number} is a comment: a directive begins with exactly '#SBATCH '")
    if unknown:
        raise InputError(_refusal(unknown))
    given = {word.partition("=")[0] for _, words in found for word in words}
    if "--nodes" in given and given & {"--cores-per-slot", "--mem", "--gpus-per-slot"}:
        # Slurm then runs one task on each node, where -N alone takes whole nodes.
        found.insert(0, Directive(found[0].line, ["--slots-per-node=1"]))
    if "--exclusive" in given and not given & {"--nodes", "--nslots"}:
        found.insert(0, Directive(found[0].line, ["--nodes=1"]))
    return found


def _translated(line: list[str], lacking: list[str]) -> Iterator[str]:
    """Options that have no counterpart are added to `lacking`."""
    words = deque(line)
    while words:
        word = words.popleft()
        name, equals, value = word.partition("=") if word[:2] == "--" else (word[:2], "", word[2:])
        if name in WITHOUT_VALUE and not (value or equals):
            yield from WITHOUT_VALUE[name]
        elif word[:1] != "-":
            raise InputError(
                f"#SBATCH {quote(word)} is no option: begin it with a plain '-', "
                "or quote it if it is part of a value"
            )
        elif name not in WITH_VALUE:
            lacking.append(word if name in WITHOUT_VALUE else name)
            while words and words[0][:1] != "-":  # Its value.
                words.popleft()
        elif not (value := value or (words.popleft() if words and not equals else "")):
            raise InputError(f"#SBATCH {name} lacks its value: add one")
        elif value.startswith("="):
            raise InputError(f"#SBATCH {name} has a stray '=': write {name} VALUE")
        else:
            with located(f"#SBATCH {name}"):
                yield from WITH_VALUE[name](value)


def _refusal(unknown: dict[str, int]) -> str:
    """Names all the options at once, so that one edit mends the script."""
    if len(unknown) == 1:
        ((name, line),) = unknown.items()
        guess = f"did you mean {meant}? Else " if (meant := _meant_by(name)) else ""
        mend = f"{guess}remove it, or write ##SBATCH"
        return f"line {line}: #SBATCH {quote(name)} has no counterpart here: {mend}"
    places = []
    for name, line in list(unknown.items())[:_MAX_NAMED]:
        guess = f"; did you mean {meant}?" if (meant := _meant_by(name)) else ""
        places.append(f"{brief(name)} (line {line}{guess})")
    more = f" and {len(unknown) - _MAX_NAMED} more" if len(unknown) > _MAX_NAMED else ""
    return (
        f"these #SBATCH options have no counterpart here: {', '.join(places)}{more}. "
        "Remove them, or write ##SBATCH"
    )


def _meant_by(word: str) -> str:
    """Telling the author of a misspelled option to remove it would change what the job gets."""
    import difflib

    if "=" in word or word.endswith(("-per-gpu", "-per-core", "-per-socket")):  # Slurm has these.
        return ""
    known = [*WITH_VALUE, *WITHOUT_VALUE]
    return "".join(difflib.get_close_matches(word[:80].lower(), known, 1, _LEAST_LIKENESS))
