import os

import pytest

from fluxres.shell.spawn import Launch, spawn


def _without_setsid(*_, **__):
    raise NotImplementedError("posix_spawn: setsid unavailable on this platform")


@pytest.mark.parametrize("posix_spawn", [os.posix_spawn, _without_setsid], ids=["usual", "conda"])
def test_a_task_gets_its_own_session_from_any_build_of_python(posix_spawn, monkeypatch, tmp_path):
    monkeypatch.setattr(os, "posix_spawn", posix_spawn)
    command = ["sh", "-c", "read -r _ _ _ _ _ session _ </proc/self/stat; echo $session"]
    with open(tmp_path / "out", "w") as out:
        pid = spawn(Launch(command, {"PATH": os.defpath}, [out.fileno()] * 3, (), {}, False, None))
    assert os.waitpid(pid, 0)[1] == 0
    assert (tmp_path / "out").read_text() == f"{pid}\n"
