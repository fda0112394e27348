"""Why a program did not start. Helper processes use this, so it imports next to nothing."""

import errno

_MENDS: dict[int | None, str] = {
    errno.ENOENT: "Check its name and PATH, and a script's #! line, which must not end in CRLF",
    errno.ENOEXEC: "A script must begin with #!, with no byte order mark before it",
}


def cannot_run(program: str, error: OSError) -> str:
    mend = _MENDS.get(error.errno, "Check its name and mode")
    return f"cannot run {program[:200]!r}: {error.strerror}. {mend}"
