"""on-terminal.py AWAITED REACTION COMMAND...: run COMMAND on a terminal, and copy what it shows.

Once AWAITED has been shown, REACTION is done: a shell command, or ^C to type that.
"""

import contextlib
import os
import pty
import signal
import subprocess
import sys

awaited, reaction, *command = sys.argv[1:]
pid, terminal = pty.fork()
if pid == 0:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execvp(command[0], command)
signal.alarm(60)
shown = b""
with contextlib.suppress(OSError):  # EIO, once nobody has the terminal open.
    while data := os.read(terminal, 4096):
        shown += data
        if reaction and awaited.encode() in shown:
            if reaction == "^C":
                os.write(terminal, b"\x03")
            else:
                subprocess.run(reaction, shell=True, check=True)
            reaction = ""
sys.stdout.buffer.write(shown)
status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
sys.exit(status if status >= 0 else 128 - status)
