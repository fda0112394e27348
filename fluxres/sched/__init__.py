"""The base class of scheduler plugins. See docs/api.md."""

from fluxres.sched.plugin import Scheduler

__all__ = ["Scheduler"]
