"""The base class of scheduler plugins, and the schedulers that ship. See docs/develop/scheduler.md.

`main` loads a plugin in a process of its own. `shell` and `protocol` connect it to an instance, as
`harness` connects it to a test, and both pass it news through `driver`. A plugin takes jobs from
`queue`, and finds room for them in `freelist`. `replay` runs a whole log through the harness.
"""

from fluxres.sched.plugin import Scheduler
from fluxres.sched.queue import Job
from fluxres.sched.state import Outcome

__all__ = ["Job", "Outcome", "Scheduler"]
