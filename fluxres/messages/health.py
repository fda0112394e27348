"""The `health` service, which runs a check on its own rank."""

from fluxres.wire.typed import Rpc, Seconds, Struct


class CheckResult(Struct):
    fault: str  # The reason for a drain. It is empty if the check passed.
    has_passed: bool  # Whether any check has passed here. Rank 0 forgets that when it restarts.
    is_fatal: bool = False  # Whether the node must be drained whatever the cap.


class RunCheck(Rpc[CheckResult]):
    """Run a health check on the rank that gets this."""

    topic = "health.run"
    command: list[str]
    timeout: Seconds
