"""Finds the command that was typed, runs it, and turns every failure into one line."""

import io
import os
import signal
import sys

import fluxres
from fluxres._heap import lasting
from fluxres.cli.arguments import UsageError
from fluxres.cli.commands import FLUXRES, Command, Group
from fluxres.model.errors import InputError, describe, inert, quote


def main() -> int:
    _fill_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _dispatch("fluxres", FLUXRES, sys.argv[1:])
        print(end="", flush=True)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except (InputError, OSError, UsageError) as error:
        if isinstance(error, OSError):  # Otherwise Python retries a failed stdout as it exits.
            _flush_or_discard()
        if isinstance(error, BrokenPipeError):
            return 128 + signal.SIGPIPE
        print(f"fluxres: {inert(describe(error))}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    return status


def _fill_closed_streams() -> None:
    """Open /dev/null in place of a closed stdin, stdout or stderr.

    Otherwise a socket would take the free descriptor, and receive the command's output.
    """
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(fd, True)
        name = ("stdin", "stdout", "stderr")[fd]
        setattr(sys, name, open(fd, "w" if fd else "r", closefd=False))  # noqa: SIM115
    os.close(fd)


def _flush_or_discard() -> None:
    try:
        print(end="", flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _dispatch(name: str, entry: Command | Group, words: list[str]) -> int:
    """Run the command that `words` name within `entry`, and return its exit status."""
    if isinstance(entry, Command):
        with lasting():
            parser, run = entry.load(name)
        return int(run(parser.read(words)) or 0)
    word = words[0].strip() if words else ""
    if word == "help" and len(words) > 1:
        return _dispatch(name, entry, [*words[1:], "--help"])
    if word in ("-h", "--help", "help"):
        _print_help(name, entry)
        return 0
    if entry is FLUXRES and word in ("-V", "--version", "version"):
        print(f"fluxres {fluxres.__version__}")
        return 0
    if key := entry.find(word):
        return _dispatch(f"{name} {key}", entry.members[key], words[1:])
    import difflib

    nearest = difflib.get_close_matches(word[:80], entry.members, n=1)
    raise UsageError(
        (f"no command {quote(word)}" if word else "a command is needed")
        + (f": did you mean '{nearest[0]}'? Use" if nearest else ": use")
        + f" one of {', '.join(entry.members)} (see '{name} --help')"
    )


def _print_help(name: str, group: Group) -> None:
    summary = f"{group.summary[0].upper()}{group.summary[1:].rstrip('.')}."
    print(f"usage: {name} COMMAND [ARGUMENTS]\n\n{summary}\n\ncommands:")
    for key, member in group.members.items():
        print(f"  {key:<12} {member.summary}")
    print(f"\nEach command has --help.\n\nexample:\n  {group.example}")
