import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from fluxres.topology import cdef

HEADERS = {
    "site": Path("/usr/include"),
    "bundled": Path(sysconfig.get_path("platlib"), "cmeel.prefix", "include"),
}


def test_the_generated_module_is_up_to_date(tmp_path):
    cdef.generate(tmp_path / "_ffi.py")
    committed = Path(cdef.__file__).with_name("_ffi.py")
    assert committed.read_text() == (tmp_path / "_ffi.py").read_text()


@pytest.mark.parametrize("folder", HEADERS.values(), ids=HEADERS)
def test_the_declarations_agree_with_the_headers(folder):
    if not shutil.which("cc") or not (folder / "hwloc.h").exists():
        pytest.skip("needs a C compiler and hwloc.h")
    # C refuses a second declaration that differs from the first.
    checks = re.sub(r"#define (\w+) (\d+)", r'_Static_assert(\1 == \2, "\1");', cdef.DECLARATIONS)
    source = f"#include <hwloc.h>\n#include <signal.h>\n#include <sys/prctl.h>\n{checks}"
    command = ["cc", "-fsyntax-only", f"-I{folder}", "-x", "c", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
