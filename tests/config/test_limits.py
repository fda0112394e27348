"""Input past a limit is refused before it costs much memory."""

import json
import re

import pytest

from tests.config.files import entry, r_of, write
from tests.instance import error_line, run

CONFIG, DECODE = "config check input", "R decode input"
INPUTS = {
    "a large config": (CONFIG, lambda: "#" * (2**22 + 1), "4 MiB"),
    "nested arrays": (CONFIG, lambda: "a = " + "[" * 10**6, "32 levels"),
    "a long key": (CONFIG, lambda: "a = {" + "a." * 10**5 + "a = 1}", "line 1: .* 32 levels"),
    "many long keys": (
        CONFIG,
        lambda: "".join(f"k{i}.{'a.' * 900}a = 1\n" for i in range(2000)),
        "32 levels",
    ),
    "many hosts": (CONFIG, lambda: entry("a[1-2000000]") + entry("b[1-2000000]"), "2097152"),
    "many names": (CONFIG, lambda: entry("n[1-100000]x") * 2000, "524288"),
    "many names together": (
        CONFIG,
        lambda: entry("a[1-70000]x") + entry("b[1-70000]x"),
        "^input: .*131072",
    ),
    "many repeats": (CONFIG, lambda: entry("n[1-1000000],n[1-1000000]"), "131072"),
    "many ranks": (DECODE, lambda: r_of("0-9999999", "n[0-9999999]", core="0"), "2097152"),
    "a large R": (DECODE, lambda: json.dumps({"execution": [{}] * 2**21}), "4194304"),
    "nested JSON": (DECODE, lambda: "[" * 10**6, "64 deep"),
    "ranks of one host": ("R encode -r 0-2000000", str, "131072"),
    "a long host list": ("hostlist < input", lambda: "a\n" * 10**7, "131072"),
    "many host lists": ("hostlist" + " 'n[1-100000]x'" * 1000, str, "524288"),
    "endless input": ("hostlist < /dev/zero", str, "32 MiB"),
}


@pytest.mark.parametrize(("command", "content", "limit"), INPUTS.values(), ids=INPUTS)
def test_refused_within_200_mb(command, content, limit):
    write("input", content())
    result = run("sh", "-c", f"ulimit -v 195000 && exec fluxres {command}", check=False)
    assert re.search(limit, error_line(result))
