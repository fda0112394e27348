"""Lets a request on rank 0 learn which jobs it would harm, and act before any other job starts."""

import contextlib
import errno
from collections.abc import AsyncIterator

from fluxres.broker import rc
from fluxres.broker.module import Context
from fluxres.model.errors import describe
from fluxres.model.impact import Change, Impact

DRAIN_OR_FORCE = "Use 'fluxres resource drain --wait' first, or --force to go on"


@contextlib.asynccontextmanager
async def starts_paused(context: Context, change: Change, *, force: bool) -> AsyncIterator[Impact]:
    """No job starts inside the block, so no running job is harmed that the impact does not name.

    If the job service does not answer, jobs may still be running. That raises unless forced.
    """
    async with context.client.stream("job-manager.impact", change.to_json(), rank=0) as responses:
        try:
            impact = Impact(**(await anext(responses)).json())
        except OSError as error:
            if not force and _has_job_service(context):
                raise OSError(
                    errno.EBUSY,
                    f"nothing was changed: cannot tell which jobs run ({describe(error)}). "
                    "Run 'fluxres module load jobs' first, or use --force to go on",
                ) from None
            impact = Impact()
        yield impact


def _has_job_service(context: Context) -> bool:
    entry = rc.entries_for(context.config.settings.rc, 0).get("jobs")
    return entry is not None and entry.load


def refusal(action: str, effects: list[str], mend: str = DRAIN_OR_FORCE) -> OSError:
    """`action` is the subject of the sentence, such as "the reload"."""
    text = f"nothing was changed: {action} would {', and '.join(effects)}. {mend}"
    return OSError(errno.EBUSY, text)
