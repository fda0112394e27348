"""The health module on every rank: runs the check that it is given, and words its failure."""

from fluxres.broker.module import Module, Request, rpc
from fluxres.model.duration import format_duration
from fluxres.model.errors import InputError, describe, quote
from fluxres.modules.health import nhc
from fluxres.process.run import Outcome, run_command
from fluxres.wire.message import Json

MAX_OUTPUT_BYTES = 2000  # Fits in a drain's reason even if each byte becomes U+FFFD.


class HealthModule(Module):
    # Whether a check has passed here. Rank 0 forgets that when it restarts, and so is told again.
    _has_passed = False

    @rpc("run")
    async def run(self, request: Request) -> Json:
        command, timeout_s = request.get("command", list), request.get("timeout", float)
        if not all(isinstance(word, str) for word in command):
            raise InputError("health.run: the command must be an array of strings")
        fault = await self._check(command, timeout_s)
        self._has_passed |= not fault
        return {"fault": fault, "has_passed": self._has_passed}

    async def _check(self, command: list[str], timeout_s: float) -> str:
        uri = self.broker.settings.uri(self.rank)
        try:
            outcome = await run_command(
                command,
                timeout_s=timeout_s,
                env={"FLUXRES_URI": uri, "FLUX_URI": uri},
                max_output_bytes=MAX_OUTPUT_BYTES,
                merge_output=True,
            )
            if outcome.status == 0 and (path := nhc.missing_config(command)):
                return f"health check: NHC checked nothing, since {quote(path)} is missing"
        except OSError as error:
            return f"health check: {describe(error)}"
        return fault_of(outcome, timeout_s)


def fault_of(outcome: Outcome, timeout_s: float) -> str:
    """The reason for a drain; empty if the check passed."""
    if outcome.status == 0:
        return ""
    data, half = outcome.stdout, MAX_OUTPUT_BYTES // 2
    if outcome.truncated:
        data = data[:half] + b" [...] " + data[half:]
    output = data.decode(errors="replace").replace("\0", "\ufffd").strip()
    if output and (outcome.status or 0) > 0:
        return output
    after = f" after {format_duration(timeout_s)}" if outcome.status is None else ""
    return f"health check {outcome.ending}{after}" + (f": {output}" if output else "")
