"""What a job's shell would do for the command of `alloc`, which runs here and has no shell."""

import contextlib
import os
import resource
import signal
import time
from collections.abc import Iterator

from fluxres.broker.launch.command import PASSED_SIGNALS
from fluxres.cli.arguments import Args, Parser, UsageError
from fluxres.cli.output import warn
from fluxres.client.jobs import inheritance
from fluxres.client.jobs import options as read
from fluxres.client.jobs.options import Options
from fluxres.model.errors import located


class LocalShell:
    """Bad options are refused when it is made, which is before the job waits."""

    def __init__(self, options: Options) -> None:
        if options.setopt:
            raise UsageError("-o is for a job's shell, and COMMAND runs here without one: add --bg")
        with located("--rlimit"):
            self._limits = inheritance.rlimits(read.several(options.rlimit))
        self._files = options.read_all("add_file", read.job_file)
        self._warning = options.read("signal", read.warning_signal, None)
        if self._warning and self._warning.signum not in PASSED_SIGNALS:
            raise UsageError("--signal: only USR1 and USR2 can reach COMMAND: use one, or add --bg")

    @contextlib.contextmanager
    def applied(self, expiration: float) -> Iterator[dict[str, str]]:
        """Yields variables for the command. The instance must have checked the files' names."""
        self._set_limits()
        with contextlib.ExitStack() as closing:
            if (warning := self._warning) and expiration:
                # This process passes the signal on to the command.
                signal.signal(signal.SIGALRM, lambda *_: os.kill(os.getpid(), warning.signum))
                left_s = expiration - warning.timeleft_s - time.time()
                signal.setitimer(signal.ITIMER_REAL, max(left_s, 1.0))
                closing.callback(signal.setitimer, signal.ITIMER_REAL, 0)
            yield self._write_files(closing) if self._files else {}

    def _set_limits(self) -> None:
        from fluxres.shell.spawn import changed_limits

        limits, capped = changed_limits(self._limits)
        for kind, limit in limits.items():
            resource.setrlimit(kind, limit)
        if capped:
            warn(f"--rlimit: the hard limit here is lower for {', '.join(capped)}, and so applies")

    def _write_files(self, closing: contextlib.ExitStack) -> dict[str, str]:
        import tempfile

        folder = closing.enter_context(tempfile.TemporaryDirectory(prefix="fluxres-alloc-"))
        for file in self._files:
            os.makedirs(os.path.dirname(path := os.path.join(folder, file.name)), exist_ok=True)
            with open(path, "wb") as copy:
                copy.write(file.data)
            os.chmod(path, file.permissions)
        return dict.fromkeys(("FLUXRES_JOB_TMPDIR", "FLUX_JOB_TMPDIR"), folder)


def broker_settings(args: Args) -> list[str]:
    """The config settings that --broker-opts stands for."""
    if not args.broker_opts:
        return []
    from fluxres.cli.batch import nest

    nest.add_broker_flags(parser := Parser("fluxres nest", "", ""))
    words = [word for text in args.broker_opts for word in text.split(",")]
    try:
        return nest.settings_from(parser.read(words))
    except UsageError as error:
        raise UsageError(f"--broker-opts: {error}") from None
