"""The environment that this process was given, for the programs that it starts."""

import os


def given_environment() -> dict[str, str]:
    """`os.environ`, without the LC_CTYPE that Python adds when it starts in the C locale."""
    environment = {name: value for name, value in os.environ.items() if name}
    if environment.get("LC_CTYPE") in ("C.UTF-8", "C.utf8", "UTF-8"):  # PEP 538.
        with open("/proc/self/environ", "rb") as file:
            entries = file.read().split(b"\0")
        del environment["LC_CTYPE"]
        for name, _, value in (entry.partition(b"=") for entry in entries):
            if name == b"LC_CTYPE":
                environment["LC_CTYPE"] = os.fsdecode(value)
    return environment
