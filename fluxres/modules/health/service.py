"""The health module on every rank: runs the check that it is given, and words its failure."""

from fluxres.broker.module import Module, rpc
from fluxres.messages.health import CheckResult, RunCheck
from fluxres.model.duration import format_duration
from fluxres.model.errors import describe, quote
from fluxres.modules.health import nhc
from fluxres.process.run import Outcome, run_command

FATAL_STATUS = 199  # No common tool exits so, and so no script does by accident.
MAX_OUTPUT_BYTES = 2000  # Fits in a drain's reason even if each byte becomes U+FFFD.


class HealthModule(Module):
    _has_passed = False

    @rpc(RunCheck)
    async def run(self, check: RunCheck) -> CheckResult:
        fault, is_fatal = await self._check(check.command, check.timeout)
        self._has_passed |= not fault
        return CheckResult(fault, self._has_passed, is_fatal)

    async def _check(self, command: list[str], timeout_s: float) -> tuple[str, bool]:
        uri = self.context.uri
        try:
            outcome = await run_command(
                command,
                timeout_s=timeout_s,
                env={"FLUXRES_URI": uri, "FLUX_URI": uri},
                max_output_bytes=MAX_OUTPUT_BYTES,
                merge_output=True,
            )
            if outcome.status == 0 and (path := nhc.missing_config(command)):
                return f"health check: NHC checked nothing, since {quote(path)} is missing", False
        except OSError as error:
            return f"health check: {describe(error)}", False
        return fault_of(outcome, timeout_s), outcome.status == FATAL_STATUS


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
