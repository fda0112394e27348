"""Print a script that completes commands, flags, host names, racks and pools in your shell.

The script asks fluxres at each Tab, so it stays right when fluxres is upgraded.
"""

import argparse
from pathlib import Path

from fluxres.cli.arguments import Args, Parser, one_of

EXAMPLE = """\
eval "$(fluxres completion bash)"    # in ~/.bashrc
eval "$(fluxres completion zsh)"     # in ~/.zshrc, after compinit
fluxres completion fish > ~/.config/fish/completions/fluxres.fish"""
NOTES = """
For all users, save the script as /usr/share/bash-completion/completions/fluxres, as _fluxres in a
folder of zsh's $fpath, or as /etc/fish/completions/fluxres.fish. It asks fluxres at each Tab, so it
stays right after an upgrade.

Names come from the instance in FLUXRES_URI, if it answers within 1.5 s. Of more than 99 matches,
only the beginnings are listed: type on, and press Tab again.
"""


def configure(parser: Parser) -> None:
    shells = one_of(["bash", "zsh", "fish"])
    parser.add("shell SHELL", "bash, zsh or fish", type=shells)
    parser.add_argument("--line", help=argparse.SUPPRESS)


def run(args: Args) -> None:
    if args.line is None:
        print(Path(__file__).with_name(f"fluxres.{args.shell}").read_text(), end="")
        return
    from fluxres.cli.completion.candidates import complete

    # The scripts read the kind of completion, the word so far, and each candidate with its help.
    kind, typed, words = complete(args.line)
    print(kind, typed, sep="\n")
    for word, meaning in words.items():
        print(word, meaning, sep="\t")
