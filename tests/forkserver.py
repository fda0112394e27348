"""The server of forked.py: `forkserver.py FD [modules]`. It ends when its link closes."""

import contextlib
import json
import os
import signal
import socket
import sys

from fluxres._heap import lasting


def load(with_modules):
    """Only what such a command imports anyway, so that a missing import still fails."""
    import fluxres.cli.main
    import fluxres.client

    if with_modules:
        import jsonschema  # noqa: F401

        import fluxres.cli.start
        from fluxres.broker import loader, rc

        for entry in rc.read_rc():
            kind = loader.find_class(entry.name, entry.target)
            loader.find_class(entry.name, getattr(kind, "target", entry.target))
    return fluxres.cli.main.main


def become(streams, words, env, cwd, new_session, ignored):
    for number, fd in enumerate(streams):
        os.dup2(fd, number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = words
    sys.path[:0] = map(os.path.abspath, filter(None, env.get("PYTHONPATH", "").split(os.pathsep)))
    if new_session:
        os.setsid()
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        usual = signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL
        signal.signal(number, signal.SIG_IGN if number in ignored else usual)


def serve(link):
    """Answers an order with a pid, and a pid with its status or null. Returns only in a fork."""
    link.send(b"ready")
    is_fork = False
    while not is_fork:
        text, fds, _, _ = socket.recv_fds(link, 2**18, 4)
        if not text:
            sys.exit()
        request, (asker, *streams) = json.loads(text), fds
        if not streams:
            ended, status = os.waitpid(request, os.WNOHANG)
            answer(asker, os.waitstatus_to_exitcode(status) if ended else None)
        elif is_fork := not os.fork():
            become(streams, *request)
            answer(asker, os.getpid())
        for fd in fds:
            os.close(fd)


def answer(asker, value):
    with contextlib.suppress(BrokenPipeError):  # Its test has timed out.
        os.write(asker, json.dumps(value).encode())


if __name__ == "__main__":
    with lasting():
        main = load("modules" in sys.argv)
    with socket.socket(fileno=int(sys.argv[1])) as link:
        serve(link)
    sys.exit(main())
