"""A job's own folder on a node, FLUX_JOB_TMPDIR. It holds the files that the jobspec brought."""

import os
from collections.abc import Iterable


def make(folder: str, files: Iterable[tuple[str, int, bytes]]) -> None:
    """Each file is a name, its permissions and its data."""
    os.makedirs(folder, 0o700, exist_ok=True)
    for name, permissions, data in files:
        os.makedirs(os.path.dirname(path := os.path.join(folder, name)), 0o700, exist_ok=True)
        with open(path, "wb") as file:
            file.write(data)
        os.chmod(path, permissions)


def remove(folder: str) -> None:
    try:
        os.rmdir(folder)
    except OSError:
        import shutil  # It is slow to import, and most jobs leave the folder empty.

        shutil.rmtree(folder, ignore_errors=True)
