"""A copy of fluxres that every user may read, as on a site. A checkout is often private."""

import atexit
import functools
import shutil
import subprocess
import tempfile
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

import fluxres


def _with_dependencies(name):
    found = {name}
    for need in map(Requirement, metadata.requires(name) or []):
        if not need.marker or need.marker.evaluate({"extra": ""}):
            found |= _with_dependencies(need.name)
    return found


@functools.cache
def pythonpath():
    """The copy is made at the first call, and removed when the tests end."""
    folder = Path(tempfile.mkdtemp(prefix="fluxres-installed-", dir="/tmp"))
    atexit.register(shutil.rmtree, folder)
    shutil.copytree(Path(fluxres.__file__).parent, folder / "fluxres")
    for name in _with_dependencies("fluxres"):
        for file in metadata.files(name):
            if ".." not in file.parts and file.locate().is_file():  # Commands lie outside.
                (folder / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file.locate(), folder / file)
    subprocess.run(["chmod", "-R", "a+rX,go-w", folder], check=True)
    return str(folder)
