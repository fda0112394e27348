"""LBNL's Node Health Check exits with 0 if its config file is missing, having checked nothing."""

import getopt
import os
import shutil
from collections.abc import Sequence

_OPTIONS = "D:I:Vac:de:fhjl:m:n:pqr:t:vx"  # Those of NHC 1.5.
_SETTINGS_FILES = ("/etc/sysconfig/nhc", "/etc/default/nhc")  # Each may name another config.


def missing_config(command: Sequence[str]) -> str:
    """The config file that this call of NHC needs and lacks.

    Empty if the file is there, if the command is not NHC, or if we cannot tell which file it reads.
    """
    if not command or os.path.basename(command[0]) != "nhc":
        return ""
    if not (program := shutil.which(command[0])):
        return ""
    try:
        options, words = getopt.getopt(list(command[1:]), _OPTIONS)
    except getopt.GetoptError:
        return ""
    given = dict(options) | dict(word.partition("=")[::2] for word in words)
    if "-e" in given:  # The check is on the command line.
        return ""
    if named := given.get("CONFFILE") or given.get("-c"):
        return "" if os.path.isfile(named) else named
    if (
        given.keys() & {"-D", "-n", "CONFDIR", "NAME"}
        or any(name.startswith("NHC_CFG_") for name in os.environ)
        or any(map(os.path.exists, _SETTINGS_FILES))
        or not _is_lbnl_nhc(program)
    ):
        return ""
    near = ("", "etc", "etc/nhc", "../etc", "../etc/nhc")
    folders = ["/etc/nhc", *(os.path.join(os.path.dirname(program), place) for place in near)]
    is_found = any(os.path.isfile(os.path.join(folder, "nhc.conf")) for folder in folders)
    return "" if is_found else "/etc/nhc/nhc.conf"


def _is_lbnl_nhc(program: str) -> bool:
    """A site's own script may be called nhc too."""
    with open(program, "rb") as file:
        return b"Node Health Check Script" in file.read(200)
