import subprocess
import sys

import pytest

# The child answers SIGTERM and exits. The orphan ignores it, and is in a session of its own.
FAMILY = """
(setsid sh -c "trap '' TERM; echo ready; while :; do sleep 1; done" &)
trap 'echo tidied >&2; exit' TERM; echo ready; while :; do sleep 1 & wait; done
"""
PROGRAM = """
import subprocess, sys
from fluxres.process import tree
tree.become_subreaper()
child = subprocess.Popen(["sh", "-c", sys.argv[1]], stdout=subprocess.PIPE)
child.stdout.readline(), child.stdout.readline()
assert len(tree.descendants()) >= 2
tree.kill_descendants(grace_s=float(sys.argv[2]))
print(tree.descendants(), {"asyncio", "typing"} & sys.modules.keys())
"""


@pytest.mark.parametrize(("grace_s", "is_tidy"), [(0, False), (2, True)])
def test_a_whole_tree_is_ended_after_its_grace_period(grace_s, is_tidy):
    command = [sys.executable, "-c", PROGRAM, FAMILY, str(grace_s)]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (result.stdout, "tidied" in result.stderr) == ("[] set()\n", is_tidy)
