"""One call to a provider, and what came of it."""

from typing import NamedTuple

from fluxres.config.pools import Provider
from fluxres.model.duration import format_duration
from fluxres.model.errors import brief, describe
from fluxres.modules.pool.loans import Loan
from fluxres.modules.pool.plugin import GONE
from fluxres.process.run import run_command


class Answer(NamedTuple):
    failure: str = ""
    is_gone: bool = False
    line: str = ""  # The last that it printed.


async def call(provider: Provider, action: str, pool: str, loan: Loan) -> Answer:
    if action not in provider.commands:
        return Answer()
    timeout_s = provider.setup_timeout_s if action == "setup" else provider.timeout_s
    ours = {"FLUXRES_POOL": pool, "FLUXRES_CLAIM": loan.claim, "FLUXRES_ITEM": loan.item}
    try:
        outcome = await run_command(
            provider.commands[action], timeout_s=timeout_s, env=provider.environment | ours
        )
    except OSError as error:
        return Answer(f"{action}: {describe(error)}")
    if outcome.status == 0:
        return Answer(line=_last_line(outcome.stdout))
    after = f" after {format_duration(timeout_s)}" if outcome.status is None else ""
    words = brief(_last_line(outcome.stderr) or _last_line(outcome.stdout), 300)
    what = f"setup of {loan.item}" if action == "setup" else action
    failure = f"{what} {outcome.ending}{after}: {words}".removesuffix(": ")
    return Answer(failure, outcome.status == GONE and action in ("renew", "release"))


def _last_line(output: bytes) -> str:
    return output.decode("utf-8-sig", "replace").strip().rpartition("\n")[2].strip()
